import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from shortlist.core.dataset import Cases
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.evaluation import gate
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.retriever import Model, Retriever

ITEMS = 600
HISTORIES = Histories.from_lists([[item] for item in range(ITEMS)])
CASES = Cases(np.arange(ITEMS), HISTORIES, Ragged.from_lists([[(item + 1) % ITEMS] for item in range(ITEMS)]))


def chain(ids=range(ITEMS), step=1, vectors=None):
    """A retriever for which id `k` leads to the 50 from `k + step` on, whatever their indices."""
    ids = np.array(ids)
    index, counts = np.argsort(ids), np.zeros((ITEMS, ITEMS), "f4")
    for ahead in range(50):
        counts[np.arange(ITEMS), index[(ids + step + ahead) % ITEMS]] = 50 - ahead
    vocabulary = Vocabulary(pa.table({"item_id": ids.astype(str), "count": np.ones(ITEMS)}))
    model = None if vectors is None else Model(None, vectors)
    return Retriever(Catalogue(vocabulary, *[sparse.csr_array(counts)] * 2), Blend(neighbours=1), model)


@pytest.mark.parametrize(("step", "passes"), [(1, True), (200, False)])
def test_items_are_matched_by_id_and_not_by_index(step, passes):
    candidate, live = chain(step=step), chain(np.random.default_rng(0).permutation(ITEMS))
    recall = gate.against_live(candidate, live, CASES, "recall@10")
    assert recall.finding.startswith(f"recall@10 is {passes:.4f} against 1.0000")
    checks = [
        recall,
        gate.against_strangers(candidate, CASES, "recall@10"),
        gate.like_live(candidate, live, HISTORIES),
        gate.same_pairs(candidate.catalogue, live.catalogue),
    ]
    assert [check.passed for check in checks] == [passes] * 4


@pytest.mark.parametrize(("noise", "passes"), [(1, True), (0.01, False), (np.nan, False)])
def test_collapsed_vectors_fail(noise, passes):
    vectors = 1 + noise * np.random.default_rng(0).normal(size=(ITEMS, 9))
    assert gate.spread_of_vectors(chain(vectors=vectors)).passed == passes


def test_no_hit_on_either_side_is_a_failure_or_with_few_users_no_evidence():
    check = gate.against_live(chain(step=200), chain(step=200), CASES, "recall@10")
    assert not check.passed
    assert check.finding.startswith("recall@10 is 0.0000 against 0.0000")
    assert gate.against_live(chain(step=200), chain(step=200), CASES.take(np.arange(40)), "recall@10") is None
