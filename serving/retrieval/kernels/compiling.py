"""The Numba settings that all the loops share. Each function is compiled at its first call."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba

_SOURCE_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def _jit[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # These two flags let sums be reordered, and so vectorised, while infinities keep their meaning.
    options |= {"fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that Python calls. Its machine code is cached on disk."""
    # Numba notices a change to the function's own file, but not to the files of the functions that it
    # calls. It names the cache after the function, so this name makes any change here compile afresh.
    function.__qualname__ += f"_{_SOURCE_CHECKSUM:08x}"
    return _jit(function, cache=True, nogil=True)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only compiled code calls. It compiles sooner with no entry point for Python."""
    return _jit(function, no_cpython_wrapper=True)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """For a `helper` that allocates nothing. Skips reference counting, which would take most of its time."""
    return _jit(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)
