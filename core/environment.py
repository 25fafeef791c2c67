"""Process-wide settings: memory allocation, and the configuration of TensorFlow, Keras, TFDS and Beam."""

import ctypes
import errno
import logging
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import UserError

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_claimed = False


def cores() -> int:
    return os.process_cpu_count() or 1


def claim_process() -> None:
    """Declares that this process runs nothing but Shortlist, which may then change process-wide settings."""
    global _claimed
    _claimed = True


def process_is_claimed() -> bool:
    return _claimed


def _not_about_bigquery(record: logging.LogRecord) -> bool:
    """Importing Beam warns, through the root logger, about Google Cloud clients that are not used here."""
    return not str(record.msg).startswith("apitools not found")


def _not_about_workers(record: logging.LogRecord) -> bool:
    """Beam warns that workers in memory are not parallel. They are threads, and NumPy releases the GIL."""
    return not str(record.msg).startswith("If direct_num_workers")


def configure_libraries() -> None:
    """Keeps the libraries quiet and off the network, unless the user has said otherwise."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN prints a notice at every start and rounds differently, and compiled steps do not use it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("NO_GCE_CHECK", "true")
    logging.root.addFilter(_not_about_bigquery)
    logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(_not_about_workers)


@contextmanager
def tensorflow_files() -> Iterator[None]:
    """Raises TensorFlow's failures of files and memory as the exceptions that Python has for them."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.OpError as error:
        # A failure in the sampler's threads arrives as text: its class, message and traceback.
        message = error.message.partition("\nTraceback")[0].strip()
        if isinstance(error, tf.errors.DataLossError) or "DataLossError" in message:
            cause = re.sub(r".*}}|\[Op:.*", "", message.splitlines()[-1]).strip()[:200]
            raise UserError(f"A TFRecord file is damaged ({cause}); prepare the dataset again.") from None
        # TensorFlow has one class for a full disk and for exhausted memory. Only the text differs.
        if re.search(r"\bOOM\b|[Oo]ut of memory|bad_alloc|[Ff]ailed to allocate|MemoryError", message):
            raise MemoryError from None
        number = next((code for code in errno.errorcode if os.strerror(code) in message), None)
        if number is not None:
            raise OSError(number, message) from None
        raise OSError(message) from None


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """In a claimed process, stops glibc from returning a training step's scratch memory to the kernel.

    The next step would fault it in again, at over 100,000 page faults a second. After the block, large arrays
    get memory mappings of their own again, so that freeing them leaves no holes in the heap.
    """
    trim_threshold, top_pad, mmap_threshold, mmap_max = -1, -2, -3, -4
    _mallopt({trim_threshold: 256 << 20, top_pad: 64 << 20, mmap_threshold: 32 << 20, mmap_max: 0})
    try:
        yield
    finally:
        _mallopt({mmap_max: 65_536})


def return_freed_memory() -> None:
    """Hands the heap's free pages back to the kernel. It changes no setting."""
    if _libc:
        _libc.malloc_trim(0)


def _mallopt(settings: dict[int, int]) -> None:
    if _libc and _claimed:
        for option, value in settings.items():
            _libc.mallopt(option, value)
