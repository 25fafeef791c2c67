import csv
import json
import shutil

import pyarrow.parquet as pq
import pytest

from shortlist import jobs
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.answers import Request, answer
from shortlist.serving.release import load_release
from tests.helpers import DAY, TINY, random_events, write_csv

QUICK = TINY | {"max_steps": 20}


def listed(releases, history, **request):
    return [item.id for item in answer(load_release(releases), Request(history=history, **request)).items]


@pytest.mark.parametrize("name", ["job", "dcrec_job"])
def test_the_model_alone_beats_popularity_by_far(name, request):
    evaluation = jobs.evaluate(request.getfixturevalue(name) / "run", blend=False)
    assert evaluation.metrics["recall@20"] > 1.4 * evaluation.baselines["popular"]["recall@20"]


def test_an_item_first_seen_after_the_cutoff_can_be_retrieved(job, shop):
    before = set(Run.open(job / "run").vocabulary.item_ids.to_pylist())
    events = pq.read_table(shop[0]).sort_by("timestamp").to_pylist()
    late = [event for event in events if event["item_id"] not in before]
    assert late
    release, hits = load_release(job / "releases"), 0
    for event in late:
        own = [other for other in events if other["user_id"] == event["user_id"]]
        request = Request(history=[other["item_id"] for other in own[: own.index(event)]])
        hits += event["item_id"] in [item.id for item in answer(release, request).items]
    assert hits > len(late) / 3


def test_the_refit_keeps_the_settings_and_blend_and_says_whose_metrics_it_carries(job):
    held_out, refit = Run.open(job / "run"), Run.open(job / "final/run")
    manifest = load_release(job / "releases").manifest
    assert refit.dataset.manifest.training_events == held_out.dataset.manifest.kept
    assert refit.config == held_out.config.model_copy(update={"max_steps": refit.manifest.steps})
    assert manifest.blend.new_items < held_out.manifest.blend.new_items
    assert (manifest.blend, manifest.held_out, manifest.steps) == (
        held_out.manifest.blend.replace(new_items=manifest.blend.new_items),
        False,
        refit.manifest.steps,
    )
    assert "held-out fit" in manifest.measured.of
    assert manifest.measured.metrics == jobs.evaluate(job / "run", baselines=False).metrics


def test_export_refuses_a_run_that_held_events_out(job, tmp_path):
    with pytest.raises(jobs.UserError, match="--allow-held-out"):
        jobs.export(job / "run", tmp_path)
    assert jobs.export(job / "run", tmp_path, allow_held_out=True) == tmp_path / "1"
    assert load_release(tmp_path).manifest.held_out


def test_a_warm_start_that_saw_the_held_out_events_is_flagged(job, tmp_path):
    jobs.train(job / "dataset", tmp_path, warm_start=job / "final/run", settings={"max_steps": 2})
    assert jobs.evaluate(tmp_path, baselines=False).protocol.may_have_seen_held_out
    assert not Run.open(job / "run").manifest.may_have_seen_held_out


def test_a_run_finds_its_moved_dataset_and_refuses_a_changed_one(job, shop, tmp_path):
    jobs.prepare(shop[0], tmp_path / "here/dataset", items=shop[1])
    jobs.train(tmp_path / "here/dataset", tmp_path / "here/run", model="popular")
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    assert (
        jobs.evaluate(moved / "run").metrics.items()
        <= jobs.evaluate(job / "run").baselines["popular"].items()
    )
    jobs.prepare(shop[0], moved / "dataset", split="users")
    with pytest.raises(jobs.UserError, match="no longer at"):
        jobs.evaluate(moved / "run")


def test_ids_stay_distinct_text_from_log_to_response(tmp_path):
    odd = [
        "007",
        "7",
        "7.0",
        "NA",
        "0",
        "Größe",
        str(2**53 + 1),
        str(2**53),
        "null",
        'a,"b"',
        "-5",
        "=1+1",
        "@x",
    ]
    rows = [
        (user, odd[(row + time) % len(odd)], time + 1) for row, user in enumerate(odd) for time in range(6)
    ]
    log = write_csv(tmp_path / "log.csv", rows)
    jobs.run(log, out=tmp_path / "job", settings=QUICK, null_values="")
    assert sorted(listed(tmp_path / "job/releases", ["7"], keep_seen=True)) == sorted(odd)
    assert sorted(listed(tmp_path / "job/releases", ["007", "Größe"], keep_seen=False)) == sorted(
        set(odd) - {"007", "Größe"}
    )

    for name in ("out.csv", "out.parquet"):
        assert jobs.recommend(
            tmp_path / "job/releases", log, tmp_path / name, keep_seen=True, null_values=""
        ) == len(odd)
    with open(tmp_path / "out.csv", encoding="utf-8", newline="") as file:
        written = list(csv.DictReader(file))
    assert list(written[0]) == ["user_id", "rank", "item_id", "score", "source", "release"]
    assert [int(row["rank"]) for row in written[: len(odd)]] == list(range(1, len(odd) + 1))
    for column in ("user_id", "item_id"):
        assert {row[column] for row in written} == {*odd[:-2], "'=1+1", "'@x"}
        assert set(pq.read_table(tmp_path / "out.parquet")[column].to_pylist()) == set(odd)


def test_a_catalogue_of_one_item_trains_and_exports(tmp_path):
    log = write_csv(
        tmp_path / "log.csv", [(user, "only", time + 1) for user in range(9) for time in range(5)]
    )
    outcome = jobs.run(log, out=tmp_path / "job", settings=QUICK, refit=False)
    assert outcome.evaluation.metrics["hr@1"] == pytest.approx(1)
    assert listed(tmp_path / "job/releases", ["only"]) == ["only"]
    assert not (tmp_path / "job/final").exists()


def test_running_again_with_a_longer_log_publishes_the_next_release(tmp_path):
    rows = random_events()
    for events in (rows, [*rows, ("u1", "arrival", 1_700_000_000 + 25 * DAY)]):
        outcome = jobs.run(write_csv(tmp_path / "log.csv", events), out=tmp_path / "job", model="neighbours")
    assert outcome.release == tmp_path / "job/releases/2"
    assert "arrival" in listed(tmp_path / "job/releases", ["i1"])
    assert json.loads((tmp_path / "job/releases/1/manifest.json").read_text())["items"] == 30
