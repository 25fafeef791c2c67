"""Settings of the whole process, for TensorFlow, Keras, TFDS and Beam."""

import ctypes
import logging
import os
import platform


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


def keep_freed_memory() -> None:
    """Stops glibc from returning a step's scratch memory to the kernel, only to fault it in again.

    In some states of the heap, that costs over 100,000 page faults a second.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)
