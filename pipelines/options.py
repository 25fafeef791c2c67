"""What a user may choose about reading and splitting a log."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from shortlist.core.manifest import Record

from .readers.times import TimeUnit

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


# From Python, a path may be a `Path` and a time a `date` or a number.
type Text = Annotated[str | None, BeforeValidator(lambda value: value if value is None else str(value))]
type Names = Annotated[list[str] | None, BeforeValidator(_split)]
type Several = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])
]
type Separator = Annotated[
    str, Field(pattern=r'^[^"\r\n]+$'), AfterValidator(lambda text: _NAMED_SEPARATORS.get(text, text))
]


class LogOptions(Record):
    format: Literal["text", "parquet", "json", "sequences"] | None = None
    separator: Separator | None = None
    columns: Names = None
    user_col: str | None = None
    session_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    """"none" ignores the log's times."""
    time_unit: TimeUnit | None = None
    time_format: str | None = None
    null_values: Names = None
    where: Several = Field(default_factory=list)
    drop_users: Text = None
    drop_items: Text = None
    shards: int | None = Field(None, ge=1, le=65_535)


class PrepareOptions(LogOptions):
    items: Text = None
    item_columns: Names = None
    min_item_events: int = Field(1, ge=1)
    min_user_events: int = Field(1, ge=1)
    split: Literal["auto", "temporal", "leave-one-out", "users", "ood", "none"] = "auto"
    cutoff: Text = None
    valid_users: float = Field(1.0, gt=0, le=1)
    split_seed: int = Field(0, ge=0)

    def without_paths(self) -> dict[str, object]:
        return self.model_dump(exclude={"items", "drop_users", "drop_items"})
