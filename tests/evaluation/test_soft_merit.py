import numpy as np
import pytest

from shortlist.core.dataset import Cases
from shortlist.core.ragged import Ragged
from shortlist.evaluation.soft_merit import SoftMerit

ITEMS = np.arange(160)[None]
FALLING = -ITEMS.astype("f4")


def merit(target, scores=FALLING, items=ITEMS):
    cases = Cases(np.zeros(1, int), Ragged.from_lists([[0]]), Ragged.from_lists([[target]]))
    return SoftMerit(items, cases, np.ones(1))(scores)


def test_every_place_counts_and_rank_50_counts_half():
    merits = [merit(target) for target in range(160)]
    assert (np.diff(merits) < 0).all()
    assert merits[49] == pytest.approx((1 + 1 / np.log2(51)) / 2, rel=1e-3)


def test_a_narrower_lead_counts_for_less_at_the_same_rank():
    ahead, behind = (FALLING + shift * (ITEMS == 49) for shift in (0.4, -0.4))
    assert merit(49, ahead) > merit(49) > merit(49, behind)


def test_the_scale_of_the_scores_makes_no_difference():
    assert merit(20, 1e-4 * FALLING + 1e-3) == pytest.approx(merit(20), rel=1e-3)


@pytest.mark.parametrize("listed", [1, 2, 5])
def test_the_first_of_a_short_list_is_a_whole_hit(listed):
    items = np.where(listed > ITEMS, ITEMS, -1)
    assert merit(0, np.where(items >= 0, FALLING, -np.inf), items) == pytest.approx(2, rel=0.01)
