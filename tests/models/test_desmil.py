import keras
import numpy as np
import pytest
import tensorflow as tf

from shortlist.models.config import TrainConfig
from shortlist.models.encoder import close_gaps
from shortlist.models.inputs.rows import touched_rows
from shortlist.models.inputs.windows import WindowBatch
from shortlist.models.training import row_optimizers as rows
from shortlist.models.training.loop import create_model
from tests.models import oracles

ITEMS = 9
SMALL = {"dim": 4, "history": 4, "attention_width": 3, "interests": 2, "weight_step": 0.5, "bandwidth": 1.0}
HISTORIES, TARGETS, NEGATIVES = [[1, 2, 1, 3], [4, 0], [2, 5, 5]], [5, 1, 0], [0, 6, 6, 5, 2]
EXPECTED_COUNTS = np.linspace(2.0, 0.2, ITEMS)
KINDS = [("desmil", "default"), ("desmil", "paper"), ("comirec", "paper")]


def small_model(model, preset, **settings):
    built = create_model(
        ITEMS, TrainConfig(model=model, preset=preset, precision="float32", **SMALL | settings)
    )
    built.batches([range(ITEMS)])
    rng = np.random.default_rng(1)
    for variable in [*built.encoder.per_item_weights, *built.encoder.shared_weights]:
        if variable.name != "item_bias" or built.settings.bias_learning_rate:
            variable.assign(rng.normal(0, 0.4, variable.shape))
    return built


def weights_of(model):
    return {variable.name: variable.numpy().astype(float) for variable in model.encoder.weights}


def batch_for(config):
    history = close_gaps(
        tf.constant([row + [-1] * (4 - len(row)) for row in HISTORIES]), config.positions_from == "newest"
    )
    touched, indices = np.arange(ITEMS), [history.numpy(), np.array(TARGETS), np.array(NEGATIVES)]
    if ITEMS > rows.SMALL_TABLE:
        [touched], renamed = touched_rows(ITEMS, [part[None] for part in indices])
        indices = [part[0] for part in renamed]
    log_q = tf.constant(np.log(EXPECTED_COUNTS)[touched], tf.float32)
    touched, *indices = (tf.constant(part, tf.int32) for part in (touched, *indices))
    return WindowBatch(touched, *indices, log_q, tf.range(3, dtype=tf.int64))


@pytest.mark.parametrize(
    ("preset", "pool_positions"), [("default", False), ("paper", False), ("paper", True)]
)
def test_interests_follow_the_equations_wherever_the_gaps_are(preset, pool_positions):
    model = small_model("desmil", preset, pool_positions=pool_positions)
    found = model(tf.constant([[-1, -1, 4, 0], [4, -1, 0, -1], [1, 2, 1, 3], [-1] * 4])).numpy()
    for row, history in enumerate([[4, 0], [4, 0], [1, 2, 1, 3]]):
        expected = oracles.interests(weights_of(model), history, model.settings) / (
            model.settings.temperature or 1
        )
        np.testing.assert_allclose(
            found[row], np.pad(expected, [(0, 0), (0, 1)], constant_values=1), atol=1e-5
        )
    assert not found[3, :, :-1].any()


@pytest.mark.parametrize("large_table", [False, True])
@pytest.mark.parametrize(("name", "preset"), KINDS)
def test_a_compiled_step_descends_the_weighted_loss_on_touched_rows_only(
    name, preset, large_table, monkeypatch
):
    if large_table:
        monkeypatch.setattr(rows, "SMALL_TABLE", 0)
    model = small_model(name, preset)
    config, before = model.settings, weights_of(model)
    interests = np.array([oracles.interests(before, history, config) for history in HISTORIES])
    sample_weights = np.ones(3)
    if config.weighting == "batch":
        sample_weights = model.weighting(tf.constant(interests, tf.float32), tf.range(3))[0].numpy()
    elif config.weighting == "coordinates":
        slopes = [oracles.gradient(lambda w, m=m: oracles.coordinate_hsic(m, w, 1.0), 1.0) for m in interests]
        sample_weights -= 0.5 * np.array(slopes)
    assert (np.abs(sample_weights - 1).max() > 1e-3) == (name == "desmil")

    def loss(weights):
        examples = zip(HISTORIES, TARGETS, strict=True)
        losses = [
            oracles.example_loss(weights, *example, NEGATIVES, EXPECTED_COUNTS, config)
            for example in examples
        ]
        return np.mean(sample_weights * losses)

    logs = tf.function(model.train_step, jit_compile=True, autograph=False)(batch_for(config))
    assert float(logs["loss"]) == pytest.approx(loss(before), rel=1e-4)

    after = weights_of(model)
    rates = {"embeddings": config.item_learning_rate, "item_bias": config.bias_learning_rate}
    for key in ["embeddings", "w1", "w2", "positions", "item_bias"]:
        slope = oracles.gradient(lambda value, key=key: loss(before | {key: value}), before[key])
        rate = rates.get(key, config.learning_rate)
        if key in rates and config.item_optimizer == "adagrad":
            step = rate * slope / np.sqrt((slope**2).mean(1, keepdims=True) + 1e-7)
        else:
            epsilon = 1e-8 if key == "embeddings" else 1e-7
            step = rate * slope / (np.abs(slope) + epsilon / np.sqrt(0.001))
        np.testing.assert_allclose(before[key] - after[key], step, rtol=5e-3, atol=2e-6, err_msg=key)
    np.testing.assert_array_equal(after["embeddings"][7:], before["embeddings"][7:])


def test_shuffled_weights_are_the_same_weights_on_other_examples():
    model = small_model("desmil", "default", shuffle_weights=True)
    config, before = model.settings, weights_of(model)
    logs = model.train_step(batch_for(config))
    examples = zip(HISTORIES, TARGETS, strict=True)
    losses = [
        oracles.example_loss(before, *example, NEGATIVES, EXPECTED_COUNTS, config) for example in examples
    ]
    weights = model.recent_weights.numpy()[:3]
    assert float(logs["loss"]) == pytest.approx(np.mean(np.roll(weights, 1) * losses), rel=1e-5)
    assert float(logs["loss"]) != pytest.approx(np.mean(weights * losses), rel=1e-4)


def test_row_adam_is_keras_adam_on_a_small_table():
    rng = np.random.default_rng(0)
    ours, theirs = (keras.Variable(np.ones((5, 3), "float32")) for _ in range(2))
    row_adam, adam = rows.RowAdam((5, 3), 0.01), keras.optimizers.Adam(0.01, epsilon=1e-8)
    for _ in range(6):
        slope = tf.constant(rng.normal(size=(5, 3)) * (rng.random((5, 1)) < 0.5), tf.float32)
        row_adam.apply(ours, tf.range(5), slope)
        adam.apply([slope], [theirs])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)
