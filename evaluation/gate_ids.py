"""The gate's checks for ids that changed their spelling, such as `834117.0` beside `834117`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools, Ints
from shortlist.core.log_summary import Visitors

from .gate import Check

_TOLERATED_SHARE, _TOLERATED_EVENTS = 0.03, 5
_FEWEST_RESPELLED_USERS = 3
_REMEDY = "export the ids in one form"

# For each difference: the pattern of the ids that it can affect, and the function that removes it.
_DIFFERENCES: dict[str, tuple[str, Callable[[pa.Array], pa.Array]]] = {
    "a decimal point": (r"^-?\d+$", lambda ids: pc.replace_substring_regex(ids, r"^(-?\d+)\.0*$", r"\1")),
    "leading zeros": (r"^\d+$", lambda ids: pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1")),
    "letter case": (r"\pL", pc.utf8_lower),
    "punctuation": ("", lambda ids: pc.utf8_trim(pc.replace_substring_regex(ids, r"[^\pL\pN]+", "-"), "-")),
}


@dataclass(frozen=True)
class Spelling:
    """One way in which two spellings of an id can differ, such as letter case.

    `groups` gives the same number to ids that are equal once this difference and the earlier ones in
    `_DIFFERENCES` are ignored. `groups_before` ignores only the earlier ones.
    """

    difference: str
    can_differ: Bools
    groups_before: Ints
    groups: Ints

    def has_variant(self, among: Bools) -> Bools:
        """For each id: whether one of the ids `among` differs from it in this way."""
        before, after = (np.bincount(groups, among)[groups] for groups in (self.groups_before, self.groups))
        return after > before


def spellings(ids: pa.Array) -> Iterator[Spelling]:
    """One for each kind of difference. `ids` are distinct."""
    before: Ints = np.arange(len(ids))
    for difference, (pattern, remove) in _DIFFERENCES.items():
        ids = remove(ids)
        groups = ids.dictionary_encode().indices.to_numpy()
        yield Spelling(difference, np.asarray(pc.match_substring_regex(ids, pattern)), before, groups)
        before = groups


def item_ids(ids: pa.Array, kinds: list[Spelling], is_live: Bools, is_present: Bools, added: Ints) -> Check:
    """Fails if tonight's log has a new item id that is another item's in a different spelling.

    Args:
        ids: The items of the live release and of tonight's log.
        kinds: Their `spellings`.
        is_live: For each item, whether the live release has it.
        is_present: Whether tonight's log has it.
        added: Its events that the live release's log lacked.
    """
    for spelling in kinds:
        # In some catalogues, ids that differ only in this way are different items. If the live release has
        # such ids, a few more are tolerated, and so is a new id whose variant has left the log.
        usual = spelling.has_variant(is_live)[is_live].mean()
        among = is_present if usual else np.ones(len(added), bool)
        variants = spelling.has_variant(among) & ~is_live
        tolerated = max(_TOLERATED_SHARE, 2 * usual) * added[spelling.can_differ].sum()
        if (events := added[variants].sum()) > (max(_TOLERATED_EVENTS, tolerated) if usual else 0):
            example = np.where(variants, added, 0).argmax()
            alike = spelling.groups == spelling.groups[example]
            other = (alike & among & (spelling.groups_before != spelling.groups_before[example])).argmax()
            finding = (
                f"{events:,} events have a new item id that differs from another only by "
                f"{spelling.difference}, such as {ids[example].as_py()!r} beside {ids[other].as_py()!r}"
            )
            return Check.of("ids", False, finding, _REMEDY)
    return Check(name="ids", passed=True, finding="new item ids have the usual form")


def user_ids(new: Visitors, recent: Visitors) -> Check | None:
    """Fails if unusually many first-time users have an earlier user's id in a different spelling."""
    if not new.sampled_newcomers:
        return None
    share, usual = (each.respelled / max(1, each.sampled_newcomers) for each in (new, recent))
    return Check.of(
        "user_ids",
        new.respelled < _FEWEST_RESPELLED_USERS or share <= max(_TOLERATED_SHARE, 3 * usual),
        f"{share:.0%} of the first-time users have another user's id but for a '.0', leading zeros or "
        f"letter case, against {usual:.0%} lately",
        _REMEDY,
    )
