import gzip
import json

import pytest

from shortlist.jobs import UserError, prepare, train
from shortlist.jobs.workflow.settings import parse_assignments, resolve_config
from tests.helpers import random_events, snapshot, write_csv


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder of bad logs, a good one, a dataset and somebody's files."""
    home = tmp_path_factory.mktemp("home")
    rows = random_events()
    prepare(write_csv(home / "good.csv", rows), home / "job/dataset")
    write_csv(home / "no-item.csv", rows, ["user_id", "thing", "timestamp"])
    write_csv(home / "bad-time.csv", [*rows, ("u", "i", "noon")])
    write_csv(home / "header.csv", [])
    write_csv(home / "blank.csv", [("", "i", 1)])
    write_csv(home / "single.csv", [(user, "i", 1) for user in range(50)])
    write_csv(home / "few.csv", [("u", item, time) for time, item in enumerate("abcde", 1)])
    write_csv(home / "ragged.csv", [*rows, ("u", "i", 1, "extra")])
    write_csv(home / "strangers.csv", [("x", "y")], ["item_id", "title"])
    write_csv(
        home / "date-and-time.csv", [("u", "i", "2024-03-31", "0930")], ["user", "item", "date", "time"]
    )
    train(home / "job/dataset", home / "by-hand/run", model="popular")
    (home / "empty.csv").touch()
    (home / "cut.csv.gz").write_bytes(gzip.compress((home / "good.csv").read_bytes())[:-200])
    (home / "text.parquet").write_text("user,item\n")
    (home / "mine").mkdir()
    (home / "mine/manifest.json").write_text('{"name": "my app"}')
    (home / "mine/config.json").write_text("{}")
    return home


MISTAKES = {
    "run missing.csv --out job": "No file matches missing.csv",
    "run good.csv --where quantity --out job": "no comparison",
    "run good.csv --where timestamp>noon --out job": "with a number",
    "run good.csv --where price>0 --out job": "no column 'price'",
    "run good.csv --where item_id>0 --out job": "which is no number",
    "run good.csv --columns user,item --out job": "do not fit",
    "run good.csv --time-format %d/%m/%Y --out job": "does not fit --time-format",
    "run good.csv --min-item-events 9999 --out job": "No event is left",
    "run good.csv --drop-users missing.txt --out job": "missing.txt cannot be read",
    "run tfds:mnist --out job": "movielens/100k-ratings",
    "run mine/manifest.json --out job": "no user column",
    "run no-item.csv --out job": "--item-col",
    "run good.csv --time-col when --out job": "no column 'when'",
    "run bad-time.csv --out job": "'noon' in data row",
    "run empty.csv --out job": "is empty",
    "run header.csv --out new": "no rows",
    "run blank.csv --out job": "1 with no user",
    "run single.csv --out job": "Too few events",
    "run few.csv --out job": "Too few events",
    "run ragged.csv --out job": "does not have 3 cells",
    "run cut.csv.gz --out job": "cannot be read",
    "run text.parquet --out job": "cannot be read",
    "run date-and-time.csv --out job": "Column 'date'",
    "run --out job": "No log was given",
    "run --items strangers.csv --out new": "but no log",
    "run good.csv --out by-hand": "holds something other",
    "run good.csv --items strangers.csv --out job": "describes none",
    "run good.csv --split sideways --out job": "'leave-one-out'",
    "run good.csv --cutoff 1999-01-01 --out job": "no event to train on",
    "run good.csv --model bert --out job": "'desmil'",
    "run good.csv --set intrests=3 --out job": "intrests: unknown",
    "run good.csv --model desmil --set interests=0 --out job": "interests",
    "run good.csv --set dim=1 --out job": "at least 2",
    "run good.csv --set interests --out job": "KEY=VALUE",
    "run good.csv --config missing.yaml --out job": "missing.yaml cannot be read",
    "run good.csv --out mine": "holds something other",
    "run good.csv --out good.csv": "holds something other",
    "prepare good.csv --out mine": "holds something other",
    "prepare good.csv --out good.csv": "holds something other",
    "prepare good.csv --out new -- --runner=Nonesuch": "Beam refuses",
    "train job/dataset --out mine": "holds something other",
    "train job/dataset --out job/dataset": "holds something other",
    "train mine --out new": "not a finished dataset",
    "evaluate job/dataset": "not a finished run",
    "export JOB/final/run --out mine": "holds something other",
    "evaluate JOB/final/run": "none is left to test",
    "train JOB/dataset --out JOB/run --seed 5": "other data or settings",
    "train job/dataset --out new --warm-start JOB/run --set dim=8": "cannot change dim",
    "run good.csv --model dcrec --set interests=2 --out job": "not a setting of dcrec",
    "run good.csv --model dcrec --set heads=3 --out job": "multiple of heads",
    "run good.csv --model sasrec --set graph_views=true --out job": "use --model dcrec",
    "run good.csv --keep-releases 1 --out job": "at least 2",
    "run good.csv --recall-target 98 --out job": "--recall-target",
    "train job/dataset --out new --warm-start JOB/run --model dcrec": "cannot change family",
    "evaluate JOB/run --negatives 100": "all or pop100",
    "compare JOB/run": "two or more",
    "compare JOB/run by-hand/run": "different data",
    "report JOB/run --out good.csv": "not an .html file",
    "report JOB/final/run": "none is left to test",
    "tune job/dataset --out mine": "holds something other",
    "tune job/dataset --out new --model popular": "a model that learns",
    "tune job/dataset --out new --minutes 0": "above 0",
    "tune JOB/final/dataset --out new": "no validation cases",
    "run few.csv --split ood --out job": "ten or more events",
    "run good.csv --model two-tower --set negatives=9 --out job": "not a setting of two-tower",
    "serve mine": "holds no release",
    "serve JOB/releases --host 0.0.0.0": "SHORTLIST_TOKEN",
    "serve JOB/releases --blocklist missing.txt": "missing.txt cannot be read",
    "serve JOB/releases --blocklist cut.csv.gz": "not a text file",
    "serve JOB/releases --tf-serving grpc://localhost:8500": "REST port",
    "serve JOB/releases --workers 0": "above 0",
    "releases mine": "holds no release",
    "releases JOB/releases --rollback": "No undamaged release comes before",
    "releases JOB/releases --to 7": "no release 7",
    "recommend JOB/releases --events good.csv --out good.csv": "one of the event files",
    "recommend JOB/releases --events good.csv --out out.xlsx": ".csv or .parquet",
    "recommend JOB/releases --events bad-time.csv --out few.csv": "'noon'",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_is_one_line_with_status_2_and_damages_nothing(shortlist, home, job, command, monkeypatch):
    monkeypatch.chdir(home)
    before = snapshot(home)
    status, output, errors = shortlist(*(word.replace("JOB", str(job)) for word in command.split()))
    assert (status, output) == (2, "")
    assert errors.splitlines()[-1].startswith("Error: ")
    assert MISTAKES[command] in errors.splitlines()[-1]
    assert "Traceback" not in errors
    assert snapshot(home) == before


def test_evaluate_prints_one_json_object(shortlist, job):
    status, output, _ = shortlist("evaluate", job / "run", "--json", "--drop-seen", "--no-blend")
    printed = json.loads(output)
    assert status == 0
    assert (
        set(printed["intervals"])
        == set(printed["metrics"])
        > {f"{name}@{k}" for name in ("recall", "hr", "ndcg") for k in (1, 5, 10, 20, 50)}
    )
    assert (printed["protocol"]["keep_seen"], printed["protocol"]["blend"]) == (False, False)
    assert printed["users"] == json.loads((job / "dataset/manifest.json").read_text())["scored_users"]["test"]


def test_the_stages_chain_by_hand_and_titles_stay_text(shortlist, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = write_csv("items.csv", [(f"i{k}", "[bold]Tea\x1b[2J") for k in range(30)], ["id", "name"])
    status, output, _ = shortlist(
        "run", home / "good.csv", "--items", items, "--model", "popular", "--out", "job"
    )
    assert status == 0
    assert "[bold]Tea [2J" in output
    for command in (
        f"prepare {home}/good.csv --out d --split none -- --runner=FnApiRunner",
        "train d --out r --warm-start job/run",
        "export r --out releases",
        f"recommend releases --events {home}/good.csv -n 3 --out out.csv --keep-seen",
    ):
        assert shortlist(*command.split())[0] == 0
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + 3 * 60


def test_later_sources_of_settings_win(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "model: desmil\npreset: paper\ndim: 8\nhistory: 9\nweighting: off\nlearning_rate: 1e-2\n"
    )
    settings = parse_assignments(["history=5", "seed=1", "validate_every=null"])
    config = resolve_config(None, None, tmp_path / "config.yaml", settings, seed=2)
    assert (config.batch_size, config.dim, config.history, config.seed) == (128, 8, 5, 2)
    assert (config.weighting, config.learning_rate, config.validate_every) == ("off", 0.01, None)


def test_a_runs_resolved_config_can_be_given_back(job, tmp_path):
    stored = json.loads((job / "run/config.json").read_text())["config"]
    (tmp_path / "config.json").write_text(json.dumps(stored))
    assert resolve_config(None, None, tmp_path / "config.json", None, None).model_dump() == stored


def test_comirec_cannot_have_weights():
    with pytest.raises(UserError, match="weighting off"):
        resolve_config("comirec", None, None, {"weighting": "batch"}, None)
