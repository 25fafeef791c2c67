"""A job that dies, or cannot write, leaves no half artefact, and the same job then ends as if it had not.

`python -m benchmarks.interruptions` does the same at many more moments, and on a disk that is really full.
"""

import os
import resource
import signal
import subprocess
import time
from glob import glob

import pytest

from shortlist import jobs
from tests.helpers import SHORTLIST, TINY, assert_whole, random_events, release_content, write_csv

SETTINGS = TINY | {"max_steps": 60, "validate_every": 10}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("log") / "log.csv", random_events(users=200, items=80))


@pytest.fixture(scope="module")
def uninterrupted(log, tmp_path_factory):
    return release_content(
        jobs.run(log, out=tmp_path_factory.mktemp("whole"), model="comirec", settings=SETTINGS).release
    )


def test_killed_in_each_stage_the_same_seed_still_gives_the_same_release(log, uninterrupted, tmp_path):
    command = [
        SHORTLIST,
        "run",
        log,
        "--out",
        tmp_path,
        "--model=comirec",
        *(f"--set={key}={value}" for key, value in SETTINGS.items()),
    ]
    for sign in (
        ".staging-log/*",
        "run/checkpoints/last.npz",
        "releases/.staging-*/artefact/variables",
    ):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not glob(f"{tmp_path}/{sign}"):
                time.sleep(0.002)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert_whole(tmp_path)
    outcome = jobs.run(log, out=tmp_path, model="comirec", settings=SETTINGS)
    assert (outcome.release.name, release_content(outcome.release)) == ("1", uninterrupted)
    assert not list(tmp_path.rglob(".staging-*"))


def test_a_write_that_fails_is_an_error_and_publishes_nothing(job, log, tmp_path):
    def limited(size, stage):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises((OSError, jobs.UserError), match="too large"):
                stage()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not list(tmp_path.rglob("manifest.json"))

    limited(2_000, lambda: jobs.prepare(log, tmp_path / "dataset"))
    limited(20_000, lambda: jobs.train(job / "dataset", tmp_path / "run", settings=TINY | {"max_steps": 0}))
    # One byte short of the largest file, so that only its last flush fails.
    largest = max(path.stat().st_size for path in (job / "releases/1").rglob("*"))
    limited(largest - 1, lambda: jobs.export(job / "final/run", tmp_path / "releases"))
    assert os.listdir(tmp_path / "releases") == []
