from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.core.dataset import Cases
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.evaluation.metrics import CUTOFFS, DEPTH, Scorer


def metrics(items, scores, targets, users=None):
    users = np.arange(len(targets)) if users is None else np.array(users)
    cases = Cases(users, Histories.from_lists([[0]] * len(targets)), Ragged.from_lists(targets))
    return Scorer(np.array(items), cases).metrics(np.array(scores, np.float32))


def oracle(scores, targets, users):
    """Ranks the whole catalogue, with a target behind everything that it ties."""
    per_user = defaultdict(lambda: defaultdict(list))
    for row, wanted, user in zip(scores, targets, users, strict=True):
        ranking = sorted(range(len(row)), key=lambda item: (-row[item], item in wanted))
        for k in CUTOFFS:
            ranks = [rank for rank, item in enumerate(ranking[:k], 1) if item in wanted]
            ideal = sum(1 / np.log2(rank + 1) for rank in range(1, min(k, len(wanted)) + 1))
            per_user[f"recall@{k}"][user].append(len(ranks) / len(wanted))
            per_user[f"mrr@{k}"][user].append(1 / ranks[0] if ranks else 0)
            per_user[f"hr@{k}"][user].append(bool(ranks))
            per_user[f"ndcg@{k}"][user].append(sum(1 / np.log2(rank + 1) for rank in ranks) / ideal)
    return {name: np.mean([np.mean(own) for own in values.values()]) for name, values in per_user.items()}


@given(st.integers(0, 1_000), st.booleans())
def test_metrics_match_a_plain_ranking(seed, with_ties):
    rng = np.random.default_rng(seed)
    items = 40 if with_ties else 120
    scores = rng.integers(12, size=(8, items)) if with_ties else rng.random((8, items)).astype("f4")
    targets = [
        [*rng.choice(items, rng.integers(1, 25), replace=False), *[-1] * rng.integers(3)] for _ in scores
    ]
    users = np.sort(rng.integers(4, size=8))
    listed = np.argsort(-scores)[:, :DEPTH]
    found = metrics(listed, np.take_along_axis(scores, listed, 1), targets, users)
    assert found == pytest.approx(oracle(scores, targets, users))


def test_one_hit_at_rank_one_of_five_targets_has_ndcg_0_339():
    found = metrics([range(DEPTH)], [range(DEPTH, 0, -1)], [[0, 91, 92, 93, 94]])
    assert (found["ndcg@10"], found["recall@10"], found["hr@10"]) == pytest.approx((0.339, 0.2, 1), abs=5e-4)


def test_a_constant_scorer_gets_nothing_even_if_it_lists_the_targets_first():
    assert set(metrics([range(DEPTH)] * 2, np.ones((2, DEPTH)), [[0], [1, 2, 3]]).values()) == {0}


def test_padding_never_hits_an_unknown_target():
    assert set(metrics([[4, -1, -1]], [[1, -np.inf, -np.inf]], [[-1]]).values()) == {0}
