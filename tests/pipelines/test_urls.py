"""URLs, through TensorFlow's own `file://` and a Beam file system for that scheme."""

from apache_beam.io.filesystem import FileMetadata, MatchResult
from apache_beam.io.localfilesystem import LocalFileSystem

from shortlist.jobs import evaluate, prepare, train
from tests.helpers import TINY, random_events, write_csv

LOCAL = LocalFileSystem(None)


def local(url):
    return url.removeprefix("file://")


class FileUrls(LocalFileSystem):
    """Beam finds a file system by looking through the subclasses."""

    @classmethod
    def scheme(cls):
        return "file"

    def mkdirs(self, path):
        LOCAL.mkdirs(local(path))

    def create(self, path, *arguments):
        return LOCAL.create(local(path), *arguments)

    def open(self, path, *arguments):
        return LOCAL.open(local(path), *arguments)

    def exists(self, path):
        return LOCAL.exists(local(path))

    def rename(self, sources, destinations):
        LOCAL.rename(list(map(local, sources)), list(map(local, destinations)))

    def match(self, patterns, limits=None):
        [found] = LOCAL.match(list(map(local, patterns)))
        files = [FileMetadata(f"file://{file.path}", file.size_in_bytes) for file in found.metadata_list]
        return [MatchResult(patterns[0], files)]


def test_a_log_and_a_dataset_may_be_urls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_path = prepare(write_csv(tmp_path / "log.csv", random_events()), tmp_path / "by-path")
    url = f"file://{tmp_path}/by-url"
    assert prepare(f"file://{tmp_path}/*.csv", url).fingerprint == by_path.fingerprint
    assert train(url, tmp_path / "run", settings=TINY | {"max_steps": 3}).dataset == url
    assert evaluate(tmp_path / "run", baselines=False).users == by_path.scored_users["test"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["by-path", "by-url", "log.csv", "run"]
