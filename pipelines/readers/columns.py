"""Which column of a file holds what, judged by the columns' names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shortlist.core.column_names import USUAL_NAMES, plain


def words(name: str) -> list[str]:
    """The words of a name such as `viewedAt` or `viewed_at`, in lower case."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def positions_of(name: str, header: Sequence[str]) -> list[int]:
    """The columns with this name. If there are none, `sku` also finds a field such as `properties.sku`."""
    spelled = plain(name)
    return [at for at, each in enumerate(header) if plain(each) == spelled] or [
        at for at, each in enumerate(header) if "." in each and plain(each.rpartition(".")[2]) == spelled
    ]


def usual_positions(role: str, header: Sequence[str]) -> list[int]:
    """The columns with a usual name for the role, the preferred first."""
    found = [at for name in USUAL_NAMES[role].split() for at in positions_of(name, header)]
    return sorted(dict.fromkeys(found), key=lambda at: plain(header[at]) not in USUAL_NAMES[role].split())


@dataclass
class ColumnChoice:
    """The position of each role's column in one header, and what is wrong with that header."""

    positions: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """Those that the user has not given yet, and that would name a missing column."""


def find_columns(
    header: Sequence[str], wanted: Mapping[str, str | None], required: Sequence[str]
) -> ColumnChoice:
    """Finds the column of each role.

    Args:
        header: The names of the file's columns.
        wanted: For each role, the name that the user gave, or `None` to look for a usual one.
        required: The roles that must be found. One with a given name must always be.
    """
    choice = ColumnChoice()
    for role, given in sorted(wanted.items(), key=lambda pair: not pair[1]):
        if given:
            found = [header.index(given)] if given in header else positions_of(given, header)
        else:
            usual = [
                at for at in usual_positions(role, header) if at not in _exclusive_positions(choice.positions)
            ]
            found = positions_of(header[usual[0]], header) if usual else []
        if len(found) == 1:
            choice.positions[role] = found[0]
        elif found:
            choice.problems.append(f"several columns named like '{header[found[0]]}' (rename all but one)")
        elif given:
            choice.problems.append(f"no column '{given}'")
        elif role in required:
            choice.problems.append(f"no {role} column with a usual name")
            choice.options.append(f"--{role}-col")
    own = _exclusive_positions(choice.positions)
    for position in {at for at in own if own.count(at) > 1}:
        choice.problems.append(f"only one column '{header[position]}', which cannot serve two roles")
    choice.positions = {role: choice.positions[role] for role in wanted if role in choice.positions}
    return choice


def _exclusive_positions(positions: Mapping[str, int]) -> list[int]:
    """The columns that no second role may have. A label may be the id itself, and --where may test any."""
    return [at for role, at in positions.items() if role in ("user", "item", "session", "time")]
