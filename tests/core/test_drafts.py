"""Publishing gives the same on a disk and on a store that can neither rename a folder nor lock."""

import itertools
import os
from pathlib import Path

import pytest

from shortlist.core.drafts import drafts_in, new_draft, replacement_draft
from shortlist.core.manifest import MANIFEST, Manifest
from shortlist.core.storage import LOCAL, LocalStorage, Storage


class Notes(Manifest):
    kind: str = "notes"


class CopyingStore(LocalStorage):
    """Copies file by file, and fails after `copies` of them."""

    create_artefact, locked = Storage.create_artefact, Storage.locked

    def __init__(self, copies=100):
        self.copies = copies

    def move(self, source, destination, names):
        for name in names:
            if not self.copies:
                raise ConnectionError
            self.copies -= 1
            Path(source, name).copy_into(destination)
            Path(source, name).unlink()


def fill(draft, *names):
    for name in names:
        Path(draft.folder, name).write_text(name)
    Path(draft.work).mkdir()
    Path(draft.work, "histories").touch()


def replace(folder, storage, *names):
    with replacement_draft(str(folder), "notes", storage) as draft:
        fill(draft, *names)
        draft.publish_over(Notes(), lambda name: name.endswith(".note"))


@pytest.mark.parametrize("storage", [LOCAL, CopyingStore()])
def test_a_new_artefact_takes_the_first_free_name(tmp_path, storage):
    for expected in "12":
        with new_draft(str(tmp_path), storage=storage) as draft:
            fill(draft, f"{expected}.note")
            assert draft.publish_new(Notes(), map(str, itertools.count(1))) == expected
    assert {name: storage.names(f"{tmp_path}/{name}") for name in os.listdir(tmp_path)} == {
        "1": ["1.note", MANIFEST],
        "2": ["2.note", MANIFEST],
    }


@pytest.mark.parametrize("storage", [LOCAL, CopyingStore()])
def test_a_replacement_removes_the_old_files_and_leaves_the_users(tmp_path, storage):
    replace(tmp_path, storage, "a.note", "b.note")
    (tmp_path / "mine.txt").touch()
    replace(tmp_path, storage, "z.note")
    assert sorted(os.listdir(tmp_path)) == [MANIFEST, "mine.txt", "z.note"]


@pytest.mark.parametrize("copies", [1, 2])
def test_a_replacement_that_fails_midway_shows_no_artefact_and_can_be_repeated(tmp_path, copies):
    replace(tmp_path, LOCAL, "old.note")
    with pytest.raises(ConnectionError):
        replace(tmp_path, CopyingStore(copies), "a.note", "z.note")
    assert not Notes.marks(tmp_path)
    assert drafts_in(str(tmp_path), "notes")
    assert not list(tmp_path.rglob("histories"))
    replace(tmp_path, LOCAL, "b.note")
    assert sorted(os.listdir(tmp_path)) == ["b.note", MANIFEST]
