"""Settings of the whole process, for TensorFlow, Keras, TFDS and Beam."""

import ctypes
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager


def _not_about_bigquery(record: logging.LogRecord) -> bool:
    """Importing Beam warns, through the root logger, about Google Cloud clients that are not used here."""
    return not str(record.msg).startswith("apitools not found")


def configure_libraries() -> None:
    """Keep the libraries quiet and off the network, unless the user has said otherwise."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("NO_GCE_CHECK", "true")
    logging.root.addFilter(_not_about_bigquery)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stops glibc from returning a step's scratch memory to the kernel, only to fault it in again.

    That can cost over 100,000 page faults a second. Outside the block, large arrays get mappings of their own
    again, which leave no holes in the heap.
    """
    trim_threshold, top_pad, mmap_threshold, mmap_max = -1, -2, -3, -4
    _mallopt({trim_threshold: 256 << 20, top_pad: 64 << 20, mmap_threshold: 32 << 20, mmap_max: 0})
    try:
        yield
    finally:
        _mallopt({mmap_max: 65_536})


def _mallopt(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in settings.items():
            ctypes.CDLL(None).mallopt(option, value)
