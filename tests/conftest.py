import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

from shortlist import jobs
from shortlist.jobs.cli.app import main
from shortlist.pipelines.simulated import Shop
from tests.helpers import TINY, TINY_DCREC

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The events and the item file of a small simulated shop."""
    return Shop(users=1_200, items=360, events=16_000).write(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def job(shop, tmp_path_factory):
    """The folder of a whole `run` on that shop. Tests must not change it."""
    out = tmp_path_factory.mktemp("job")
    jobs.run(shop[0], out=out, items=shop[1], settings=TINY | {"max_steps": 900})
    return out


@pytest.fixture(scope="session")
def dcrec_job(shop, tmp_path_factory):
    """The same for `run --model dcrec --no-refit`."""
    out, settings = tmp_path_factory.mktemp("dcrec-job"), TINY_DCREC | {"max_steps": 600}
    jobs.run(shop[0], out=out, items=shop[1], model="dcrec", settings=settings, refit=False)
    return out


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SHORTLIST_DATA"):
        pytest.skip("SHORTLIST_DATA names no folder of real logs")
    return Path(os.environ["SHORTLIST_DATA"])


@pytest.fixture
def shortlist(capfd):
    """Runs a command line, and returns its exit status, output and errors."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capfd.readouterr()

    yield call
    logging.getLogger("shortlist").handlers.clear()
