"""The arithmetic of the model's score and of the history features, which `features.py` defines."""

from typing import NamedTuple

import numpy as np

from shortlist.core.arrays import Floats, Ints, frozen
from shortlist.core.ragged import Ragged

from .compiling import compiled, helper, inlined
from .pool import Pool, new_pool, position_of


class Rows(NamedTuple):
    """A `Ragged` of item indices with no -1, in the form that Numba takes."""

    values: Ints
    offsets: Ints


def rows_of(ragged: Ragged) -> Rows:
    return Rows(frozen(ragged.values, np.int32), frozen(ragged.offsets, np.int64))


class HistoryArrays(NamedTuple):
    """A `HistoryFeature` with the catalogue's arrays that it reads, in the form that Numba takes."""

    has_graph: bool
    """If not, an event counts for its own item, and the arrays are empty."""
    graph_rows: Ints
    """[items] the row of the graph that an event on each item reads, or -1 for none."""
    edge_offsets: Ints
    edge_items: Ints
    edge_weights: Floats
    """These three are the graph's compressed sparse rows."""
    event_discounts: Floats
    candidate_discounts: Floats
    """[items] each: the factors for the history item and for the candidate at the two ends of an edge."""
    events: int
    decay: float
    least_weight: float
    scale: np.float32


@helper
def row_of(rows: Rows, row: int) -> Ints:
    return rows.values[rows.offsets[row] : rows.offsets[row + 1]]


@inlined
def model_score(interests: Floats, vectors: Floats, item: int) -> tuple[np.float32, int]:
    """The item's highest inner product with any interest, and that interest; 0 and -1 if there are none."""
    best, which = np.float32(0), -1
    for interest in range(len(interests)):
        score = np.float32(0)
        for axis in range(vectors.shape[1]):
            score += interests[interest, axis] * vectors[item, axis]
        if which < 0 or score > best:
            best, which = score, interest
    return best, which


@inlined
def most_candidates(feature: HistoryArrays, history: Ints) -> int:
    """An upper limit to the number of items that `add_evidence` adds to a pool."""
    count = 0
    for age in range(min(feature.events, len(history))):
        if not feature.has_graph:
            count += 1
            continue
        row = feature.graph_rows[history[-1 - age]]
        if row >= 0:
            count += feature.edge_offsets[row + 1] - feature.edge_offsets[row]
    return count


@inlined
def add_evidence(feature: HistoryArrays, history: Ints, pool: Pool, evidence: Floats) -> None:
    """Adds the items that the history leads to to `pool`, and sums their `evidence`, by position."""
    recency = 1.0
    for age in range(min(feature.events, len(history))):
        item = history[-1 - age]
        if not feature.has_graph:
            evidence[position_of(pool, item)] += recency
        elif feature.graph_rows[item] >= 0:
            row = feature.graph_rows[item]
            weight = np.float32(recency * feature.event_discounts[row])
            for edge in range(feature.edge_offsets[row], feature.edge_offsets[row + 1]):
                evidence[position_of(pool, feature.edge_items[edge])] += weight * feature.edge_weights[edge]
        recency = max(recency * feature.decay, feature.least_weight)


@inlined
def feature_value(feature: HistoryArrays, evidence: np.float32, item: int) -> np.float32:
    if feature.has_graph:
        evidence *= feature.candidate_discounts[item]
    return np.float32(np.log(np.float32(1) + feature.scale * evidence))


@compiled
def model_scores(interests: Floats, vectors: Floats, items: Ints) -> Floats:
    """[rows, m] for `interests` [rows, c, d] and the given `items` [rows, m]; 0 for item -1."""
    scores = np.zeros(items.shape, np.float32)
    for row in range(len(items)):
        for at, item in enumerate(items[row]):
            if item >= 0:
                scores[row, at] = model_score(interests[row], vectors, item)[0]
    return scores


@compiled
def evidence_for(feature: HistoryArrays, histories: Rows, items: Ints) -> Floats:
    """[rows, m] each history's evidence for the given `items` [rows, m]; 0 for item -1."""
    found = np.zeros(items.shape, np.float32)
    for row in range(len(items)):
        history = row_of(histories, row)
        pool = new_pool(items.shape[1] + most_candidates(feature, history))
        evidence = np.zeros(len(pool.items), np.float32)
        add_evidence(feature, history, pool, evidence)
        for at, item in enumerate(items[row]):
            if item >= 0:
                found[row, at] = evidence[position_of(pool, item)]
    return found


@compiled
def feature_values(feature: HistoryArrays, evidence: Floats, items: Ints) -> Floats:
    """[rows, m] from what `evidence_for` gave for `items`."""
    values = np.zeros(items.shape, np.float32)
    for row in range(len(items)):
        for at in range(items.shape[1]):
            if evidence[row, at]:
                values[row, at] = feature_value(feature, evidence[row, at], items[row, at])
    return values
