"""What a user may choose about reading and splitting a log. The command line takes its options from here."""

import os
from collections.abc import Sequence
from datetime import date
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from shortlist.core.errors import UserError
from shortlist.core.manifest import Record

from .memory import DataFrame, TableName, is_frame
from .readers.formats import Format
from .readers.times import TimeUnit

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _path_or_table(value: Any) -> str | None:
    if is_frame(value):
        return TableName(value)
    return value if value is None or isinstance(value, str) else str(value)


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("no such encoding; write one such as utf-8, utf-16, cp1252 or shift-jis") from None
    return name


# From Python, a path may be a `Path` and a time a `date` or a number.
type Text = Annotated[str | None, BeforeValidator(lambda value: value if value is None else str(value))]
type PathOrTable = Annotated[str | None, PlainValidator(_path_or_table)]
type Names = Annotated[list[str] | None, BeforeValidator(_split)]
type Several = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])
]
type Separator = Annotated[
    str, Field(pattern=r'^[^"\r\n]+$'), AfterValidator(lambda text: _NAMED_SEPARATORS.get(text, text))
]
type Encoding = Annotated[str, AfterValidator(_known_encoding)]
type SplitName = Literal["auto", "temporal", "leave-one-out", "users", "ood", "none"]


class LogOptions(Record):
    """How to read a log. Stored job folders hold a digest of the fields, so their order must not change."""

    format: Format | None = Field(
        None, description="text, parquet, json or sequences. By default, as the content implies."
    )
    encoding: Encoding | None = Field(
        None, description="Of the text files, if not UTF-8, UTF-16 or Windows-1252."
    )
    separator: Separator | None = Field(
        None, description="Between cells, if not a comma, semicolon, tab, bar, '::' or spaces."
    )
    columns: Names = Field(None, description="For a file with no header, such as user,item,rating,time.")
    user_col: str | None = Field(None, description="The column of user ids, if its name is unusual.")
    session_col: str | None = Field(None, description="The column that keys the rows which have no user.")
    item_col: str | None = Field(None, description="The column of item ids, if its name is unusual.")
    time_col: str | None = Field(
        None, description="The column of times, or 'none' for row order. By default, found by its values."
    )
    time_unit: TimeUnit | None = Field(
        None, description="s, ms, us or ns. By default, what the size of the numbers implies."
    )
    time_format: str | None = Field(
        None, description="day-first, month-first, or a form as strptime takes it, such as '%d/%m/%Y %H:%M'."
    )
    null_values: Names = Field(None, description="Cells that stand for none, such as NA,NULL.")
    where: Several = Field([], description="Keep rows such as 'Quantity>0'; may be repeated.")
    drop_users: Text = Field(None, description="A file of user ids to leave out, one a line.")
    drop_items: Text = Field(None, description="A file of item ids to leave out, one a line.")
    shards: int | None = Field(
        None, ge=1, le=65_535, description="Partitions of the log. By default, one per 24 MB of text."
    )


class PrepareOptions(LogOptions):
    """How to read a log, describe its items and split it."""

    items: PathOrTable = Field(
        None, description="A file with a row for each item: its id, title, category and any other columns."
    )
    item_columns: Names = Field(
        None, description="For an item file with no header, such as item,title,category."
    )
    title_col: str | None = Field(
        None, description="The item file's column of titles, if its name is unusual."
    )
    category_col: str | None = Field(
        None, description="The item file's column of categories, if its name is unusual."
    )
    feature_cols: Names = Field(
        None,
        description="The item file's columns to learn from, or 'none'. By default, all but ids and dates.",
    )
    text_encoder: Text = Field(
        None,
        description="A pretrained sentence encoder for the items' text: a Hugging Face name or a folder.",
    )
    min_item_events: int = Field(1, ge=1, description="Drop the items with fewer events.")
    min_user_events: int = Field(1, ge=1, description="Then drop the users with fewer events.")
    split: SplitName = Field("auto", description="auto, temporal, leave-one-out, users, ood or none.")
    cutoff: Text = Field(None, description="Hold out the events after this time, instead of the last tenth.")
    valid_users: float = Field(
        1.0, gt=0, le=1, description="For leave-one-out, the share of users who give a validation case."
    )
    split_seed: int = Field(0, ge=0, description="Changes which users validate and test.")

    @model_validator(mode="after")
    def _check_item_options(self) -> Self:
        if not self.items and (self.feature_cols or self.text_encoder):
            raise UserError(
                "--feature-cols and --text-encoder are about an item file; name one with --items."
            )
        return self

    def without_paths(self) -> dict[str, object]:
        """The options for a digest, without the paths of files.

        Some options are included only when they are set, so that digests stored without them still match.
        """
        optional = "encoding", "title_col", "category_col", "feature_cols", "text_encoder"
        unset = {name for name in optional if getattr(self, name) is None}
        return self.model_dump(exclude={"items", "drop_users", "drop_items", *unset})


class LogArguments(TypedDict, total=False):
    """For type checkers: what the Python API accepts for each field of `LogOptions`."""

    format: Format | None
    encoding: str | None
    separator: str | None
    columns: str | Sequence[str] | None
    user_col: str | None
    session_col: str | None
    item_col: str | None
    time_col: str | None
    time_unit: TimeUnit | None
    time_format: str | None
    null_values: str | Sequence[str] | None
    where: str | Sequence[str] | None
    drop_users: str | os.PathLike[str] | None
    drop_items: str | os.PathLike[str] | None
    shards: int | None


class PrepareArguments(LogArguments, total=False):
    """The same for `PrepareOptions`."""

    items: str | os.PathLike[str] | DataFrame | None
    item_columns: str | Sequence[str] | None
    title_col: str | None
    category_col: str | None
    feature_cols: str | Sequence[str] | None
    text_encoder: str | os.PathLike[str] | None
    min_item_events: int
    min_user_events: int
    split: SplitName
    cutoff: str | date | float | None
    valid_users: float
    split_seed: int
