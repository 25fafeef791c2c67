"""Building a dataset beside the one that it replaces, on any of Beam's file systems."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf
from apache_beam.io.filesystems import FileSystems

from ..core.dataset import DatasetManifest
from ..core.manifest import MANIFEST
from ..core.publishing import STAGING, occupied, staging_name
from . import files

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
    finished = [name for name in names if not name.startswith(STAGING)]
    interrupted = names != finished and all(map(_OWN_FILE.fullmatch, finished))
    if os.path.isfile(folder) or (names and not interrupted and not DatasetManifest.marks(folder, _read)):
        raise occupied(folder, "a dataset")


def _read(path: str) -> bytes:
    return files.read_bytes(path) if FileSystems.exists(path) else b""


@contextmanager
def staging(folder: str) -> Iterator[str]:
    """Yields a scratch folder inside `folder`. A failure leaves `folder` as it was."""
    check_output(folder)
    existed = tf.io.gfile.exists(folder)
    scratch = f"{folder}/{staging_name()}"
    FileSystems.mkdirs(scratch)
    try:
        yield scratch
    finally:
        names = _names(folder)
        # While a half-replaced dataset has no manifest, the scratch folder is what marks it as ours.
        if MANIFEST in names or not any(map(_OWN_FILE.fullmatch, names)):
            tf.io.gfile.rmtree(scratch)
        if not existed and tf.io.gfile.isdir(folder) and not _names(folder):
            tf.io.gfile.rmtree(folder)


def fingerprint(folder: str) -> str:
    digest = hashlib.sha256()
    for name in _names(folder):
        digest.update(name.encode() + files.read_bytes(f"{folder}/{name}"))
    return digest.hexdigest()


def publish(built: str, folder: str, manifest: DatasetManifest) -> None:
    """Moves the files of `built` into `folder`. The old manifest goes first and the new one comes last."""
    names, old = _names(built), _names(folder)
    files.write_bytes(f"{built}/{MANIFEST}", manifest.to_bytes())
    for name in [MANIFEST, *filter(_OWN_FILE.fullmatch, old)]:
        if name in old:
            FileSystems.delete([f"{folder}/{name}"])
    for group in (names, [MANIFEST]):
        FileSystems.rename([f"{built}/{name}" for name in group], [f"{folder}/{name}" for name in group])
    for name in old:
        if name.startswith(STAGING) and not built.startswith(f"{folder}/{name}/"):
            tf.io.gfile.rmtree(f"{folder}/{name}")
