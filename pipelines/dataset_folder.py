"""A dataset's folder: which of its files are ours, whether they are intact, and replacing them."""

import hashlib
import os
import re
from contextlib import AbstractContextManager

from apache_beam.io.filesystems import FileSystems

from shortlist.core.dataset import DatasetManifest
from shortlist.core.drafts import Draft, drafts_in, replacement_draft
from shortlist.core.errors import UserError
from shortlist.core.publishing import STAGING, occupied

from . import files
from .url_storage import storage_of

_KIND = "dataset"

is_dataset_file = re.compile(
    r"shortlist-train\.tfrecord-\d+-of-\d+|(cases|graph)-[a-z-]+-\d{5,}\.parquet"
    r"|vocabulary\.parquet|dataset_info\.json|features\.json"
    r"|new_items\.parquet|content\.npy|attributes\.arrow|item_file\.json|text_vectors\.arrow"
).fullmatch


def check_output(folder: str) -> None:
    """Refuses a folder that holds anything but a dataset, or what an interrupted `prepare` left."""
    storage = storage_of(folder)
    ours = (
        all(name.startswith(STAGING) for name in storage.names(folder))
        or drafts_in(folder, _KIND, storage)
        or DatasetManifest.marks(folder, _read)
    )
    if os.path.isfile(folder) or not ours:
        raise occupied(folder, "a dataset")


def _read(path: str) -> bytes:
    return files.read_bytes(path) if FileSystems.exists(path) else b""


def dataset_draft(folder: str) -> AbstractContextManager[Draft]:
    """The draft of the next dataset in `folder`. A failure leaves the folder as it was."""
    check_output(folder)
    return replacement_draft(folder, _KIND, storage_of(folder))


def clear(folder: str) -> None:
    """Deletes the dataset in `folder`, and any unfinished one."""
    with dataset_draft(folder) as draft:
        draft.withdraw_old(is_dataset_file)


def fingerprint(folder: str) -> str:
    digest = hashlib.sha256()
    for name in filter(is_dataset_file, storage_of(folder).names(folder)):
        digest.update(name.encode() + files.read_bytes(f"{folder}/{name}"))
    return digest.hexdigest()


def intact(folder: str, recipe: str) -> DatasetManifest | None:
    """The dataset in `folder`, if it has this recipe and its files are as they were written."""
    try:
        manifest = DatasetManifest.load(folder, _read)
    except UserError:
        return None
    return manifest if manifest.recipe == recipe and manifest.fingerprint == fingerprint(folder) else None
