"""Mistakes that the user can correct."""

import errno
from collections.abc import Iterable, Mapping
from typing import Any

_REMEDIES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "free some space on that disk, or write to another"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "check the permissions, or use another path"),
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP), "check the path"),
    errno.ENOMEM: "give the job more memory",
    errno.EMFILE: "raise the limit on open files, with 'ulimit -n'",
}


class UserError(Exception):
    """One sentence that names the cause and the remedy. The CLI prints it and exits with status 2."""


class TooFewEvents(UserError):
    pass


class Unavailable(Exception):
    """A request cannot be answered now, but may be soon. The service replies with status 503."""


def in_one_line(error: UserError | OSError | MemoryError) -> str:
    """The cause of a failure that is not Shortlist's own, and what to do about it."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The job ran out of memory; give it more, or use a shorter log or a smaller model."
    remedy = _REMEDIES.get(error.errno, "check the path, its permissions and the free space")
    return f"{' '.join(str(error).split())}; {remedy}."


def describe_problems(problems: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors on one line, without the input that caused them."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".lstrip(": ") for problem in problems
    )
