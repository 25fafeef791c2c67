import shutil

import pytest

from shortlist import jobs
from tests.helpers import MARKUP, random_events, write_csv
from tests.serving.servers import service


@pytest.fixture
def releases(job, tmp_path):
    return shutil.copytree(job / "releases", tmp_path / "releases")


@pytest.fixture(scope="session")
def client(job):
    with service(job / "releases", workers=2) as client:
        yield client


@pytest.fixture(scope="session")
def counting_releases(tmp_path_factory):
    """A release with no model and no categories, which starts at once. Its first title is markup."""
    folder = tmp_path_factory.mktemp("counting")
    titles = [(f"i{item}", MARKUP if item == 0 else f"Teapot {item}") for item in range(30)]
    items = write_csv(folder / "items.csv", titles, ["item_id", "title"])
    log = write_csv(folder / "log.csv", random_events())
    return jobs.run(log, out=folder / "job", items=items, model="neighbours", refit=False).release.parent
