"""Metrics of the top-50 lists that need no targets: coverage, Gini index, popularity and diversity."""

from functools import partial

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Floats, Ints
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.serving.categories import Categories

from .bootstrap import Bootstrap, Estimate


def gini(exposure: Floats, items: int) -> float:
    """0 if all `items` are listed equally often, and near 1 if few are. `exposure` may omit the zeros."""
    ordered = np.sort(exposure)
    places = np.arange(items - len(ordered), items)
    return float(((2 * places + 1 - items) * ordered).sum() / (items * (ordered.sum() or 1)))


def category_diversity(lists: Ragged, categories: Categories) -> Floats:
    """The share of each list's pairs of categorised items that differ in category; NaN if it has no pair."""
    codes = Ragged(categories.codes[lists.values], lists.offsets).known()
    alike = codes.matrix(max(1, len(categories.names))).power(2).sum(axis=1) - codes.lengths
    pairs = codes.lengths * (codes.lengths - 1)
    diversity: Floats = 1 - alike / np.where(pairs, pairs, np.nan)
    return diversity


def list_metrics(
    items: Ints, shares: Floats, vocabulary: Vocabulary, bootstrap: Bootstrap
) -> dict[str, Estimate | None]:
    """`items` is [cases, k]. `shares` weights the cases so that every user counts equally."""
    lists, k = Ragged.from_padded(items), 50
    listed = np.flatnonzero(np.bincount(lists.values))
    column = np.zeros(len(vocabulary), np.int32)
    column[listed] = np.arange(len(listed))
    places = bootstrap.block[lists.rows], column[lists.values]
    by_block = sparse.csr_array((shares[lists.rows], places), (bootstrap.blocks, len(listed)))
    coverage, concentration = bootstrap.jackknife(
        by_block.T.dot,
        lambda exposure: np.count_nonzero(exposure) / len(vocabulary),
        partial(gini, items=len(vocabulary)),
    )
    counts = np.bincount(lists.rows, vocabulary.counts[lists.values], len(lists))
    return {
        f"coverage@{k}": coverage,
        f"gini@{k}": concentration,
        f"popularity@{k}": bootstrap.mean(counts / np.where(lists.lengths, lists.lengths, np.nan)),
        f"diversity@{k}": bootstrap.mean(category_diversity(lists, Categories(vocabulary.table["category"]))),
    }
