"""Publishing datasets and releases so that a reader never sees a partial one.

The files are written to a hidden folder, the draft, and moved into place when they are complete. A folder
counts as published once it has a manifest.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .manifest import MANIFEST, Manifest
from .publishing import STAGING, staging_name
from .storage import LOCAL, Storage

type IsOwn = Callable[[str], object]
"""Whether a file's name is one that an artefact of some kind has. Other files are the user's, and stay."""


@dataclass(frozen=True)
class Draft:
    """An unfinished artefact, in a hidden folder inside `parent`."""

    storage: Storage
    parent: str
    name: str

    @property
    def root(self) -> str:
        return f"{self.parent}/{self.name}"

    @property
    def folder(self) -> str:
        """Where the artefact's files are to be written."""
        return f"{self.root}/artefact"

    @property
    def work(self) -> str:
        """A place for files that are not to be published."""
        return f"{self.root}/work"

    def publish_new(self, manifest: Manifest, names: Iterable[str]) -> str:
        """Publishes the draft as a new subfolder of `parent`, under the first free name. Returns it."""
        self.storage.write(f"{self.folder}/{MANIFEST}", manifest.to_bytes())
        return next(
            name for name in names if self.storage.create_artefact(self.folder, f"{self.parent}/{name}")
        )

    def publish_over(self, manifest: Manifest, is_own: IsOwn) -> None:
        """Publishes the draft as `parent` itself, replacing any artefact that is there."""
        self.storage.write(f"{self.folder}/{MANIFEST}", manifest.to_bytes())
        self.withdraw_old(is_own)
        self.storage.move_artefact(self.folder, self.parent)

    def withdraw_old(self, is_own: IsOwn) -> None:
        """Deletes the artefact in `parent`. The manifest goes first, so that no reader opens the rest."""
        for name in [MANIFEST, *filter(is_own, self.storage.names(self.parent))]:
            self.storage.remove(f"{self.parent}/{name}")


@contextmanager
def new_draft(parent: str, name: str | None = None, storage: Storage = LOCAL) -> Iterator[Draft]:
    """A draft for `publish_new`. Several jobs may each have one in `parent`."""
    draft = Draft(storage, parent, name or staging_name())
    storage.make_folder(draft.folder)
    try:
        yield draft
    finally:
        storage.remove(draft.root)


@contextmanager
def replacement_draft(folder: str, kind: str, storage: Storage = LOCAL) -> Iterator[Draft]:
    """A draft for `publish_over`. Locks `folder`, and deletes the drafts that killed jobs left there."""
    with storage.locked(folder):
        left = drafts_in(folder, kind, storage)
        draft = Draft(storage, folder, f"{STAGING}{kind}-{uuid.uuid4().hex}")
        storage.make_folder(draft.folder)
        try:
            for name in left:
                storage.remove(f"{folder}/{name}")
            yield draft
        finally:
            names = storage.names(folder)
            is_half_replaced = MANIFEST not in names and any(not name.startswith(STAGING) for name in names)
            # An interrupted replacement leaves files but no manifest. The draft then stays, as the only sign
            # that tells the next job that those files are Shortlist's and may be replaced.
            storage.remove(draft.work if is_half_replaced else draft.root)


def drafts_in(folder: str, kind: str, storage: Storage = LOCAL) -> list[str]:
    """The names of the replacement drafts in `folder`."""
    return [name for name in storage.names(folder) if name.startswith(f"{STAGING}{kind}-")]
