"""`--drop-users` and `--drop-items`: which of a log's ids a list means.

Each line of a list becomes a few lookup keys, from the strictest (the whole line, exactly) to the loosest
(ignoring letter case, leading zeros and a final `.0`). The keys are tried in order, and the first that
matches any id decides which ids are dropped. So `007` drops `7` only if the log has no `007`.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.id_lists import Role, cells, loose_forms, read_id_lines
from shortlist.core.publishing import local_path

from .options import LogOptions
from .readers.rows import SESSION_PREFIX

type Keys = list[str]
"""One line's keys, in the order in which they are tried. The first is that of the whole line."""


class Erasures(Protocol):
    """The users of earlier lists, who must stay out of the log. A job folder keeps them."""

    @property
    def salt(self) -> str: ...

    @property
    def users(self) -> list[Keys]: ...

    def add(self, users: list[Keys]) -> None: ...


def keys_of(ids: pa.Array, salt: str | None) -> tuple[pa.Array, pa.Array]:
    """The exact and the loose key of each id. With a salt they are hashed, and do not show the id."""
    exact = pc.binary_join_element_wise("exact", ids, " ")
    loose = pc.binary_join_element_wise("loose", loose_forms(ids), " ")
    return (_hashed(exact, salt), _hashed(loose, salt)) if salt else (exact, loose)


def _hashed(keys: pa.Array, salt: str) -> pa.Array:
    salt_bytes, texts = bytes.fromhex(salt), keys.cast(pa.binary()).to_pylist()
    hashes = [hashlib.blake2b(text, digest_size=12, salt=salt_bytes).hexdigest() for text in texts]
    return pa.array(hashes, pa.string())


@dataclass(frozen=True)
class DropList:
    role: Role
    path: str | None
    lines: list[str]
    erasures: Erasures | None = None

    @property
    def salt(self) -> str | None:
        return self.erasures.salt if self.erasures else None

    @cached_property
    def keys(self) -> list[Keys]:
        """The keys of each line, and then those of the users erased earlier."""
        earlier = self.erasures.users if self.erasures else []
        # A line that was listed before keeps its stored keys, from which those that matched other users have
        # been removed.
        settled = {keys[0]: keys for keys in earlier}
        return [settled.get(keys[0], keys) for keys in self._keys_of_lines()] + earlier

    @cached_property
    def is_new(self) -> list[bool]:
        """For each line, whether no earlier list had it."""
        earlier = {keys[0] for keys in self.keys[len(self.lines) :]}
        return [keys[0] not in earlier for keys in self.keys[: len(self.lines)]]

    def _keys_of_lines(self) -> list[Keys]:
        first_cells = [cells(line)[0] for line in self.lines]
        line, cell, session = (
            keys_of(pa.array(form, pa.string()), self.salt)
            for form in (self.lines, first_cells, [SESSION_PREFIX + cell for cell in first_cells])
        )
        strictest_first = line[0], cell[0], line[1], cell[1], *session
        rows = zip(*(keys.to_pylist() for keys in strictest_first), strict=True)
        return [list(dict.fromkeys(keys)) for keys in rows]

    @property
    def identity(self) -> list[str]:
        """What identifies this list in a digest. Listing users who were erased earlier does not change it."""
        return sorted({keys[0] for keys in self.keys} if self.erasures else set(self.lines))


def read_drop_lists(options: LogOptions, erasures: Erasures | None = None) -> tuple[DropList, DropList]:
    """The list of users and the list of items."""

    def read(role: Role, path: str | None, column: str | None, earlier: Erasures | None) -> DropList:
        return DropList(role, path, read_id_lines(local_path(path), role, column) if path else [], earlier)

    return (
        read("user", options.drop_users, options.user_col, erasures),
        read("item", options.drop_items, options.item_col, None),
    )
