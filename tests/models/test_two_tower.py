import numpy as np
import pytest
import tensorflow as tf

from shortlist import jobs
from shortlist.models import TwoTower
from shortlist.models.inputs.windows import WindowBatch
from shortlist.serving.answers import Request, answer
from shortlist.serving.release import load_release
from tests.helpers import dataset_of
from tests.models.oracles import softmax, unit


def test_the_loss_is_an_in_batch_softmax_corrected_for_how_often_an_item_is_in_a_batch(tmp_path):
    dataset = dataset_of(tmp_path, ["aaaab", "abbcd", "ce"])
    model, rng = TwoTower(5, dim=4, history=3), np.random.default_rng(0)
    model.batches(dataset)
    variables = [*model.encoder.per_item_weights, model.encoder.projection]
    for variable in variables:
        variable.assign(rng.normal(0, 0.4, variable.shape))
    embeddings, bias, projection = (variable.numpy() for variable in variables)
    histories, targets, chance = (
        [[-1, 1, 2], [0, 0, 3], [-1, -1, 4], [2, -1, 1]],
        [0, 4, 0, 1],
        dataset.vocabulary.counts / 12,
    )

    losses = []
    for history, target in zip(histories, targets, strict=True):
        query = unit(embeddings[[item for item in history if item >= 0]].mean(axis=0) @ projection)
        among = [target, *(item for item in targets if item != target)]
        logits = (
            unit(embeddings[among]) @ query / model.settings.temperature
            + bias[among, 0]
            - np.log(chance[among])
        )
        losses.append(-np.log(softmax(logits)[0]))
    batch = WindowBatch(tf.range(5), tf.constant(histories), tf.constant(targets), *[tf.zeros(0)] * 3)
    logs = tf.function(model.train_step, jit_compile=True, autograph=False)(batch)
    assert float(logs["loss"]) == pytest.approx(np.mean(losses), rel=1e-4)


def test_it_learns_and_is_served_like_the_others(job, tmp_path):
    settings = {"dim": 16, "history": 6, "batch_size": 64, "max_steps": 600, "graph_start": 0}
    jobs.train(job / "dataset", tmp_path / "run", model="two-tower", settings=settings)
    evaluation = jobs.evaluate(tmp_path / "run", blend=False)
    assert evaluation.gains["popular"].intervals["recall@50"][0] > 0
    jobs.export(tmp_path / "run", tmp_path / "releases", allow_held_out=True)
    items = answer(load_release(tmp_path / "releases"), Request(history=["sku-3", "?"])).items
    assert (len(items), {item.interest for item in items}) == (50, {0})
