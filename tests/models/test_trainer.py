import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shortlist.core.dataset import Shard
from shortlist.jobs import UserError, prepare, train
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models.config import TrainConfig
from shortlist.models.dataset import open_dataset
from shortlist.models.training.loop import fit
from tests.helpers import (
    TINY,
    TINY_DCREC,
    TINY_JOINED,
    assert_same_weights,
    best_weights,
    random_events,
    write_csv,
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainer")
    prepare(write_csv(folder / "log.csv", random_events(users=100)), folder / "dataset", shards=3)
    return open_dataset(folder / "dataset")


def scripted(*recalls):
    """A validation that reports these recalls, and is then killed."""
    remaining = list(recalls)

    def validate(_):
        if not remaining:
            raise KeyboardInterrupt
        return {"recall": remaining.pop(0)}

    return validate


@pytest.mark.parametrize(
    "settings",
    [
        TINY,
        TINY | {"weighting": "coordinates", "item_optimizer": "adam"},
        TINY_JOINED | {"graph_views": True},
    ],
)
def test_killed_and_resumed_equals_uninterrupted(dataset, tmp_path, settings):
    config = TrainConfig(**settings, validate_every=11, patience=2, stop_on="recall")
    recalls = [0.1, 0.3, 0.2, 0.4, 0.39, 0.38, 0.9]
    whole = fit(dataset, config, tmp_path / "whole", scripted(*recalls))
    with pytest.raises(KeyboardInterrupt):
        fit(dataset, config, tmp_path / "resumed", scripted(*recalls[:3]))
    resumed = fit(dataset, config, tmp_path / "resumed", scripted(*recalls[3:]))

    assert (whole.best.step, whole.step) == (resumed.best.step, resumed.step) == (44, 66)
    assert [check.terms for check in whole.checks] == [check.terms for check in resumed.checks]
    assert_same_weights(tmp_path / "whole", tmp_path / "resumed")
    assert best_weights(tmp_path / "whole")["adam/iteration"] == 44


def test_so_does_a_run_that_learns_from_content(job, tmp_path):
    dataset, config = (
        open_dataset(job / "dataset"),
        TrainConfig(**TINY, validate_every=11, max_steps=22, stop_on="recall"),
    )
    assert dataset.content() is not None
    fit(dataset, config, tmp_path / "whole", scripted(0.1, 0.2))
    with pytest.raises(KeyboardInterrupt):
        fit(dataset, config, tmp_path / "resumed", scripted(0.1))
    fit(dataset, config, tmp_path / "resumed", scripted(0.2))
    assert_same_weights(tmp_path / "whole", tmp_path / "resumed")


def test_divergence_is_an_error_and_not_a_model(dataset, tmp_path):
    config = TrainConfig(**TINY | {"temperature": None, "item_learning_rate": 1e30, "max_steps": 5})
    with pytest.raises(UserError, match="diverged"):
        fit(dataset, config, tmp_path, None)


def test_tensorboard_and_the_history_hold_the_same_curves(job):
    checks = json.loads((job / "run/history.json").read_text())["checks"]
    board = EventAccumulator(str(job / "run/tensorboard"), {"tensors": 0}).Reload()
    assert set(board.Tags()["tensors"]) == {"loss", "hsic", "recall", "ndcg"}
    assert [event.step for event in board.Tensors("loss")] == [check["step"] for check in checks]
    assert checks[-1]["terms"]["loss"] < checks[0]["terms"]["loss"]


@pytest.mark.parametrize("settings", [TINY, TINY_DCREC | {"model": "sasrec", "average_steps": 1}])
def test_a_warm_start_keeps_each_surviving_items_vector(dataset, tmp_path, settings):
    train(dataset.path, tmp_path / "old", settings=settings | {"max_steps": 30})
    # Reverses the items' order of popularity, drops some and adds others.
    rows = [(user, f"i{34 - int(item[1:])}", time) for user, item, time in random_events(seed=5)]
    prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "grown", split="none")
    still = {"max_steps": 1, "item_learning_rate": 1e-12, "bias_learning_rate": 0, "learning_rate": 1e-12}
    manifest = train(tmp_path / "grown", tmp_path / "new", warm_start=tmp_path / "old", settings=still)

    old, new = Run.open(tmp_path / "old"), Run.open(tmp_path / "new")
    before, after = (
        dict(zip(run.vocabulary.item_ids.to_pylist(), run.encoder.item_vectors().numpy(), strict=True))
        for run in (old, new)
    )
    assert before.keys() - after.keys()
    assert after.keys() - before.keys()
    for item in before.keys() & after.keys():
        np.testing.assert_allclose(after[item], before[item], atol=1e-6)
    for now, then in zip(new.encoder.shared_weights, old.encoder.shared_weights, strict=True):
        np.testing.assert_allclose(now.numpy(), then.numpy(), atol=1e-6)
    assert (manifest.blend, new.config.dim) == (old.manifest.blend, TINY["dim"])


def test_sampled_training_recovers_the_true_log_odds_of_zipf_items(tmp_path):
    chance = 1 / np.arange(1, 41)
    targets = np.random.default_rng(0).choice(40, 20_000, p=chance / chance.sum())
    rows = [
        (user, item, time)
        for user, target in enumerate(targets)
        for time, item in enumerate(["0", target], 1)
    ]
    prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "dataset", split="none")
    settings = TINY | {
        "lookahead": 1,
        "negative_sampler": "log-uniform",
        "negatives": 200,
        "max_steps": 1_200,
    }
    train(tmp_path / "dataset", tmp_path / "run", model="comirec", settings=settings | {"interests": 1})

    run = Run.open(tmp_path / "run")
    scores = run.encoder.item_vectors().numpy() @ run.encoder(np.array([[-1] * 5 + [0]]))[0, 0].numpy()
    counts = np.bincount(targets)[np.array(run.vocabulary.item_ids.to_pylist(), int)]
    # With no correction the slope is near 0, and with its sign flipped, near -1.
    assert np.polyfit(np.log(counts), scores, 1)[0] == pytest.approx(1, abs=0.15)


def test_sizes_follow_the_log_unless_the_user_or_a_warm_start_decides(dataset):
    def sizes(items, targets, parent=None, **settings):
        data = dataset.manifest.model_copy(
            update={"items": items, "shards": [Shard(users=1, events=targets, targets=targets)]}
        )
        config = resolve_config(None, None, None, settings, None)
        config = (config.sized_like(parent) if parent else config).sized_for(data)
        return config.dim, config.negatives

    assert sizes(12_000, 10**5) == sizes(12_000, 10**5, dim="auto") == (128, 4_096)
    assert sizes(10**6, 10**8) == (64, 1_024)
    assert sizes(1, 10) == (128, 1)
    assert sizes(10**6, 10**8, dim=128, negatives=9) == (128, 9)
    assert sizes(10**6, 10**8, parent=TrainConfig(dim=32, layers=1))[0] == 32


@pytest.mark.parametrize(
    ("events", "chosen", "expected"), [(32, None, True), (33, None, False), (33, True, True)]
)
def test_seen_items_are_no_negatives_where_histories_are_long(dataset, events, chosen, expected):
    data = dataset.manifest.model_copy(
        update={"users": 1, "shards": [Shard(users=1, events=events, targets=events - 1)]}
    )
    config = resolve_config(None, None, None, {"seen_negatives": chosen}, None)
    assert config.sized_for(data).seen_negatives is expected
