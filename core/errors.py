"""Mistakes that the user can correct."""

from collections.abc import Iterable, Mapping
from typing import Any


class UserError(Exception):
    """One sentence that names the cause and the remedy. The CLI prints it and exits with status 2."""


class TooFewEvents(UserError):
    pass


class Unavailable(Exception):
    """A request cannot be answered now, but may be soon. The service replies with status 503."""


def in_one_line(error: UserError | OSError) -> str:
    if isinstance(error, UserError):
        return str(error)
    return f"{' '.join(str(error).split())}; check the path, its permissions and the free space."


def describe_problems(problems: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors on one line, without the input that caused them."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".lstrip(": ") for problem in problems
    )
