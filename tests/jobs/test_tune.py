import pytest

from shortlist import jobs
from tests.helpers import random_events, write_csv

FIXED = {"dim": 8, "history": 4, "batch_size": 32, "max_steps": 25}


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
    assert trained.validation == tuned.best != tuned.first
    assert FIXED.items() <= trained.plan.config.model_dump().items()
    assert sorted(path.name for path in tuned.config.parent.iterdir()) == [
        "config.yaml",
        "manifest.json",
        "trials.log",
    ]
    with pytest.raises(jobs.UserError, match="other data or settings"):
        jobs.tune(dataset, tmp_path / "study", model="dcrec")
