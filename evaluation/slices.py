"""The groups of test targets that are scored separately. Each is a mask over all the cases' targets."""

from itertools import pairwise

import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints
from shortlist.core.dataset import Cases, Dataset

type Groups = dict[str, Bools]

_GROUPS = 5
_HISTORY_BOUNDS = (1, 5, 10, 20, 50)
_HOUR = 3_600 * 10**9


def slices_of(cases: Cases, dataset: Dataset) -> dict[str, Groups]:
    case, targets, trained = cases.targets.rows, cases.targets.values, dataset.manifest.items
    slices = {
        "popularity": _by_popularity(cases.targets.below(trained).values, dataset.vocabulary.counts),
        "history": _by_history(cases.histories.lengths[case]),
    }
    if (targets >= trained).any():
        slices["items"] = {
            "trained items": (targets >= 0) & (targets < trained),
            "new items": targets >= trained,
        }
    if cases.percent is not None:
        slices["shift"] = _by_percent(cases.percent[case])
    through = dataset.manifest.trained_through
    if dataset.manifest.split == "temporal" and cases.time is not None and through is not None:
        slices["age"] = _by_age((cases.time[case] - through) / _HOUR)
    return slices


def repeats(cases: Cases) -> Bools:
    """Which targets are in their case's history. One outside the catalogue counts as new to the user."""
    targets, histories = cases.targets, cases.histories.known()
    return np.isin((targets.rows << 32) + targets.values, (histories.rows << 32) + histories.values)


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _by_popularity(targets: Ints, counts: Ints) -> Groups:
    """Each group's items have about a fifth of the training events. Items of equal count share a group."""
    rising = counts[::-1]  # The vocabulary has the most frequent item first.
    before = np.concatenate([[0], np.cumsum(rising)])[np.searchsorted(rising, rising)]
    group = (before * _GROUPS // counts.sum())[::-1]
    return {
        f"{_span(counts[group == number].min(), counts[group == number].max())} events": (
            (targets >= 0) & (group[targets] == number)
        )
        for number in np.unique(group)
    }


def _by_history(lengths: Ints) -> Groups:
    groups = {
        _span(low, end - 1): (lengths >= low) & (lengths < end) for low, end in pairwise(_HISTORY_BOUNDS)
    }
    return groups | {
        f"{_HISTORY_BOUNDS[-1]} or more": lengths >= _HISTORY_BOUNDS[-1],
        "under 20": lengths < 20,
    }


def _by_percent(percent: Ints) -> Groups:
    return {
        f"z = {value / 100}" + " (overlaps validation)" * int(value == 50): percent == value
        for value in np.unique(percent)
    }


def _by_age(hours: Floats) -> Groups:
    """Groups by whole hours or days since the last training event, with about a fifth of the targets each."""
    unit, ages = ("days", hours / 24) if hours.max() > 240 else ("hours", hours)
    ends = np.unique(np.ceil(np.quantile(ages, np.linspace(0, 1, _GROUPS + 1)[1:]))).astype(int)
    return {f"{_span(low, end)} {unit}": (ages > low) & (ages <= end) for low, end in pairwise([0, *ends])}
