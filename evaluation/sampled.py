"""The DCRec paper's protocol: a target is ranked among 100 items drawn by popularity, not among all."""

import numpy as np

from shortlist.core.arrays import Ints
from shortlist.core.dataset import Cases
from shortlist.core.ragged import Ragged

DRAWS = 100


def pop100(cases: Cases, items: int) -> Ints:
    """[cases, m] each case's targets and sampled negatives, without duplicates, padded with -1.

    Items are drawn in proportion to how often they are a target or the last item of a history. Under
    leave-one-out, those are each user's last two events.
    An item that training never saw may be drawn, but has no score, so it is left out.
    """
    latest = np.concatenate([cases.targets.values, cases.histories.last(1).values])
    drawn = Ragged.from_padded(np.random.default_rng(0).choice(latest, (len(cases), DRAWS)))
    listed = drawn.matrix(items) + cases.targets.known().matrix(items)
    return Ragged(listed.indices, listed.indptr).padded(max(DRAWS, int(np.diff(listed.indptr).max())))
