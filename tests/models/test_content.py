"""Training the item tower on content."""

import numpy as np
import pytest
import tensorflow as tf

from shortlist.models import DESMIL
from shortlist.models.inputs.data import SequenceData
from shortlist.models.layers.item_tower import ItemTower
from shortlist.models.model_config import ModelConfig
from shortlist.models.training import row_optimizers
from shortlist.models.training.content import ContentPart, ItemContent

GROUPS, ITEMS = 6, 900
GROUP = np.arange(ITEMS) % GROUPS


@pytest.mark.parametrize("small_table", [ITEMS, 0])
def test_a_step_sees_content_plus_the_id_part_which_rare_items_often_lose(monkeypatch, small_table):
    monkeypatch.setattr(row_optimizers, "SMALL_TABLE", small_table)
    vectors, events = np.eye(GROUPS, dtype="f4")[GROUP], np.repeat([0, 10**9, 0], ITEMS // 3)
    vectors[-ITEMS // 3 :] = 0
    tower = ItemTower(ITEMS, 4)
    whole = tower.embeddings.numpy()
    part = ContentPart(ItemContent.of(vectors, events), [tower], ModelConfig(), 0)
    part.unfold()
    of_content = vectors @ np.linalg.solve(vectors.T @ vectors + np.eye(GROUPS), vectors.T @ whole)
    np.testing.assert_allclose(tower.embeddings.numpy(), whole - of_content, atol=1e-6)

    rows = np.arange(ITEMS) if small_table else np.arange(ITEMS)[::-1]
    seen = part.added_to(tower.copy_rows(tf.constant(rows)), tf.constant(rows)).embeddings.numpy()[rows]
    dropped = ~np.isclose(seen, whole, atol=1e-6).all(axis=1)
    np.testing.assert_allclose(seen[dropped], of_content[dropped], atol=1e-6)
    of_rare, of_frequent, without_content = dropped.reshape(3, -1).mean(axis=1)
    assert (0.3 < of_rare < 0.5, of_frequent, without_content) == (True, 0, 0)

    part.fold()
    np.testing.assert_allclose(tower.embeddings.numpy(), whole, atol=1e-6)


def test_after_fit_an_item_that_nobody_chose_lies_with_those_of_its_content():
    class WithContent(SequenceData):
        def content(self):
            return np.eye(GROUPS, dtype="f4")[GROUP]

    rng, unseen = np.random.default_rng(0), np.arange(ITEMS - GROUPS, ITEMS)
    sequences = [user % GROUPS + GROUPS * rng.integers(20, size=5) for user in range(120)]
    model = DESMIL(ITEMS, dim=8, interests=1, history=4, batch_size=64, negatives=32, weighting="off")
    model.fit(WithContent(sequences, ITEMS), epochs=10, verbose=0)
    assert GROUP[model.scores(unseen[:, None]).numpy().argmax(axis=1)].tolist() == list(range(GROUPS))
