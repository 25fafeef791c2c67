"""Finding ids that another id spells differently, such as `834117.0` beside `834117`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools, Ints

_NORMALISERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "a decimal point": lambda ids: pc.replace_substring_regex(ids, r"^(-?\d+)\.0*$", r"\1"),
    "leading zeros": lambda ids: pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1"),
    "letter case": pc.utf8_lower,
    "punctuation": lambda ids: pc.utf8_trim(pc.replace_substring_regex(ids, r"[^\pL\pN]+", "-"), "-"),
}


@dataclass(frozen=True)
class Spelling:
    """Ids in groups, before and after one more kind of difference between them is ignored."""

    difference: str
    groups_before: Ints
    groups: Ints

    def has_variant(self, among: Bools) -> Bools:
        """For each id: whether one of the ids `among` differs from it in this way."""
        before, after = (np.bincount(groups, among)[groups] for groups in (self.groups_before, self.groups))
        return after > before


def spellings(ids: pa.Array) -> Iterator[Spelling]:
    """One for each kind of difference. `ids` are distinct."""
    before: Ints = np.arange(len(ids))
    for difference, normalise in _NORMALISERS.items():
        ids = normalise(ids)
        groups = ids.dictionary_encode().indices.to_numpy()
        yield Spelling(difference, before, groups)
        before = groups
