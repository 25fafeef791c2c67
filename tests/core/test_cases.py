import numpy as np

from shortlist.core.dataset import Cases
from shortlist.core.ragged import Ragged


def test_a_sample_takes_from_every_user_before_it_takes_twice_from_one():
    users = np.repeat(np.arange(100), [20, 1] * 50)
    moments = Ragged.from_lists([[case - np.searchsorted(users, user)] for case, user in enumerate(users)])
    sample = Cases(users, moments, moments).sample(200)
    assert np.bincount(sample.user_index).tolist() == [3, 1] * 50
    assert len(set(sample.targets.values)) == 20
