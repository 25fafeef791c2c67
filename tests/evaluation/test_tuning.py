from types import SimpleNamespace

import numpy as np
import pytest

from shortlist.core.dataset import Dataset
from shortlist.evaluation.blend_search import Tuner, interpolate
from shortlist.evaluation.metrics import measure
from shortlist.jobs import evaluate, prepare, train
from shortlist.jobs.workflow.run_artefact import Run, catalogue_of
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.retriever import Model, Retriever
from tests.helpers import DAY, write_csv


def baseline(tmp_path, rows, model, **options):
    prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "dataset", **options)
    blend = train(tmp_path / "dataset", tmp_path / "run", model=model).blend
    return blend, evaluate(tmp_path / "run", baselines=False).metrics


@pytest.mark.parametrize("repeats", [True, False])
def test_validation_decides_whether_seen_items_are_kept(tmp_path, repeats):
    rng, rows = np.random.default_rng(0), []
    for user in range(200):
        own = rng.choice(400, 8, replace=False)
        rows += [(user, own[time % 3 if repeats else time], time + 1) for time in range(8)]
    blend, metrics = baseline(tmp_path, rows, "repeat")
    assert blend.keep_seen == repeats
    assert (metrics["recall@5"] == pytest.approx(1)) == repeats


def test_popularity_follows_the_fashion_where_validation_shows_one(tmp_path):
    rng = np.random.default_rng(0)
    days = np.sort(rng.random(8_000)) * 100
    rows = [
        (
            rng.integers(1_500),
            f"{'new' if day > 80 else 'old'}-{rng.integers(50)}",
            1_700_000_000 + int(day * DAY),
        )
        for day in days
    ]
    blend, metrics = baseline(tmp_path, rows, "popular", split="temporal")
    assert blend.half_life <= 14
    assert metrics["recall@50"] > 0.9


def test_neighbours_learn_what_follows_what(tmp_path):
    rows = [(user, (user * 7 + time) % 300, time + 1) for user in range(400) for time in range(7)]
    assert baseline(tmp_path, rows, "neighbours")[1]["hr@1"] == pytest.approx(1)


def counting_blend(tmp_path, rows, keep_seen=None):
    prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "dataset")
    dataset = Dataset(str(tmp_path / "dataset"))
    tuner = Tuner(catalogue_of(dataset), dataset, keep_seen)
    return tuner.blend(), lambda blend: measure(Retriever(tuner.catalogue, blend), dataset.cases("test"))[
        "hr@1"
    ]


def test_successors_tell_the_next_item_from_those_that_are_only_near(tmp_path):
    """Each item has its own successor, but more often has a hub a little later."""
    rng, rows = np.random.default_rng(0), []
    for user, (first, last) in enumerate(rng.integers(0, 30, size=(600, 2))):
        items = [first, first + 1, *[f"hub-{first % 10}"] * 8, last, last + 1, last + 2]
        rows += [(user, item, time + 1) for time, item in enumerate(items)]
    blend, hits = counting_blend(tmp_path, rows)
    assert blend.successors > 0
    assert hits(blend) > hits(blend.replace(successors=0.0)) + 0.3


@pytest.mark.parametrize("returns", [0, 0.02])
def test_seen_items_are_demoted_where_users_seldom_return_but_not_where_none_does(tmp_path, returns):
    rng, rows = np.random.default_rng(0), []
    for user in range(600):
        items = user % 10 * 12 + rng.permutation(12)[:8]
        items[-2] = items[0] if rng.random() < returns else items[-2]
        rows += [(user, item, time + 1) for time, item in enumerate(items)]
    blend, _ = counting_blend(tmp_path, rows, keep_seen=True)
    assert (blend.repeats < 0) == (returns > 0)


def test_the_chosen_blend_beats_the_model_alone_and_each_baseline_on_validation_data(job):
    run = Run.open(job / "run")
    tuner = Tuner(run.catalogue, run.dataset)
    assert measure(run.retriever(), tuner.full_cases) == pytest.approx(run.manifest.validation)
    assert (
        run.manifest.validation["ndcg@50"] > measure(run.retriever(blend=False), tuner.full_cases)["ndcg@50"]
    )
    for name in ("neighbours", "popular", "repeat"):
        assert (
            run.manifest.validation["recall@50"]
            > measure(Retriever(run.catalogue, tuner.baseline(name)), tuner.full_cases)["recall@50"]
        )


@pytest.mark.parametrize("informed", [0, 1])
def test_the_mixture_favours_the_model_that_knows_the_next_item(tmp_path, informed):
    """Nothing in the log tells which item is next. One model has been told, and the other guesses."""
    rng = np.random.default_rng(0)
    rows = [
        (user, item, time + 1) for user in range(300) for time, item in enumerate(rng.permutation(200)[:6])
    ]
    prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "dataset")
    dataset = Dataset(str(tmp_path / "dataset"))
    tuner = Tuner(catalogue_of(dataset), dataset)
    cases, items = tuner.cases, len(tuner.catalogue)
    scores = rng.normal(size=(2, len(cases), items)).astype("f4")
    scores[informed, np.arange(len(cases)), cases.targets.values] += 2.5
    row_of = {tuple(history): row for row, history in enumerate(cases.histories.known().tolist())}

    def make_retriever(blend, share):
        mixed = (1 - share) * scores[0] + share * scores[1]
        encoder = SimpleNamespace(encode=lambda some: mixed[[row_of[tuple(h)] for h in some.tolist()], None])
        return Retriever(tuner.catalogue, blend, Model(encoder, np.eye(items, dtype="f4")))

    assert tuner.blend_and_mixture(make_retriever, 0.5)[1] == pytest.approx(informed, abs=0.21)


def test_a_blend_moves_part_of_the_way_but_never_between_keeping_and_dropping_seen_items():
    old, new = Blend(neighbours=1, popularity=4, half_life=1), Blend(neighbours=3, decay=0.4, half_life=90)
    assert interpolate(old, new, 0.25).model_dump() == pytest.approx(
        Blend(neighbours=1.5, popularity=3, decay=0.7, half_life=3).model_dump()
    )
    assert interpolate(old, new.replace(keep_seen=True), 0.25) == old
