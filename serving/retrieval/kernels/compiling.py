"""The Numba settings that all the loops share."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba

_SOURCE_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compiles `function` at its first call, and caches the machine code on disk."""
    # Numba notices a change to the function's own file, but not to the files of the functions that it
    # calls. It names the cache after the function, so this name makes any change here compile afresh.
    function.__qualname__ += f"_{_SOURCE_CHECKSUM:08x}"
    # These two flags let sums be reordered, and so vectorised, while infinities keep their meaning.
    compiler = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, **options)
    return cast(Function, compiler(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """For a helper that allocates nothing. Skips reference counting, which would take most of its time."""
    return compiled(function, _nrt=False, forceinline=True)
