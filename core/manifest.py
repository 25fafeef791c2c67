"""The JSON file that is written last and makes a folder an artefact."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from .errors import UserError, describe_problems

MANIFEST = "manifest.json"

type ReadBytes = Callable[[str], bytes]
"""Reads a whole file by path or URL, and raises `OSError` where there is none."""


def read_local(path: str) -> bytes:
    return Path(path).read_bytes()


def digest(*values: Any) -> str:
    """The SHA-256 of records and plain values."""
    return hashlib.sha256(to_json(values)).hexdigest()


class Record(BaseModel):
    """Frozen, and rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_user(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = describe_problems(error.errors()).replace("Extra inputs are not permitted", "unknown")
            raise UserError(f"Correct this setting: {problems}.") from None


class Manifest(Record):
    """Subclasses give `kind` a default, and increase `newest_format` when their files change."""

    newest_format: ClassVar[int] = 1
    """Every format from 1 up to this one is read."""

    kind: str
    format_version: int = 1

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"

    @classmethod
    def marks(cls, folder: str | Path, read: ReadBytes = read_local) -> bool:
        """Whether `folder` holds a manifest of this kind, of any version."""
        try:
            return bool(json.loads(read(f"{folder}/{MANIFEST}"))["kind"] == cls.model_fields["kind"].default)
        except OSError, ValueError, KeyError, TypeError:
            return False

    @classmethod
    def load(cls, folder: str | Path, read: ReadBytes = read_local) -> Self:
        kind = cls.model_fields["kind"].default
        if not cls.marks(folder, read):
            raise UserError(f"{folder} is not a finished {kind}; check the path, or make the {kind} first.")
        fields = json.loads(read(f"{folder}/{MANIFEST}"))
        if fields.get("format_version") not in range(1, cls.newest_format + 1):
            raise UserError(
                f"{folder} is a {kind} of format {fields.get('format_version')}, which this version of "
                "Shortlist does not know; upgrade Shortlist."
            )
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problems = describe_problems(error.errors())
            raise UserError(f"The manifest of {folder} is damaged ({problems}); make it again.") from None
