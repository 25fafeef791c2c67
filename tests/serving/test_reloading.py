import hashlib
import shutil
from unittest.mock import patch

from shortlist.serving.http.metrics import Metrics
from shortlist.serving.http.reloading import Watcher, verify_live_release


def test_a_release_that_was_verified_before_the_start_is_not_hashed_again(counting_releases):
    for verified in (None, verify_live_release(counting_releases)):
        watcher = Watcher(counting_releases, None, None, Metrics(), verified)
        with patch.object(hashlib, "file_digest", wraps=hashlib.file_digest) as digest:
            watcher.poll_releases()
        assert (watcher.release.number, digest.called) == (1, verified is None)


def test_a_release_that_changed_after_it_was_verified_is_refused(counting_releases, tmp_path):
    releases = shutil.copytree(counting_releases, tmp_path / "releases")
    watcher = Watcher(releases, None, None, Metrics(), verify_live_release(releases))
    with (releases / "1/neighbour_counts.npy").open("ab") as file:
        file.write(b"\0")
    watcher.poll_releases()
    assert watcher.release is None
    assert "neighbour_counts.npy is missing, or is not the file" in watcher.not_ready
