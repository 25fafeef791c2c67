import shutil

import faiss
import numpy as np
import pytest

from shortlist import jobs
from shortlist.core.histories import Histories
from shortlist.jobs import UserError, export
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.release import load_release


@pytest.fixture
def releases(job, tmp_path):
    return shutil.copytree(job / "releases", tmp_path / "releases [live]")


@pytest.mark.parametrize("blend", [True, False])
def test_a_release_on_its_own_lists_what_evaluation_lists(job, releases, blend):
    run = Run.open(job / "final/run")
    histories = Histories.from_lists(np.random.default_rng(0).integers(-1, 300, (200, 9)).tolist())
    served = load_release(releases, blend=blend).retriever.retrieve(histories, 50)
    evaluated = run.retriever(blend=blend).retrieve(histories, 50)
    np.testing.assert_array_equal(served.item_index, evaluated.item_index)
    np.testing.assert_allclose(served.score, evaluated.score, atol=1e-5)


def test_a_release_holds_no_user_id_and_no_path(job):
    for path in (job / "releases/1").rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        assert b"shopper-" not in content
        assert str(job).encode() not in content


def test_a_same_shaped_index_from_elsewhere_is_refused(releases):
    index = faiss.read_index(str(releases / "1/index.faiss"))
    other = faiss.IndexFlatIP(index.d)
    other.add(index.reconstruct_n()[::-1])
    faiss.write_index(other, str(releases / "1/index.faiss"))
    with pytest.raises(UserError, match=r"index\.faiss is missing, or is not the file"):
        load_release(releases)


def test_a_half_copied_release_leaves_the_old_one_live(releases):
    files = sorted(path.relative_to(releases / "1") for path in (releases / "1").rglob("*") if path.is_file())
    for name in files:
        assert load_release(releases).number == 1
        (releases / "2" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(releases / "1" / name, releases / "2" / name)
    assert load_release(releases).number == 2


def test_a_failed_export_leaves_nothing_and_the_next_takes_the_next_number(job, releases, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("shortlist.core.storage.sync", full_disk)
        with pytest.raises(OSError, match="No space"):
            export(job / "final/run", releases)
    assert [path.name for path in releases.iterdir()] == ["1"]
    assert export(job / "final/run", releases) == releases / "2"


def test_a_later_format_is_refused_by_name(releases):
    manifest = releases / "1/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(UserError, match="format 99"):
        load_release(releases)


def test_each_rollback_publishes_the_sound_release_before_the_live_ones_original(releases):
    for number in (2, 3, 4):
        shutil.copytree(releases / "1", releases / str(number))
    (releases / "3/index.faiss").write_bytes(b"")
    listed = jobs.releases(releases)
    assert [(release.live, bool(release.damage)) for release in listed[2:]] == [(False, True), (True, False)]

    for number, original in ((5, 2), (6, 1)):
        newest = jobs.releases(releases, rollback=True)[-1]
        assert (newest.number, newest.live, newest.manifest.copy_of) == (number, True, original)
    assert load_release(releases).manifest.checksums == listed[0].manifest.checksums
    for mistake in ({"rollback": True}, {"to": 3}):
        with pytest.raises(UserError):
            jobs.releases(releases, **mistake)
    assert jobs.releases(releases, to=4)[-1].manifest.copy_of == 4
