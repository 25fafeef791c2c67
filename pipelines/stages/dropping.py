"""Removing the users or items that a list names, or refusing a list that cannot be applied as meant."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.core.id_lists import Role, cells, loose_forms, words
from shortlist.pipelines import files
from shortlist.pipelines.drop_lists import DropList, keys_of
from shortlist.pipelines.readers.rows import SESSION_PREFIX
from shortlist.pipelines.runner import Passes

from .ingest import Log
from .sequences import Sequences

logger = logging.getLogger(__name__)

_FEW_PATTERNS = 5
"""If a log's ids follow at most this many patterns, such as `sku-9`, they count as machine-generated.

A listed id of any other pattern then cannot be one of them.
"""

type OtherIds = Callable[[], pa.Array]


def without_listed(
    passes: Passes, log: Log, lists: Iterable[DropList], other_items: OtherIds | None = None
) -> Log:
    """The log without the events of the listed ids. They are counted as dropped.

    `other_items` reads the ids of the item file. A list may name those too, though the log lacks them.
    """
    for listed in lists:
        if listed.path and not listed.lines:
            logger.warning("%s lists no %s", listed.path, listed.role)
        if listed.keys:
            log = _without(passes, log, listed, other_items if listed.role == "item" else None)
    return log


def _without(passes: Passes, log: Log, listed: DropList, other_ids: OtherIds | None) -> Log:
    role, word_keys = listed.role, _keys_of_other_words(listed)
    wanted = pa.array({*word_keys, *(key for keys in listed.keys for key in keys)}, pa.string())
    wanted_path = files.spill(f"{passes.work}/listed-{role}s", keys=wanted)
    search = partial(_search, role=role, salt=listed.salt, wanted_path=wanted_path)
    results = passes.map(f"find-{role}s", log.partitions, search)

    # For each key that matches, the ids that it does: each as its partition and its position there.
    found = defaultdict[str, set[tuple[int, int]]](set)
    for partition, result in enumerate(results):
        for key, positions in result["positions"].items():
            found[key].update((partition, at) for at in positions)
    chosen = [next((key for key in keys if key in found), None) for keys in listed.keys]
    _check_one_column(listed, chosen, [word_keys[key] for key in word_keys if key in found])
    matched = chosen
    if other_ids and not all(chosen):
        others = {
            key
            for keys in keys_of(other_ids(), None)
            for key in keys.filter(pc.is_in(keys, wanted)).to_pylist()
        }
        matched = [next((key for key in keys if key in found or key in others), None) for keys in listed.keys]
    _check_forms(listed, matched, results)

    keys = set(chosen)
    tasks = [
        (path, [at for key, places in result["positions"].items() if key in keys for at in places])
        for path, result in zip(log.partitions, results, strict=True)
    ]
    remaining = passes.map(f"drop-{role}s", tasks, partial(_drop, role=role))
    if not (kept := sum(events for _, events in remaining)):
        raise UserError(f"No event is left without the listed {role}s; check the list, or give a longer log.")
    if listed.erasures:
        # Keys that also match a different user are not stored. Once the erased user has left the log, such a
        # key would become the first match, and drop that other user.
        listed.erasures.add(
            [
                [key for key in line if key not in found or (meant and found[key] <= found[meant])]
                for line, meant in zip(listed.keys, chosen, strict=True)
            ]
        )
    dropped = log.dropped | ({f"listed_{role}": log.kept - kept} if kept < log.kept else {})
    return replace(log, partitions=[path for path, events in remaining if events], kept=kept, dropped=dropped)


def _keys_of_other_words(listed: DropList) -> dict[str, tuple[int, str]]:
    """The words of each line other than its first cell, as {loose key: (line number, word)}."""
    taken = {*listed.lines, *(cells(line)[0] for line in listed.lines)}
    others = [(at, word) for at, line in enumerate(listed.lines) for word in words(line) if word not in taken]
    _, keys = keys_of(pa.array([word for _, word in others], pa.string()), listed.salt)
    return dict(zip(keys.to_pylist(), others, strict=True))


def _check_one_column(listed: DropList, chosen: list[str | None], matches: list[tuple[int, str]]) -> None:
    """Refuses a list in which a known id appears in a line, but not as its first cell.

    The intent is unclear: ignoring the id may keep a user who should be erased, and dropping it may lose
    data.
    """
    for at, word in matches:
        if chosen[at] != listed.keys[at][0]:
            raise UserError(
                f"The line {listed.lines[at][:60]!r} of {listed.path} holds the {listed.role} {word[:60]!r}, "
                f"but not as its first cell; write one id a line, or head their column {listed.role}_id."
            )


def _check_forms(listed: DropList, chosen: list[str | None], results: list[dict[str, Any]]) -> None:
    """A listed id may be absent from a log. If it is also unlike all the log's ids, the list is wrong."""
    absent = [
        cells(line)[0]
        for at, line in enumerate(listed.lines)
        if listed.is_new[at]
        and not chosen[at]
        and not _is_remark(line, is_first=at == 0 < len(listed.lines) - 1)
    ]
    if not absent:
        return
    patterns, outlines = ({form for result in results for form in result[name]} for name in _FORMS)
    generated = len(patterns) <= _FEW_PATTERNS and all("9" in pattern for pattern in patterns)
    form_of, forms = (_patterns, patterns) if generated else (_outlines, outlines)
    own_forms = form_of(pa.array(absent, pa.string())).to_pylist()
    unlike = [text for text, form in zip(absent, own_forms, strict=True) if form not in forms]
    # A list of items often names odd codes, such as POSTAGE, beside ordinary ones.
    if unlike and (listed.role == "user" or not any(chosen)):
        raise UserError(
            f"{listed.path} lists {unlike[0][:60]!r}, which is unlike every {listed.role} id in the log, "
            f"so it would drop nothing; list the ids as the log's {listed.role} column has them."
        )
    logger.warning(f"{len(absent):,} of the {listed.role}s in {listed.path} are not in the log")


def _is_remark(line: str, is_first: bool) -> bool:
    """A comment, or a header of unusual names."""
    return line.startswith("#") or (is_first and not re.search(r"[\d@]", line))


def _patterns(ids: pa.Array) -> pa.Array:
    """`SKU-102` becomes `sku-9`."""
    plain = loose_forms(pc.replace_substring_regex(ids, f"^{SESSION_PREFIX}", ""))
    return pc.replace_substring_regex(plain, r"\d+", "9")


def _outlines(ids: pa.Array) -> pa.Array:
    """`ann.lee@shop.example` becomes `@`, `12-b` becomes `a`, and `12-7` becomes `9`."""
    patterns = _patterns(ids)
    kind = pc.if_else(pc.match_substring_regex(patterns, r"\pL"), "a", "9")
    kind = pc.if_else(pc.match_substring_regex(patterns, r"^9[.,]9e\+9$"), "rounded by a spreadsheet", kind)
    return pc.if_else(pc.match_substring(patterns, "@"), "@", kind)


_FORMS = {"patterns": _patterns, "outlines": _outlines}


def _ids(sequences: Sequences, role: Role) -> pa.Array:
    return sequences.user_ids if role == "user" else sequences.item_ids


def _search(path: str, role: Role, salt: str | None, wanted_path: str) -> dict[str, Any]:
    """Where each wanted key matches among the partition's ids, and the forms that those ids have."""
    ids, wanted = _ids(Sequences.load(path), role), files.unspill(wanted_path)["keys"]
    positions: dict[str, list[int]] = {}
    for keys in keys_of(ids, salt):
        matching = np.flatnonzero(pc.is_in(keys, wanted))
        for key, at in zip(keys.take(matching).to_pylist(), matching.tolist(), strict=True):
            positions.setdefault(key, []).append(at)
    forms = {name: pc.unique(form(ids))[: _FEW_PATTERNS + 1].to_pylist() for name, form in _FORMS.items()}
    return {"positions": positions} | forms


def _drop(task: tuple[str, list[int]], role: Role) -> tuple[str, int]:
    """The partition without the ids at some positions, and how many events it has left."""
    path, positions = task
    sequences = Sequences.load(path)
    keep = ~np.isin(sequences.items.rows if role == "user" else sequences.items.values, positions)
    if not keep.all():
        path = sequences.filter(keep).save(f"{path}-without-{role}s")
    return path, int(keep.sum())
