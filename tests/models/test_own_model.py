"""A model from outside the package, named as module:Class."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from shortlist import jobs
from shortlist.core.histories import Histories
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.jobs.workflow.training import train_run
from shortlist.models.dataset import open_dataset
from shortlist.models.training.loop import load_encoder
from tests.helpers import assert_same_weights
from tests.models import own_model
from tests.models.test_saved_model import FULL, in_cpp_runtime
from tests.serving.servers import service

SMALL = {"dim": 16, "history": 6, "batch_size": 64, "negatives": 32}


@pytest.fixture
def folder(job, tmp_path, monkeypatch):
    """The current folder, with the page's `gru.py` and a dataset."""
    monkeypatch.chdir(tmp_path)
    Path("gru.py").write_text(own_model.SOURCE)
    Path("dataset").symlink_to(job / "dataset")
    yield tmp_path
    sys.modules.pop("gru", None)


def test_the_pages_model_is_trained_compared_exported_and_served(folder, shortlist):
    train, train_baseline, compare, export, serve = own_model.COMMANDS
    quickly = [f"--set={key}={value}" for key, value in (SMALL | {"max_steps": 300}).items()]
    search_path = list(sys.path)
    assert shortlist(*train, *quickly)[0] == shortlist(*train_baseline)[0] == 0
    assert sys.path == search_path
    run = Run.open("gru-run")
    assert (run.config.settings["units"], run.manifest.format_version) == (32, 2)
    expected = load_encoder(run.folder, len(run.vocabulary), run.config)(
        np.array([run.vocabulary.lookup(FULL)])
    )

    # From here on, importing the module would fail.
    del sys.modules["gru"]
    Path("gru.py").write_text("raise SystemExit('imported')")
    status, output, _ = shortlist(*compare, "--no-blend", "--json")
    assert status == 0
    assert json.loads(output)["runs"][1]["difference"]["intervals"]["recall@50"][0] > 0
    assert jobs.report("gru-run").exists()
    with pytest.raises(jobs.UserError, match="add --model gru:GRU4Rec"):
        jobs.train("dataset", "warm", warm_start="gru-run")

    assert shortlist(*export)[0] == 0
    np.testing.assert_allclose(
        in_cpp_runtime(folder / "releases/1", [FULL])["interests"], expected, atol=1e-4
    )
    assert serve == ["serve", "releases"]
    with service(folder / "releases") as client:
        served = client.ids(history=FULL, n=10)
    history = Histories.from_lists([run.vocabulary.lookup(FULL)])
    assert run.vocabulary.lookup(served) == run.retriever().retrieve(history, 10).item_index[0].tolist()


def test_it_resumes_and_warm_starts_whatever_keras_has_numbered_its_layers(folder):
    options = {"model": "gru:GRU4Rec", "settings": SMALL | {"max_steps": 40, "validate_every": 20}}
    jobs.train("dataset", "whole", **options)

    def kill_at_the_first_check(recall):
        if recall is not None:
            raise KeyboardInterrupt

    config = resolve_config(options["model"], None, None, options["settings"], None)
    with pytest.raises(KeyboardInterrupt):
        train_run(open_dataset("dataset"), Path("resumed"), config, watch=kill_at_the_first_check)
    jobs.train("dataset", "resumed", **options)
    assert_same_weights("whole", "resumed")

    jobs.train("dataset", "warm", model="gru:GRU4Rec", warm_start="whole", settings={"max_steps": 0})
    warm, parent = (jobs.evaluate(run, blend=False, baselines=False) for run in ("warm", "whole"))
    assert warm.metrics == pytest.approx(parent.metrics)
    with pytest.raises(jobs.UserError, match="do not fit the model"):
        jobs.train("dataset", "wider", model="gru:GRU4Rec", warm_start="whole", settings={"units": 8})


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("nowhere.models:GRU", {}, "no module nowhere.models"),
        ("gru.py:GRU4Rec", {}, "without '.py'"),
        ("gru:Missing", {}, "no subclass of .* named Missing"),
        ("gru:GRUEncoder", {}, "no subclass"),
        ("broken:Model", {}, "line 2 of .*broken.py .*No module named 'absent'"),
        ("gru:GRU4Rec", {"units": "many"}, "units"),
        ("gru:GRU4Rec", {"heads": 4}, "heads is not a setting of gru:GRU4Rec"),
        ("gru:GRU4Rec", {"preset": "paper"}, "no preset 'paper'"),
    ],
)
def test_a_mistake_in_naming_it_is_explained(folder, model, settings, message):
    Path("broken.py").write_text("import os\nimport absent\n")
    with pytest.raises(jobs.UserError, match=message):
        jobs.train("dataset", "run", model=model, settings=settings)
