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
"""Scoring this many items takes no longer than the rest of a request."""

_N, _BATCH, _TIMED = 50, 16, 128
_MOST_CELLS = 1 / 8
"""Beyond this share of its cells, an index saves too little to be worth any recall."""


class IndexReport(Record):
    kind: str
    """`Flat` for exact search, or as Faiss's index factory spells it."""
    probes: int | None
    recall_target: float
    recall: float
    """The share of exact search's top 50 that the lists keep."""
    milliseconds: float
    exact_milliseconds: float
    """For one history's whole retrieval, in batches of 16 on one thread."""


def choose_index(
    exact: Retriever, histories: Histories, target: float
) -> tuple[FaissIndex | None, IndexReport]:
    """The quickest index that keeps `target` of the lists of `exact`; `None` for exact search.

    The clock only reports: the same run gives the same index on any machine.
    """
    assert exact.model
    slowest = _milliseconds(exact, histories)
    report = IndexReport(
        kind=FLAT,
        probes=None,
        recall_target=target,
        recall=1,
        milliseconds=slowest,
        exact_milliseconds=slowest,
    )
    if len(exact.catalogue) <= ALWAYS_EXACT or target == 1:
        return None, report

    vectors = exact.index_vectors()
    length = float(np.linalg.norm(exact.interests(histories)[..., :-1], axis=2).mean()) or 1.0
    if tuned := _fewest_probes(exact, FaissIndex.build(vectors, length), histories, target):
        index, recall = tuned
        milliseconds = _milliseconds(exact.with_index(index), histories)
        found = {"probes": index.probes, "recall": recall, "milliseconds": milliseconds}
        return index, report.model_copy(update=found | {"kind": f"IVF{index.cells},SQ8"})
    return None, report


def kept_shares(found: Ints, wanted: Ragged) -> Floats:
    """For each list of `found`, the share of its row of `wanted` that it holds."""
    shares: Floats = np.where(
        wanted.lengths, wanted.holds(found).sum(axis=1) / np.maximum(wanted.lengths, 1), 1
    )
    return shares


def _fewest_probes(
    exact: Retriever, index: FaissIndex, histories: Histories, target: float
) -> tuple[FaissIndex, float] | None:
    """The target must hold with two standard errors to spare, or it would hold for these histories alone."""
    wanted, recalls = Ragged.from_padded(exact.retrieve(histories, _N).item_index), {}

    def enough(probes: int) -> bool:
        found = exact.with_index(replace(index, probes=probes)).retrieve(histories, _N).item_index
        shares = kept_shares(found, wanted)
        recalls[probes] = float(shares.mean())
        return bool(shares.mean() - 2 * shares.std() / len(shares) ** 0.5 >= target)

    ladder = np.unique(np.geomspace(2, max(2, index.cells * _MOST_CELLS), 31).astype(int)).tolist()
    rung = bisect_left(ladder, True, key=enough)
    return (replace(index, probes=ladder[rung]), recalls[ladder[rung]]) if rung < len(ladder) else None


def _milliseconds(retriever: Retriever, histories: Histories) -> float:
    rows, seconds = np.arange(_TIMED).reshape(-1, _BATCH) % len(histories), []
    with one_thread():
        for batch in map(histories.take, [rows[0], *rows]):
            started = time.perf_counter()
            retriever.retrieve(batch, _N)
            seconds.append(time.perf_counter() - started)
    return round(1e3 * float(np.median(seconds[1:])) / _BATCH, 4)
