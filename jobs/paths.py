"""How the API's functions take paths and tables."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from shortlist.core.errors import UserError
from shortlist.pipelines.memory import DataFrame, TableName, is_frame

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]
type Events = PathLike | DataFrame | Sequence[PathLike | DataFrame]
"""A log: paths, globs, folders or URLs, or pandas, Polars or Arrow tables."""


def path_list(paths: Events) -> list[str]:
    """The paths as text. A table gets a name, which readers can look up for as long as the list is kept."""
    is_one = isinstance(paths, str | os.PathLike) or is_frame(paths) or not isinstance(paths, Iterable)
    given: Any = [paths] if is_one else paths
    return list(map(_path, given))


def _path(value: Any) -> str:
    if is_frame(value):
        return TableName(value)
    if not isinstance(value, str | os.PathLike):
        raise UserError(
            f"A {type(value).__name__} is neither a path nor a table; "
            "give a path, a pandas or Polars data frame, or an Arrow table."
        )
    return os.fspath(value)
