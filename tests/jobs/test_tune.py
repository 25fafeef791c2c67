import re
from types import SimpleNamespace

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from shortlist import jobs
from shortlist.jobs.workflow.settings import resolve_config
from tests.helpers import random_events, write_csv

FIXED = {"dim": 8, "history": 4, "batch_size": 32, "max_steps": 25}


def stored_trials(folder):
    """The completed trials, as Optuna itself reads them from the journal."""
    storage = JournalStorage(JournalFileBackend(str(folder / "trials.log")))
    study = optuna.load_study(study_name="shortlist", storage=storage)
    return study.get_trials(states=[optuna.trial.TrialState.COMPLETE])


def test_a_study_resumes_reads_no_test_case_and_writes_a_config_that_train_reproduces(tmp_path):
    dataset, options = tmp_path / "dataset", {"model": "two-tower", "settings": FIXED}
    jobs.prepare(write_csv(tmp_path / "log.csv", random_events(users=200, items=300)), dataset)
    for path in dataset.glob("cases-test-*"):
        path.unlink()

    with pytest.raises(jobs.UserError, match="No trial ended"):
        jobs.tune(dataset, tmp_path / "study", minutes=0.002, **options)
    started = jobs.tune(dataset, tmp_path / "study", trials=1, **options)
    tuned = jobs.tune(dataset, tmp_path / "study", trials=3, **options)
    assert (started.trials, tuned.trials) == (1, 3)
    assert tuned.first == started.best == jobs.train(dataset, tmp_path / "default", **options).validation

    trained = jobs.train(dataset, tmp_path / "run", config=tuned.config)
    assert trained.validation == tuned.best
    recorded = stored_trials(tmp_path / "study")
    assert len({tuple(trial.params.items()) for trial in recorded}) == 3
    winner = max(recorded, key=lambda trial: trial.user_attrs["recall@50"] + trial.user_attrs["ndcg@50"])
    assert winner.user_attrs == tuned.best
    assert winner.params.items() <= trained.plan.config.model_dump().items()
    assert FIXED.items() <= trained.plan.config.model_dump().items()
    assert sorted(path.name for path in tuned.config.parent.iterdir()) == [
        "config.yaml",
        "manifest.json",
        "trials.log",
    ]
    with pytest.raises(jobs.UserError, match="other data or settings"):
        jobs.tune(dataset, tmp_path / "study", model="dcrec")


def test_a_study_goes_on_from_a_journal_that_was_cut_short_and_writes_the_best_trial(tmp_path, monkeypatch):
    """Training is scripted so that each trial beats the last, which makes the winner certain."""
    jobs.prepare(write_csv(tmp_path / "log.csv", random_events()), tmp_path / "dataset")
    trained = []

    def train_run(dataset, folder, config, watch):
        folder.mkdir()
        trained.append(config)
        return SimpleNamespace(
            manifest=SimpleNamespace(validation={"recall@50": len(trained), "ndcg@50": len(trained)})
        )

    def tune():
        return jobs.tune(tmp_path / "dataset", tmp_path / "study", trials=2, model="two-tower")

    monkeypatch.setattr("shortlist.jobs.commands.tune.train_run", train_run)
    verbosity, journal = optuna.logging.get_verbosity(), tmp_path / "study/trials.log"
    tune()
    whole = journal.read_bytes()
    line_ends = [match.end() for match in re.finditer(b"\n", whole)]
    damaged = [whole[: end - 9] for end in line_ends]
    for content in [*damaged, whole[:-1], whole[:-9] + whole, whole[:-9] + bytes(100)]:
        journal.write_bytes(content)
        (tmp_path / "study/trials.log.lock").symlink_to(journal)
        tuned = tune()
        assert tuned.trials == len(stored_trials(tmp_path / "study")) == 2
        assert tuned.best["recall@50"] == len(trained)
        assert resolve_config(None, None, tuned.config, None, None) == trained[-1]
    assert optuna.logging.get_verbosity() == verbosity
