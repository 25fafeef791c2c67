"""The offset of new items."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from shortlist.core.dataset import Cases
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.evaluation.calibration import new_item_offset, offset_after_refit
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.retriever import Model, Retriever

TRAINED, ITEMS, CASES = 1_000, 1_400, 3_000


@pytest.mark.parametrize("true_offset", [-3.0, 2.0])
def test_it_is_the_one_with_which_the_targets_were_drawn(true_offset):
    rng = np.random.default_rng(0)
    vectors, queries = (
        rng.normal(size=(ITEMS, 8)).astype("f4"),
        rng.normal(0, 0.7, (TRAINED, 1, 8)).astype("f4"),
    )

    class LastItemEncoder:
        def encode(self, histories):
            return queries[histories.values]

    last, is_new = rng.integers(TRAINED, size=CASES), np.arange(ITEMS) >= TRAINED
    logits = queries[last, 0] @ vectors.T + true_offset * is_new
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    cases = Cases(np.arange(CASES), Histories.from_lists(last[:, None]), Ragged.from_lists(targets[:, None]))
    no_edges = sparse.csr_array((TRAINED, TRAINED))
    catalogue = Catalogue(Vocabulary(pa.table({"count": 1 - is_new})), no_edges, no_edges)
    retriever = Retriever(catalogue, Blend(keep_seen=True), Model(LastItemEncoder(), vectors))
    # It stops short of the truth where going further would gain next to nothing.
    assert 0.6 < new_item_offset(retriever, cases) / true_offset < 1.2


def test_the_refit_lowers_it_by_what_the_items_that_sold_once_say_of_the_rest():
    held_out = Vocabulary(pa.table({"item_id": list("abcdef"), "count": [9, 0, 0, 0, 0, 0]}))
    refit = held_out.table.set_column(1, "count", [[9, 9, 1, 0, 0, 0]])
    # The five new items had two events each, and the three that are left are expected to share one.
    assert offset_after_refit(0.5, held_out, Vocabulary(refit)) == pytest.approx(0.5 + math.log(1 / 3 / 2))
    assert offset_after_refit(0.5, held_out, held_out) == 0.5
