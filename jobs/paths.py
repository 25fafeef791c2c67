"""How the API's functions take paths."""

import os
from collections.abc import Sequence

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]


def path_list(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]
