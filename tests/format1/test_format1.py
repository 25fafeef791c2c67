"""What the first release stored still opens whole. README.md in this folder describes the fixtures."""

import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shortlist import jobs
from shortlist.jobs.workflow.nightly import Job
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.answers import Request, answer, similar
from shortlist.serving.release import load_release
from tests.format1.write import RELEASED, RUNS, TRANSFORMER
from tests.helpers import snapshot

LEARNED = [name for name in RUNS if name != "neighbours"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The working folder, with a fresh copy of the fixtures."""
    with tarfile.open(Path(__file__).with_name("artefacts.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_same_answer(found, expected):
    """`explain` may come to name more terms, but they add up to the same score."""
    found = asdict(found)
    assert len(found["items"]) == len(expected["items"]) > 0
    for item, stored_item in zip(found["items"], expected["items"], strict=True):
        for field in ("id", "source", "interest", "title", "category"):
            assert item[field] == stored_item[field]
        assert item["score"] == pytest.approx(stored_item["score"], abs=1e-3)
        assert item["terms"].keys() >= stored_item["terms"].keys()
        assert sum(item["terms"].values()) == pytest.approx(stored_item["score"], abs=1e-3)
    assert (found["unknown"], found["fallback"]) == (expected["unknown"], expected["fallback"])


def assert_gives_stored_lists(releases, name):
    release, lists = load_release(releases), json.loads(Path(name, "lists.json").read_text())
    for case in lists["recommend"]:
        assert_same_answer(answer(release, Request(**case["request"])), case["answer"])
    for item_id, expected in lists["similar"].items():
        assert_same_answer(similar(release, item_id, 10, explain=True), with_terms(expected, release))


def with_terms(reply, release):
    """A stored reply of `similar`, which has no labels or terms, as `explain` would give it."""
    labels = {row["item_id"]: row for row in release.vocabulary.table.to_pylist()}
    return reply | {"items": [labels[item["id"]] | item | {"terms": {}} for item in reply["items"]]}


def item_vectors(release):
    return np.load(Path(release, "item_vectors.npy"))


@pytest.mark.parametrize("name", [*RELEASED, "ivf", "night"])
def test_a_stored_release_gives_its_stored_lists(stored, name):
    [releases] = Path(name).rglob("releases")
    assert_gives_stored_lists(releases, name)
    assert [(listed.live, listed.damage) for listed in jobs.releases(releases)] == [(True, None)]


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_evaluates_to_its_stored_metrics(stored, name):
    expected = json.loads(Path(name, "metrics.json").read_text())
    metrics = jobs.evaluate(f"{name}/run", baselines=False).metrics
    assert {metric: metrics[metric] for metric in expected} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", RELEASED)
def test_a_stored_run_exports_the_release_that_it_gave_then(stored, name):
    jobs.export(f"{name}/run", "again", allow_held_out=True)
    assert_gives_stored_lists("again", name)


@pytest.mark.parametrize("name", LEARNED)
def test_a_warm_start_takes_over_all_of_a_stored_runs_encoder(stored, name):
    """With no step taken, the model alone ranks as the stored one does."""
    jobs.train("dataset", "warm", warm_start=f"{name}/run", settings={"max_steps": 0})
    warm, parent = (jobs.evaluate(run, blend=False, baselines=False) for run in ("warm", f"{name}/run"))
    assert warm.metrics == pytest.approx(parent.metrics, abs=1e-6)


def test_a_stored_transformer_warm_starts_its_half_of_the_joined_model(stored):
    settings = TRANSFORMER | {"max_steps": 0, "desmil_weight": 0}
    jobs.train("dataset", "warm", model="joined", warm_start="sasrec/run", settings=settings)
    warm, parent = (jobs.evaluate(run, blend=False, baselines=False) for run in ("warm", "sasrec/run"))
    assert warm.metrics == pytest.approx(parent.metrics, abs=1e-6)
    with pytest.raises(jobs.UserError, match="cannot change graph_views"):
        jobs.train("dataset", "other", model="joined", warm_start="dcrec/run", settings=settings)


def test_a_stored_run_warm_starts_on_a_longer_log(stored):
    jobs.prepare(["night-1.csv", "night-2.csv"], "longer", split="none")
    assert jobs.train("longer", "refit", warm_start="dcrec/run").steps > 0
    assert len(item_vectors(jobs.export("refit", "refit-releases"))) >= len(item_vectors("dcrec/releases/1"))


@pytest.mark.parametrize("name", ["dcrec", "desmil-paper"])
def test_a_stored_run_that_was_killed_before_its_manifest_is_finished_by_the_same_command(stored, name):
    expected = json.loads(Path(name, "metrics.json").read_text())
    Path(name, "run/manifest.json").unlink()
    checkpoints = snapshot(f"{name}/run/checkpoints")
    assert jobs.train("dataset", f"{name}/run", **RUNS[name]).steps > 0
    assert snapshot(f"{name}/run/checkpoints") == checkpoints
    found = jobs.evaluate(f"{name}/run", baselines=False).metrics["recall@50"]
    assert found == pytest.approx(expected["recall@50"], abs=0.03)


def test_a_stored_job_folder_knows_its_log_and_takes_its_next_night(stored):
    options = {"out": "night/job", "items": "items.csv", "model": "sasrec", "settings": TRANSFORMER}
    assert jobs.run("night-1.csv", **options).status == "unchanged"

    outcome = jobs.run(["night-1.csv", "night-2.csv"], **options)
    assert (outcome.status, outcome.warm_start, outcome.release.name) == ("published", True, "2")
    jobs.releases("night/job/releases", rollback=True)
    assert_gives_stored_lists("night/job/releases", "night")


@pytest.mark.parametrize("can_validate", [False, True])
def test_the_command_that_made_a_stored_job_folder_moves_it_to_the_joined_model(
    stored, monkeypatch, can_validate
):
    """The Transformer continues only on a night whose new events can weigh it against the new part."""
    if can_validate:
        monkeypatch.setattr(Job._unseen_events, "__defaults__", (10, False))
    logs = ["night-1.csv", "night-2.csv"]
    outcome = jobs.run(logs, out="night/job", items="items.csv", settings=TRANSFORMER)
    assert (outcome.status, outcome.warm_start, outcome.release.name) == ("published", can_validate, "2")
    assert Run.open("night/job/run").manifest.steps > 0
    release = load_release("night/job/releases")
    assert release.manifest.model == "joined"
    assert len(answer(release, Request(history=["sku-3"], explain=True)).interests) == 4


def test_the_fixtures_name_no_folder_but_their_own(stored):
    for path in stored.rglob("manifest.json"):
        manifest = json.loads(path.read_text())
        assert manifest["format_version"] == 1
        for named in [*manifest.get("sources", []), manifest.get("dataset", "/format1/")]:
            assert named.startswith("/format1/")


def test_a_stored_release_takes_an_update_and_rules_on_its_categories(stored):
    releases, items = "sasrec/releases", pd.read_csv("items.csv")
    request = Request(history=["sku-3"], filter={"category": items.category[3]})
    listed = [item.id for item in answer(load_release(releases), request).items]
    assert set(listed) <= set(items.item_id[items.category == items.category[3]])

    jobs.update(releases, items=pd.concat([items, items[3:4].assign(item_id="twin")]))
    release = load_release(releases)
    assert "twin" in [item.id for item in similar(release, "sku-3", 3).items]
    by_twin, by_itself = (
        answer(release, Request(history=[item], n=5, exclude=["twin", "sku-3"])) for item in ("twin", "sku-3")
    )
    assert [item.id for item in by_twin.items] == [item.id for item in by_itself.items]
