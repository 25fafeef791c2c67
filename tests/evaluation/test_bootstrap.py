import numpy as np
import pytest

from shortlist.evaluation.bootstrap import Bootstrap
from shortlist.evaluation.lists import gini


@pytest.mark.parametrize("users", [300, 5_000])
def test_intervals_cover_the_truth_95_times_in_100_though_a_users_cases_are_alike(users):
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(users), rng.integers(1, 9, users))
    bootstrap, covered, widths = Bootstrap(user), [], []
    for _ in range(400):
        chance, draws = rng.beta(0.5, 2, users)[user], rng.random(len(user))
        # A user's chance averages 0.2. The second system also hits a tenth of what the first one misses.
        first, second = (bootstrap.mean((draws < hit).astype(float)) for hit in (chance, 0.1 + 0.9 * chance))
        figures = first.figure, (second - first).figure
        covered.append(
            [one.low <= truth <= one.high for one, truth in zip(figures, (0.2, 0.08), strict=True)]
        )
        widths.append([one.high - one.low for one in figures])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.025)
    assert np.mean(widths, axis=0)[1] < 0.7 * np.mean(widths, axis=0)[0]


def test_the_intervals_of_coverage_and_gini_cover_their_means_over_samples_of_users():
    rng, users, items, figures = np.random.default_rng(0), 200, 1_000, []
    bootstrap = Bootstrap(np.arange(users))
    for _ in range(200):
        listed = np.zeros((users, items))
        listed[np.arange(users)[:, None], (items * rng.random((users, 5)) ** 4).astype(int)] = 1
        estimates = bootstrap.jackknife(
            listed.T.dot, lambda total: np.mean(total > 0), lambda total: gini(total, items)
        )
        figures.append([list(dict(estimate.figure).values()) for estimate in estimates])
    value, low, high = np.moveaxis(figures, 2, 0)
    covered = ((low <= value.mean(axis=0)) & (value.mean(axis=0) <= high)).mean(axis=0)
    np.testing.assert_allclose(covered, 0.96, atol=0.03)


def test_a_case_outside_a_group_counts_for_nothing():
    bootstrap = Bootstrap(np.array([0, 0, 0, 1, 2]))
    estimate = bootstrap.mean(np.array([1, 0, np.nan, np.nan, 1]))
    assert (estimate.value, estimate.users) == (0.75, 2)
    assert bootstrap.mean(np.full(5, np.nan)) is None
