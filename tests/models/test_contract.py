"""What every model must do as a Keras model, on sequences in memory. A user's own is held to the same."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from shortlist.models import DESMIL, DCRec, Joined, TwoTower
from shortlist.models.live import LiveEncoder
from tests.models import own_model

ITEMS, LENGTH = 80, 4
OWN = {"__name__": "gru"}
exec(own_model.SOURCE, OWN)
OWN_CLASSES = {name: OWN[name] for name in ("GRU4Rec", "GRUEncoder")}

# The graph start is off, so that only the steps of `fit` can bring a gain.
SMALL = {"dim": 16, "history": LENGTH, "batch_size": 64, "graph_start": 0, "precision": "float32"}
FAST = {"learning_rate": 0.01, "item_learning_rate": 0.05}
MODELS = {
    "joined": (Joined, {"layers": 1}),
    "sasrec": (DCRec, {"graph_views": False, "layers": 1}),
    "dcrec": (DCRec, {"layers": 1}),
    "desmil": (DESMIL, FAST),
    "desmil-paper": (DESMIL, {"preset": "paper", "attention_width": 8, "negatives": 64, **FAST}),
    "two-tower": (TwoTower, {}),
    "own": (OWN["GRU4Rec"], {"units": 16}),
}


def walks(users, seed):
    """Each user walks round the catalogue in steps of 1 to 3. The last item is never used."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(1, 4, (users, 6))
    return (rng.integers(ITEMS, size=(users, 1)) + steps.cumsum(axis=1)) % (ITEMS - 1)


HELD_OUT = walks(200, seed=1)
HISTORIES, NEXT_ITEMS = HELD_OUT[:, -1 - LENGTH : -1], HELD_OUT[:, -1]


def saved_and_loaded(model, path):
    model.save(path)
    return keras.saving.load_model(path, custom_objects=OWN_CLASSES)


def recall_at_10(encoder):
    """In plain NumPy, from nothing but what an encoder returns."""
    scores = (encoder(HISTORIES).numpy() @ encoder.item_vectors().numpy().T).max(axis=1)
    target_scores = np.take_along_axis(scores, NEXT_ITEMS[:, None], 1)
    return np.mean((scores >= target_scores).sum(axis=1) <= 10)


class Trained:
    """A model after one `fit` with stock callbacks, and its encoder from before."""

    def __init__(self, name, folder):
        model_class, settings = MODELS[name]
        self.model, self.folder = model_class(ITEMS, **SMALL | settings), folder
        self.untrained = saved_and_loaded(self.model.encoder, folder / "untrained.keras")
        self.logs = self.model.fit(
            walks(1_000, seed=0).tolist(),
            epochs=5,
            validation_data=(HISTORIES, NEXT_ITEMS),
            validation_batch_size=len(HISTORIES),
            callbacks=[
                keras.callbacks.EarlyStopping("val_recall_at_10", mode="max", patience=3),
                keras.callbacks.ModelCheckpoint(folder / "checkpoint.keras"),
            ],
            verbose=0,
        ).history


@pytest.fixture(scope="module", params=MODELS)
def trained(request, tmp_path_factory):
    return Trained(request.param, tmp_path_factory.mktemp(request.param))


def test_fit_alone_changes_the_saved_encoder_and_beats_the_untrained_one(trained):
    saved = saved_and_loaded(trained.model.encoder, trained.folder / "encoder.keras")
    np.testing.assert_array_equal(saved(HISTORIES), trained.model(HISTORIES))
    assert np.abs(saved(HISTORIES) - trained.untrained(HISTORIES)).max() > 0.1
    # Chance is 10 in 80.
    assert recall_at_10(saved) > 0.6 > 0.3 > recall_at_10(trained.untrained)


def test_fit_logs_every_term_and_the_served_encoders_recall(trained):
    assert set(trained.logs) == {*trained.model.term_names, "val_recall_at_10"}
    assert 0 < trained.logs["loss"][-1] < trained.logs["loss"][0]
    assert trained.logs["val_recall_at_10"][-1] == pytest.approx(
        recall_at_10(trained.model.encoder), abs=0.011
    )


def test_a_stock_checkpoint_holds_the_whole_model_and_its_optimiser(trained):
    model = trained.model
    loaded = keras.saving.load_model(trained.folder / "checkpoint.keras", custom_objects=OWN_CLASSES)
    assert (type(loaded), loaded.settings) == (type(model), model.settings)
    found, expected = ([*each.weights, *each.optimizer.variables] for each in (loaded, model))
    for loaded_variable, variable in zip(found, expected, strict=True):
        np.testing.assert_array_equal(loaded_variable.numpy(), variable.numpy(), err_msg=variable.path)


def test_padding_unknown_items_and_older_items_change_nothing(trained):
    encoder = trained.model.encoder
    short = encoder(np.array([[-1, -1, 5, 7]]))
    for same in ([[5, 7]], [[5, -1, 7, -1]], [[ITEMS, 5, -1, 10**6, 7, -1]]):
        np.testing.assert_allclose(encoder(np.array(same)), short, atol=1e-5)
    np.testing.assert_allclose(
        encoder(np.array([[60, 61, 1, 3, 5, 7]])), encoder(np.array([[1, 3, 5, 7]])), atol=1e-5
    )


def test_an_empty_history_scores_items_by_their_bias_alone(trained):
    scores = trained.model.scores(np.full((1, LENGTH), -1))
    np.testing.assert_array_equal(scores[0], trained.model.encoder.item_vectors()[:, -1])


def test_serving_agrees_with_a_call_in_any_batch(trained):
    histories = np.array([[-1, -1, -1, 9], [-1, -1, 5, 7], [1, 2, 3, 4]], np.int32)
    expected, live = trained.model(histories).numpy(), LiveEncoder(trained.model.encoder)
    np.testing.assert_allclose(live(histories), expected, atol=1e-4)
    np.testing.assert_allclose(live(histories[:2]), expected[:2], atol=1e-4)


def test_predict_agrees_with_a_call():
    model = DCRec(ITEMS, **SMALL, layers=1, graph_views=False)
    np.testing.assert_allclose(model.predict(HISTORIES[:5], verbose=0), model(HISTORIES[:5]), atol=1e-4)


def test_two_calls_of_fit_with_a_save_between_them_equal_one(tmp_path):
    sequences, options = walks(100, seed=0), {"steps_per_epoch": 3, "verbose": 0}
    whole, halves = (DESMIL(ITEMS, **SMALL | {"graph_start": 2, "weighting": "off"}) for _ in range(2))
    for model in (whole, halves):
        model.compile(optimizer="adam", run_eagerly=True)
    whole.fit(sequences, epochs=2, **options)
    halves.fit(sequences, **options)
    halves = saved_and_loaded(halves, tmp_path / "model.keras")
    halves.fit(sequences, **options)
    np.testing.assert_array_equal(halves.scores(HISTORIES), whole.scores(HISTORIES))


def test_a_single_batch_trains_the_served_encoder_too():
    model = DCRec(ITEMS, **SMALL, layers=1, graph_views=False)
    model.compile(optimizer="adamw", run_eagerly=True)
    before = model(HISTORIES)
    assert model.train_on_batch(next(iter(model.batches(walks(10, seed=0)))))["loss"] > 0
    assert tf.reduce_max(tf.abs(model(HISTORIES) - before)) > 0.1


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ([[0, ITEMS]], "from 0 to 79. Received: 80"),
        ([["a", "b"]], "integer item indices"),
        ([0, 1, 2], "integer item indices"),
        ([[1], [], [2, -1]], "no user has two"),
    ],
)
def test_sequences_that_cannot_be_trained_on_are_refused(sequences, message):
    with pytest.raises(ValueError, match=message):
        DESMIL(ITEMS).fit(sequences)


def test_another_models_setting_is_refused():
    with pytest.raises(ValueError, match="interests"):
        DCRec(ITEMS, interests=2)
