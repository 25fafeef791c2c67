"""Settings of the whole process, for TensorFlow, Keras, TFDS and Beam."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def cores() -> int:
    return os.process_cpu_count() or 1


def _not_about_bigquery(record: logging.LogRecord) -> bool:
    """Importing Beam warns, through the root logger, about Google Cloud clients that are not used here."""
    return not str(record.msg).startswith("apitools not found")


def _not_about_workers(record: logging.LogRecord) -> bool:
    """Beam warns that workers in memory are not parallel. They are threads, which NumPy lets run."""
    return not str(record.msg).startswith("If direct_num_workers")


def configure_libraries() -> None:
    """Keep the libraries quiet and off the network, unless the user has said otherwise."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Where it is on, it prints a notice at every start and rounds differently; compiled steps do not use it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("NO_GCE_CHECK", "true")
    logging.root.addFilter(_not_about_bigquery)
    logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(_not_about_workers)


def start_quickly() -> None:
    """Halves the time to load and unload TensorFlow. Only for a process that runs nothing but Shortlist."""
    # Each full collection walks every object of the libraries, and so does the one at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1_000)
    atexit.register(gc.freeze)
    # Keras loads these for sound and pictures, and does without where they cannot be imported.
    for module in ("scipy.signal", "matplotlib.pyplot"):
        sys.modules.setdefault(module, None)  # type: ignore[arg-type]


def settle() -> None:
    """For a process that stays: the objects so far are never walked again, and new ones as often as usual."""
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 10)


@contextmanager
def tensorflow_files() -> Iterator[None]:
    """Raises a failure of TensorFlow's file systems, such as a full disk, as Python's own would be."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(error.message) from None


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


def return_freed_memory() -> None:
    """Hands the heap's holes back to the kernel."""
    if _libc:
        _libc.malloc_trim(0)


def _mallopt(settings: dict[int, int]) -> None:
    if _libc:
        for option, value in settings.items():
            _libc.mallopt(option, value)
