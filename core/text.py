"""Turning a user's bytes into text."""

from pathlib import Path

import chardet

from .errors import UserError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def encoding_of(content: bytes) -> str:
    """Which of the encodings that Windows, spreadsheets and Unix write fits `content`."""
    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    return found["encoding"] or "utf-8"


def read_text(path: Path) -> str:
    """A small file that a person or a spreadsheet has saved."""
    try:
        content = path.read_bytes()
        return content.decode(encoding_of(content))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not a text file; save it as plain text or CSV, in UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}); check the path.") from None
