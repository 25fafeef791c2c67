"""Building a dataset beside the one that it replaces, on any of Beam's file systems."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import tensorflow as tf
from apache_beam.io.filesystems import FileSystems

from shortlist.core.dataset import DatasetManifest
from shortlist.core.errors import UserError
from shortlist.core.locking import locked
from shortlist.core.manifest import MANIFEST
from shortlist.core.publishing import STAGING, occupied

from . import files

_SCRATCH = f"{STAGING}dataset-"
_OWN_FILE = re.compile(
    r"shortlist-train\.tfrecord-\d+-of-\d+|(cases|graph)-[a-z-]+-\d{5,}\.parquet"
    r"|vocabulary\.parquet|dataset_info\.json|features\.json"
)


def _names(folder: str) -> list[str]:
    return (
        sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder)) if tf.io.gfile.isdir(folder) else []
    )


def check_output(folder: str) -> None:
    """Refuses a folder that holds anything but a dataset, or what an interrupted `prepare` left."""
    names = _names(folder)
    ours = (
        all(name.startswith(STAGING) for name in names)
        or any(name.startswith(_SCRATCH) for name in names)
        or DatasetManifest.marks(folder, _read)
    )
    if os.path.isfile(folder) or not ours:
        raise occupied(folder, "a dataset")


def _read(path: str) -> bytes:
    return files.read_bytes(path) if FileSystems.exists(path) else b""


@contextmanager
def staging(folder: str) -> Iterator[str]:
    """Yields a scratch folder inside `folder`. A failure leaves `folder` as it was."""
    check_output(folder)
    with nullcontext() if "://" in folder else locked(Path(folder)):
        left, scratch = _names(folder), f"{folder}/{_SCRATCH}{uuid.uuid4().hex}"
        FileSystems.mkdirs(scratch)
        try:
            for name in left:
                if name.startswith(_SCRATCH):
                    tf.io.gfile.rmtree(f"{folder}/{name}")
            yield scratch
        finally:
            names = _names(folder)
            # While a half-replaced dataset has no manifest, the scratch folder is what marks it as ours.
            if MANIFEST in names or all(name.startswith(STAGING) for name in names):
                tf.io.gfile.rmtree(scratch)


def fingerprint(folder: str) -> str:
    digest = hashlib.sha256()
    for name in filter(_OWN_FILE.fullmatch, _names(folder)):
        digest.update(name.encode() + files.read_bytes(f"{folder}/{name}"))
    return digest.hexdigest()


def intact(folder: str, recipe: str) -> DatasetManifest | None:
    """The dataset in `folder`, if it has this recipe and its files are as they were written."""
    try:
        manifest = DatasetManifest.load(folder, _read)
    except UserError:
        return None
    return manifest if manifest.recipe == recipe and manifest.fingerprint == fingerprint(folder) else None


def publish(built: str, folder: str, manifest: DatasetManifest) -> None:
    """Moves the files of `built` into `folder`. The old manifest goes first and the new one comes last."""
    names, old = _names(built), _names(folder)
    files.write_bytes(f"{built}/{MANIFEST}", manifest.to_bytes())
    for name in [MANIFEST, *filter(_OWN_FILE.fullmatch, old)]:
        if name in old:
            tf.io.gfile.remove(f"{folder}/{name}")  # Beam's delete would read the path as a glob.
    for group in (names, [MANIFEST]):
        FileSystems.rename([f"{built}/{name}" for name in group], [f"{folder}/{name}" for name in group])
