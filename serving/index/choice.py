"""Choosing a release's index, by the lists that the whole retriever gives for real histories."""

import time
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.histories import Histories
from shortlist.core.manifest import Record
from shortlist.core.ragged import Ragged
from shortlist.serving.retrieval.retriever import Retriever
from shortlist.serving.threads import one_thread

from .faiss_index import FaissIndex

FLAT = "Flat"
RECALL_TARGET = 0.98
SAMPLE = 1_024
ALWAYS_EXACT = 20_000
"""A catalogue up to this size gets no index: scoring it all takes no longer than the rest of a request."""

_LIST_LENGTH, _BATCH, _TIMED_HISTORIES = 50, 16, 128
_MOST_PROBED_SHARE = 1 / 8
"""An index that must probe a larger share of its cells saves too little time to be worth any recall."""


class IndexReport(Record):
    kind: str
    """`Flat` for exact search; otherwise the index's description for Faiss's `index_factory`."""
    probes: int | None
    recall_target: float
    recall: float
    """The share of exact search's top 50 that the lists keep."""
    milliseconds: float
    exact_milliseconds: float
    """The time to retrieve one list with and without the index, in batches of 16 on one thread."""


def choose_index(
    exact: Retriever, histories: Histories, target: float
) -> tuple[FaissIndex | None, IndexReport]:
    """The index with the fewest probes whose recall of `exact`'s lists reaches `target`; `None` for no index.

    Times are reported but decide nothing, so the same run gives the same index on any machine.
    """
    assert exact.model
    exact_milliseconds = _milliseconds(exact, histories)
    report = IndexReport(
        kind=FLAT,
        probes=None,
        recall_target=target,
        recall=1,
        milliseconds=exact_milliseconds,
        exact_milliseconds=exact_milliseconds,
    )
    if len(exact.catalogue) <= ALWAYS_EXACT or target == 1:
        return None, report

    vectors = exact.index_vectors()
    query_length = float(np.linalg.norm(exact.interests(histories)[..., :-1], axis=2).mean()) or 1.0
    if tuned := _fewest_probes(exact, FaissIndex.build(vectors, query_length), histories, target):
        index, recall = tuned
        milliseconds = _milliseconds(exact.with_index(index), histories)
        found = {"probes": index.probes, "recall": recall, "milliseconds": milliseconds}
        return index, report.model_copy(update=found | {"kind": f"IVF{index.cells},SQ8"})
    return None, report


def kept_shares(found: Ints, wanted: Ragged) -> Floats:
    """Recall by row: the share of each row of `wanted` that is in the same row of `found`."""
    shares: Floats = np.where(
        wanted.lengths, wanted.holds(found).sum(axis=1) / np.maximum(wanted.lengths, 1), 1
    )
    return shares


def _fewest_probes(
    exact: Retriever, index: FaissIndex, histories: Histories, target: float
) -> tuple[FaissIndex, float] | None:
    """Recall must beat the target by two standard errors, so that it holds for other histories too."""
    wanted, recalls = Ragged.from_padded(exact.retrieve(histories, _LIST_LENGTH).item_index), {}

    def enough(probes: int) -> bool:
        found = exact.with_index(replace(index, probes=probes)).retrieve(histories, _LIST_LENGTH).item_index
        shares = kept_shares(found, wanted)
        recalls[probes] = float(shares.mean())
        return bool(shares.mean() - 2 * shares.std() / len(shares) ** 0.5 >= target)

    choices = np.unique(np.geomspace(2, max(2, index.cells * _MOST_PROBED_SHARE), 31).astype(int)).tolist()
    first = bisect_left(choices, True, key=enough)
    return (replace(index, probes=choices[first]), recalls[choices[first]]) if first < len(choices) else None


def _milliseconds(retriever: Retriever, histories: Histories) -> float:
    rows, seconds = np.arange(_TIMED_HISTORIES).reshape(-1, _BATCH) % len(histories), []
    with one_thread():
        for batch in map(histories.take, [rows[0], *rows]):
            started = time.perf_counter()
            retriever.retrieve(batch, _LIST_LENGTH)
            seconds.append(time.perf_counter() - started)
    return round(1e3 * float(np.median(seconds[1:])) / _BATCH, 4)
