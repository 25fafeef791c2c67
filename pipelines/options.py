"""What a user may choose about reading and splitting a log."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ..core.manifest import Record
from .times import TimeUnit

# From Python, a path may be a `Path` and a time a `date` or a number.
Text = Annotated[str | None, BeforeValidator(lambda value: value if value is None else str(value))]


class LogOptions(Record):
    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    """"none" ignores the log's times."""
    time_unit: TimeUnit | None = None
    shards: int | None = Field(None, ge=1, le=65_535)


class PrepareOptions(LogOptions):
    items: Text = None
    split: Literal["auto", "temporal", "leave-one-out", "users", "ood", "none"] = "auto"
    cutoff: Text = None
    valid_users: float = Field(1.0, gt=0, le=1)
    split_seed: int = Field(0, ge=0)
