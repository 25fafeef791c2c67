"""Users' text on a terminal."""

import re


def printable(text: str) -> str:
    """Replaces control characters, so that an item's title cannot inject terminal escape sequences."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
