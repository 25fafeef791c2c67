"""Process-wide settings that make the command faster. A library call never applies them to its caller."""

import atexit
import gc
import os
import sys
from importlib import import_module

from shortlist.core.environment import claim_process


def tune_for_start_up() -> None:
    """Halves the time that TensorFlow takes to load and unload."""
    claim_process()
    # A full garbage collection walks every object that the libraries have made, and so does the one at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1_000)
    atexit.register(gc.freeze)
    # Keras loads these for sound and pictures, and does without them if they cannot be imported.
    for module in ("scipy.signal", "matplotlib.pyplot"):
        sys.modules.setdefault(module, None)  # type: ignore[arg-type]


def tune_for_serving(loads_tensorflow: bool) -> None:
    """Shortens the pauses that a worker's requests can meet."""
    # The workers share out the cores. One batch of the encoder is too small to gain from more threads.
    for pool in ("INTRA", "INTER"):
        os.environ.setdefault(f"TF_NUM_{pool}OP_THREADS", "1")
    if loads_tensorflow:
        import_module("shortlist.serving.encoders.in_process")
    # Exempt the libraries' objects from garbage collection, and undo `tune_for_start_up`'s threshold.
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 10)
    # A thread that is loading a release would otherwise hold the GIL for 5 ms at a time.
    sys.setswitchinterval(0.0005)
