from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from shortlist.models.dcrec.conformity import conformity_weights, divergence
from shortlist.models.dcrec.model import DCRec
from shortlist.models.dcrec.packing import PackedBatch
from shortlist.models.dcrec.walks import Walks, co_interaction_mixture, transition_mixture
from shortlist.models.inputs.data import PreparedData
from shortlist.models.layers.dropout import Dropout
from shortlist.models.training import row_optimizers as rows
from tests.helpers import dataset_of
from tests.models import dcrec_oracles as oracles
from tests.models.oracles import gradient, unit

# "g" has no neighbours at all, and "f" none but its own user's.
USERS = ["abcad", "bcb", "gg", "efa", "dabe", "ca"]
ITEMS = 7
# Two rows of four, as (user, start, end).
PREFIXES = [(0, 0, 1), (0, 0, 2), (0, 0, 3), (2, 0, 1), (3, 0, 1), (3, 0, 2), (4, 1, 2), (4, 1, 3)]
NEGATIVES, EXPECTED_COUNTS, NORMAL = [0, 5, 5, 2], np.linspace(2.0, 0.2, ITEMS), np.linspace(1.5, -6, 8)
SMALL = {
    "dim": 4,
    "history": 4,
    "layers": 2,
    "ffn_width": 3,
    "batch_size": 8,
    "co_neighbours": 2,
    "negatives": 16,
    "seen_negatives": False,
}
EXACT = {
    "precision": "float32",
    "input_dropout": 0,
    "dropout": 0,
    "attention_dropout": 0,
    "contrast_strength": 0.3,
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return dataset_of(tmp_path_factory.mktemp("dcrec"), USERS)


def sequences_of(dataset):
    return [dataset.vocabulary.lookup(user) for user in USERS]


def small_model(dataset, preset="default", model="dcrec", **settings):
    built = DCRec(ITEMS, preset=preset, graph_views=model == "dcrec", **SMALL | EXACT | settings)
    built.prepare_for(PreparedData(dataset))
    rng = np.random.default_rng(1)
    for variable in built.trained_encoder.weights:
        variable.assign(rng.normal(variable.name == "scale", 0.4, variable.shape))
    built.after_steps(1)
    built.refresh_encoder()
    return built


def weights_of(model):
    return {
        variable.path.removeprefix("trained/").removeprefix("item_tower/"): variable.numpy().astype(float)
        for variable in model.trained_encoder.weights
    }


def every_walk(counts, owns, starts, length):
    """All paths as walks, weighted so that their mean is exact."""
    matrix, paths = oracles.propagator(counts), np.array(list(product(range(ITEMS), repeat=length))).T
    here, steps = np.array(starts)[:, None], []
    for there in paths:
        there = np.broadcast_to(there, (len(starts), len(there)))
        own = np.array(owns)[np.arange(len(starts))[:, None], here, there]
        others = 1 - own / np.maximum(counts[here, there], 1)
        weight = ITEMS * matrix[here, there]
        steps.append((np.broadcast_to(here, there.shape), there, weight, others))
        here = there
    kinds = np.int32, np.int32, np.float32, np.float32
    return Walks(*(np.stack(field, 1).astype(kind) for *field, kind in zip(*steps, kinds, strict=True)))


def exact_batch(dataset, config):
    sequences = sequences_of(dataset)
    last, targets = ([sequences[user][end + shift] for user, _, end in PREFIXES] for shift in (-1, 0))
    owners, mask = [[sequences[user]] for user, _, _ in PREFIXES], oracles.top_k_mask(sequences, ITEMS, 2)
    by_transition, by_co_interaction = (
        every_walk(count(sequences, ITEMS) * kept, [count(own, ITEMS) * kept for own in owners], last, length)
        for count, kept, length in ((oracles.transition_counts, 1, 3), (oracles.co_counts, mask, 2))
    )
    mixtures = (
        transition_mixture(by_transition),
        co_interaction_mixture(by_co_interaction, config.hide_own_edges),
    )
    position = [end - start - 1 for _, start, end in PREFIXES]
    packed = (np.reshape(last, (2, 4)), np.reshape(position, (2, 4)), targets, NEGATIVES)
    return PackedBatch(
        tf.range(ITEMS),
        *(tf.constant(part, tf.int32) for part in packed),
        tf.constant(np.log(EXPECTED_COUNTS), tf.float32),
        tf.constant(0),
        tf.constant(NORMAL, tf.float32),
        tf.nest.map_structure(tf.constant, mixtures),
    )


def expected_terms(dataset, weights, config):
    return oracles.terms(weights, sequences_of(dataset), PREFIXES, NEGATIVES, EXPECTED_COUNTS, NORMAL, config)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "paper", "seen_negatives": True},
        {"seen_negatives": True},
        {"hide_own_edges": False, "conformity_mean": 0.3, "contrast_temperature": 0.4},
        {"transition_contrast": False},
        {"co_interaction_contrast": False},
        {"transition_contrast": False, "co_interaction_contrast": False},
        {"adaptive_weights": False},
    ],
    ids=str,
)
def test_every_term_of_the_joint_loss_follows_the_equations(dataset, settings):
    model = small_model(dataset, **settings)
    batch = exact_batch(dataset, model.settings)
    items = model.trained_encoder.item_tower.copy_rows(batch.rows)
    found = {name: float(value) for name, value in model.compute_loss(batch, items).items()}
    assert found == pytest.approx(expected_terms(dataset, weights_of(model), model.settings), rel=2e-4)
    assert set(model.term_names) == set(found)


def test_a_compiled_step_descends_the_joint_loss(dataset, monkeypatch):
    monkeypatch.setattr(rows, "SMALL_TABLE", 0)
    model = small_model(dataset, conformity_strength=0.5, train_neighbours=True)
    config, before = model.settings, weights_of(model)
    tf.function(model.train_step, jit_compile=True, autograph=False)(exact_batch(dataset, config))

    after = weights_of(model)
    for key in ("embeddings", "fusion/a", "block_0/b1"):
        slope = gradient(
            lambda at, key=key: expected_terms(dataset, before | {key: at}, config)["loss"], before[key]
        )
        step = config.learning_rate * np.sign(slope)
        if key == "embeddings":
            step = config.item_learning_rate * slope / np.sqrt((slope**2).mean(1, keepdims=True) + 1e-7)
        np.testing.assert_allclose(before[key] - after[key], step, rtol=1e-2, atol=2e-5, err_msg=key)


@pytest.mark.parametrize("has_past", [[True] * 4, [False, True, True, False], [False] * 4])
def test_equal_conformity_gives_every_example_the_mean_and_a_finite_gradient(has_past):
    conformity = tf.fill([4], 0.7)
    with tf.GradientTape() as tape:
        tape.watch(conformity)
        weights = conformity_weights(conformity, tf.constant(has_past), 0.3)
        loss = divergence(weights, tf.constant([1.0, 0.5, 0, -1]), 0.3)
    np.testing.assert_allclose(weights, np.where(has_past, 0.3, 0.5))
    assert float(loss) == pytest.approx(
        oracles.divergence(weights.numpy(), np.array([0.4, 0.35, 0.3, 0.2])), abs=1e-6
    )
    assert not tape.gradient(loss, conformity).numpy().any()


@pytest.mark.parametrize(
    ("name", "preset"), [("dcrec", "default"), ("dcrec", "paper"), ("sasrec", "default")]
)
def test_the_served_vector_uses_exact_views_wherever_the_gaps_are(dataset, name, preset):
    model = small_model(dataset, preset, name)
    config, weights, sequences = model.settings, weights_of(model), sequences_of(dataset)
    [lonely] = dataset.vocabulary.lookup("g")
    histories = [[-1, -1, 4, 0], [4, -1, 0, -1], [1, 2, 1, 3], [-1, lonely, -1, -1]]
    graphs = {
        "transition_norm": oracles.transition_counts(sequences, ITEMS),
        "co_interaction_norm": oracles.co_counts(sequences, ITEMS) * oracles.top_k_mask(sequences, ITEMS, 2),
    }
    together = model(tf.constant([*histories, [-1] * 4])).numpy()
    for found, padded in zip(together, histories, strict=False):
        history = [item for item in padded if item >= 0]
        expected = oracles.last_state(weights, history, config)
        if config.graph_views:
            views = [
                oracles.layer_norm(
                    weights, norm, oracles.propagated(weights["embeddings"], oracles.propagator(counts))
                )
                for norm, counts in graphs.items()
            ]
            expected = oracles.fused(weights, np.array([expected, *(view[history[-1]] for view in views)]))
        expected = unit(expected) / config.temperature if config.temperature else expected
        np.testing.assert_allclose(found, [[*expected, 1]], atol=2e-4)
        np.testing.assert_allclose(model(tf.constant([padded]))[0], found, atol=1e-5)
    assert not together[-1, :, :-1].any()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_packed_position_sees_its_own_past_and_nothing_else(dataset, preset):
    transformer = small_model(dataset, preset).trained_encoder.transformer
    inputs, position = tf.random.stateless_normal([1, 4, 4], [0, 0]), tf.constant([[0, 1, 0, 1]])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        packed = transformer(inputs, position)
    sees = np.abs(tape.jacobian(packed, inputs, experimental_use_pfor=False)[0, :, :, 0]).sum(axis=(1, 3)) > 0
    np.testing.assert_array_equal(sees, np.kron(np.eye(2), np.tri(2)))
    apart = transformer(tf.reshape(inputs, [2, 2, 4]), tf.constant([[0, 1]] * 2))
    np.testing.assert_allclose(tf.reshape(apart, [1, 4, 4]), packed, atol=1e-5)


def test_dropout_keeps_the_mean_and_its_masks_are_unrelated():
    ones, drop = tf.ones([300, 200]), Dropout(tf.constant(5))
    masks = np.array([drop(ones, 0.3), drop(ones, 0.3), Dropout(tf.constant(7))(ones, 0.3)]).reshape(3, -1)
    np.testing.assert_allclose([masks.mean(), (masks == 0).mean()], [1, 0.3], atol=0.01)
    np.testing.assert_allclose(np.corrcoef([*masks, np.roll(masks[0], 1)]), np.eye(4), atol=0.02)
    np.testing.assert_array_equal(Dropout(tf.constant(5))(ones, 0.3).numpy().ravel(), masks[0])
