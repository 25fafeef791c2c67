import numpy as np
import pytest

from shortlist.core.dataset import Cases
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.evaluation.smooth_objective import SmoothObjective

ITEMS = np.arange(160)[None]
FALLING = -ITEMS.astype("f4")


def objective(target, scores=FALLING, items=ITEMS):
    cases = Cases(np.zeros(1, int), Histories.from_lists([[0]]), Ragged.from_lists([[target]]))
    return SmoothObjective(items, cases, np.ones(1))(scores)


def test_every_place_counts_and_rank_50_counts_half():
    values = [objective(target) for target in range(160)]
    assert (np.diff(values) < 0).all()
    assert values[49] == pytest.approx((1 + 1 / np.log2(51)) / 2, rel=1e-3)


def test_a_narrower_lead_counts_for_less_at_the_same_rank():
    ahead, behind = (FALLING + shift * (ITEMS == 49) for shift in (0.4, -0.4))
    assert objective(49, ahead) > objective(49) > objective(49, behind)


def test_the_scale_of_the_scores_makes_no_difference():
    assert objective(20, 1e-4 * FALLING + 1e-3) == pytest.approx(objective(20), rel=1e-3)


@pytest.mark.parametrize("listed", [1, 2, 5])
def test_the_first_of_a_short_list_is_a_whole_hit(listed):
    items = np.where(listed > ITEMS, ITEMS, -1)
    assert objective(0, np.where(items >= 0, FALLING, -np.inf), items) == pytest.approx(2, rel=0.01)
