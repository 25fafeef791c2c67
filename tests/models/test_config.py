import json
import tarfile
from pathlib import Path

import pytest

from shortlist.core.dataset import DatasetManifest
from shortlist.core.manifest import digest
from shortlist.jobs.workflow.run_artefact import RunManifest
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models.config import TrainConfig
from shortlist.models.format1 import FIRST_PAPER_PRESETS
from tests.format1.write import RUNS


@pytest.mark.parametrize("name", RUNS)
def test_settings_resolve_to_the_very_record_that_format_1_stored(name):
    with tarfile.open(Path(__file__).parents[1] / "format1/artefacts.tar.xz") as archive:
        run, data = (
            archive.extractfile(f"{path}/manifest.json").read() for path in (f"{name}/run", "dataset")
        )
    stored, options = json.loads(run), RUNS[name]
    changed_since = FIRST_PAPER_PRESETS["desmil"] if name == "desmil-paper" else {}
    settings = changed_since | options.get("settings", {})
    config = resolve_config(options["model"], options.get("preset"), None, settings, None)
    config = config.sized_for(DatasetManifest.model_validate_json(data))
    assert digest(config.as_stored()) == digest(stored["plan"]["config"])
    plan = RunManifest.model_validate_json(run).plan
    assert (plan.config, plan.fingerprint) == (config, stored["fingerprint"])


def test_each_model_has_its_own_defaults_and_only_its_own_settings():
    desmil, dcrec = (TrainConfig(model=name).settings for name in ("desmil", "dcrec"))
    assert (desmil["history"], dcrec["history"]) == (20, 32)
    assert "heads" in dcrec.keys() - desmil.keys()
    assert "interests" in desmil.keys() - dcrec.keys()
