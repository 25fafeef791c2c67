"""Single accounts that do far more than the log's other users: crawlers, shared logins, stuck clients.

The limits are multiples of the log's own 99th percentile, so they grow with its usual histories.
"""

from functools import partial

import numpy as np

from shortlist.core.arrays import Bools
from shortlist.core.histogram import Histogram
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.sequences import Sequences

from .survey import FEWEST_USERS, Selector, Survey

_USUAL_QUANTILE = 0.99
_FAR_BEYOND, _JUMP = 20, 10
_ALWAYS_ALLOWED_EVENTS, _ALWAYS_ALLOWED_REPEATS = 1_000, 50
_LARGE_SHARE, _BEYOND_IF_LARGE = 0.1, 5
"""An account with over a tenth of all events is a flood from 5 times the usual length, instead of 20."""


def flooding_users(_: Passes, log: Log, survey: Survey) -> Selector | None:
    """Selects every event of a user whose history is far longer than nearly all others."""
    lengths = survey.history_lengths
    usual = _usual_length(lengths)
    limit = np.clip(_LARGE_SHARE * log.kept, _BEYOND_IF_LARGE * usual, _FAR_BEYOND * usual)
    limit = max(_ALWAYS_ALLOWED_EVENTS, int(limit))
    if lengths.total < FEWEST_USERS or lengths.values[-1] <= limit:
        return None
    return partial(_of_longer_histories, limit=limit)


def _usual_length(lengths: Histogram) -> int:
    """The longest history that counts as normal: usually the 99th percentile of the lengths.

    If over 1% of the accounts are floods, that percentile is itself a flood. Real users' lengths have no
    large gaps, so if the top tenth has a tenfold gap, the length below the gap is used when it is smaller.
    """
    values = lengths.values
    jumps = (values[1:] > _JUMP * values[:-1]) & (values[:-1] >= lengths.quantile(0.9))
    return int(values[:-1][jumps].min(initial=lengths.quantile(_USUAL_QUANTILE)))


def _of_longer_histories(sequences: Sequences, limit: int) -> Bools:
    return (sequences.items.lengths > limit)[sequences.items.rows]


def excess_repeats(_: Passes, __: Log, survey: Survey) -> Selector | None:
    """Where a user repeats one item far more than is usual, selects all but a usual number of repeats."""
    usual = survey.pair_sizes.quantile(_USUAL_QUANTILE)
    limit = max(_ALWAYS_ALLOWED_REPEATS, _FAR_BEYOND * usual)
    if survey.history_lengths.total < FEWEST_USERS or survey.pair_sizes.values[-1] <= limit:
        return None
    return partial(_later_repeats, limit=limit, kept=usual)


def _later_repeats(sequences: Sequences, limit: int, kept: int) -> Bools:
    pairs = sequences.pairs
    sizes = pairs.lengths[pairs.rows]
    return sequences.mask(pairs.values[(sizes > limit) & (pairs.ages < sizes - kept)])
