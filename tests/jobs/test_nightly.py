"""`run` into a folder that already has a release."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shortlist import jobs
from shortlist.core.locking import locked
from shortlist.evaluation import gate
from shortlist.jobs.workflow import nightly as job_module
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.pipelines.simulated import Shop
from shortlist.serving.release import load_release
from shortlist.serving.release_store import numbers
from tests.helpers import TINY, snapshot

MODEL = {"model": "comirec", "settings": TINY | {"max_steps": 300}}
COUNTING = {"model": "neighbours"}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Writes the first share of a shop's events, with its items shuffled if asked."""
    folder = tmp_path_factory.mktemp("logs")
    events = pq.read_table(Shop(users=2_000, items=720, events=30_000).write(folder)[0]).sort_by("timestamp")

    def until(share, shuffled=False):
        table, path = events[: round(share * len(events))], folder / f"{share}-{shuffled}.parquet"
        if shuffled:
            items = np.random.default_rng(0).permutation(table["item_id"].to_numpy())
            table = table.set_column(1, "item_id", pa.array(items))
        pq.write_table(table, path)
        return path

    return until


@pytest.fixture(scope="module")
def first_night(logs, tmp_path_factory):
    out = tmp_path_factory.mktemp("night")
    assert jobs.run(logs(0.9), out=out, **MODEL).gate is None
    return out


@pytest.fixture
def counted(logs, tmp_path):
    jobs.run(logs(0.9), out=tmp_path / "job", **COUNTING)
    return tmp_path / "job"


def failed(outcome):
    return {check.name for check in outcome.gate.checks if not check.passed}


def test_a_longer_log_continues_and_is_judged_only_on_new_events(first_night, logs, tmp_path):
    out = shutil.copytree(first_night, tmp_path / "job")
    before = Run.open(out / "final/run").manifest
    outcome = jobs.run(logs(0.96), out=out, **MODEL)
    assert (outcome.status, outcome.release, outcome.warm_start) == ("published", out / "releases/2", True)
    assert outcome.gate.compared
    assert [check.name for check in outcome.gate.checks] == [
        "span",
        "volume",
        "repeats",
        "catalogue",
        "ids",
        "user_ids",
        "new_items",
        "returning_users",
        "concentration",
        "popular",
        "live",
        "vectors",
        "pairs",
        "lists",
    ]

    held_out, refit = Run.open(out / "run"), Run.open(out / "final/run")
    assert held_out.manifest.plan.warm_start_fingerprint == before.fingerprint
    assert held_out.dataset.manifest.held_out_from > before.trained_through
    assert not outcome.evaluation.protocol.may_have_seen_held_out
    assert (held_out.manifest.steps, refit.manifest.events) == (0, 0.96 * 30_000)
    assert not (out / "previous").exists()


def test_a_refusal_keeps_the_live_release_and_the_next_night_continues_from_it(first_night, logs, tmp_path):
    out = shutil.copytree(first_night, tmp_path / "job")
    live = Run.open(out / "final/run").manifest.fingerprint
    outcome = jobs.run(logs(0.901, shuffled=True), out=out, **MODEL)
    assert (outcome.status, outcome.release, numbers(out / "releases")) == (
        "refused",
        out / "releases/1",
        [1],
    )
    assert "pairs" in failed(outcome)
    assert jobs.run(logs(0.9), out=out, **MODEL).status == "unchanged"

    outcome = jobs.run(logs(0.901), out=out, **MODEL)
    assert (outcome.status, outcome.gate.compared, outcome.evaluation) == ("published", False, None)
    assert "lists" in [check.name for check in outcome.gate.checks]
    assert Run.open(out / "final/run").manifest.plan.warm_start_fingerprint == live


def test_a_clearly_worse_model_is_refused_with_its_own_status_unless_forced(counted, logs, shortlist):
    def command(*more):
        status, output, _ = shortlist(
            "run", logs(1.0), "--out", counted, "--model", "popular", "--json", *more
        )
        return status, json.loads(output)

    status, printed = command()
    assert (status, printed["status"], printed["release"]) == (3, "refused", str(counted / "releases/1"))
    assert [check["name"] for check in printed["gate"]["checks"] if not check["passed"]] == ["live"]
    status, printed = command("--force")
    assert (status, printed["status"], printed["warm_start"]) == (0, "published", False)


def test_a_shuffled_log_and_a_cut_one_are_refused(counted, logs):
    assert jobs.run(logs(1.0, shuffled=True), out=counted, **COUNTING).status == "refused"
    assert "catalogue" in failed(jobs.run(logs(0.02), out=counted, **COUNTING))
    assert numbers(counted / "releases") == [1]


def test_only_content_and_options_decide_what_is_done_again(counted, logs, tmp_path):
    before = snapshot(counted)
    moved = shutil.copy(logs(0.9), tmp_path / "log.parquet")
    assert jobs.run(moved, out=counted, **COUNTING).status == "unchanged"
    assert snapshot(counted) == before
    shutil.copy(logs(0.901), moved)
    assert jobs.run(moved, out=counted, **COUNTING).status == "published"
    assert jobs.run(moved, out=counted, min_item_events=2, **COUNTING).status == "published"


def test_a_release_that_was_rolled_back_returns_only_if_trained_afresh(counted, logs):
    jobs.run(logs(0.901), out=counted, **COUNTING)
    jobs.releases(counted / "releases", rollback=True)
    statuses = [
        jobs.run(logs(0.901), out=counted, fresh=fresh, **COUNTING).status for fresh in (False, True, True)
    ]
    assert statuses == ["unchanged", "published", "unchanged"]


def test_a_rollback_during_a_job_is_not_undone(counted, logs, monkeypatch):
    monkeypatch.setattr(gate, "same_pairs", lambda *_: jobs.releases(counted / "releases", to=1) and None)
    with pytest.raises(jobs.UserError, match="during this job"):
        jobs.run(logs(0.901), out=counted, **COUNTING)
    assert load_release(counted / "releases").manifest.copy_of == 1


def test_pruning_spares_the_newest_sound_releases_and_warm_starts_end(counted, logs, monkeypatch):
    monkeypatch.setattr(job_module, "MOST_WARM_STARTS", 1)
    outcomes = [jobs.run(logs(share), out=counted, keep_releases=2, **COUNTING) for share in (0.901, 0.902)]
    assert [outcome.warm_start for outcome in outcomes] == [True, False]
    assert numbers(counted / "releases") == [2, 3]
    (counted / "releases/3/vocabulary.parquet").write_bytes(b"damaged")
    jobs.run(logs(0.903), out=counted, keep_releases=2, **COUNTING)
    assert numbers(counted / "releases") == [2, 3, 4]


def test_a_second_job_on_one_folder_is_refused_at_once(counted, logs):
    before = snapshot(counted)
    for folder, job in {
        counted: lambda: jobs.run(logs(1.0), out=counted, **COUNTING),
        counted / "dataset": lambda: jobs.prepare(logs(1.0), counted / "dataset"),
        counted / "run": lambda: jobs.train(counted / "dataset", counted / "run", **COUNTING),
    }.items():
        with locked(folder), pytest.raises(jobs.UserError, match="Another job"):
            job()
    assert snapshot(counted) == before
    assert load_release(counted / "releases").number == 1


def test_no_refit_removes_the_old_refit_and_nothing_beside_it(counted, logs):
    (counted / "final/notes.txt").write_text("mine")
    assert jobs.run(logs(0.9), out=counted, refit=False, **COUNTING).status == "published"
    assert [path.name for path in (counted / "final").iterdir()] == ["notes.txt"]
