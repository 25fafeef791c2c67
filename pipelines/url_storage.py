"""Artefacts at URLs, through Beam's and TensorFlow's file systems."""

from typing import override

import tensorflow as tf
from apache_beam.io.filesystems import FileSystems

from shortlist.core.storage import LOCAL, Storage

from . import files


class UrlStorage(Storage):
    @override
    def names(self, folder: str) -> list[str]:
        names = tf.io.gfile.listdir(folder) if tf.io.gfile.isdir(folder) else []
        return sorted(name.rstrip("/") for name in names)

    @override
    def make_folder(self, folder: str) -> None:
        FileSystems.mkdirs(folder)

    @override
    def write(self, path: str, content: bytes) -> None:
        files.write_bytes(path, content)

    @override
    def remove(self, path: str) -> None:
        # Beam's own delete would read the path as a glob.
        if tf.io.gfile.isdir(path):
            tf.io.gfile.rmtree(path)
        elif tf.io.gfile.exists(path):
            tf.io.gfile.remove(path)

    @override
    def move(self, source: str, destination: str, names: list[str]) -> None:
        FileSystems.rename(*([f"{folder}/{name}" for name in names] for folder in (source, destination)))


def storage_of(path: str) -> Storage:
    return UrlStorage() if "://" in path else LOCAL
