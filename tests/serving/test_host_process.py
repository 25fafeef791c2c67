"""Answering and evaluating from Python change nothing in the program that calls."""

import os
import subprocess
import sys

SCRIPT = """
import gc, logging, os, sys
import faiss, matplotlib, numba, numpy, scipy.linalg, threadpoolctl

def state():
    return {
        "environment": dict(os.environ),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "switch interval": sys.getswitchinterval(),
        "threads": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "matplotlib": dict.copy(matplotlib.rcParams),
        "logging": (logging.root.level, logging.root.filters[:], logging.root.handlers[:]),
        "numpy": (numpy.geterr(), numpy.random.get_state()[1].tolist()),
    }

threadpoolctl.threadpool_limits(3)
before = state()

from shortlist.evaluation.report import charts
from shortlist.serving.answers import Request, answer_all, similar
from shortlist.serving.release import load_release

release = load_release(sys.argv[1])
assert len(answer_all(release, [Request(history=["i1"])] * 600)) == 600  # Enough to use several threads.
assert similar(release, "i1").items
assert charts.histogram(numpy.ones(3))
after = state()
print([name for name in before if before[name] != after[name]])
"""


def test_a_release_answers_and_a_chart_is_drawn_with_the_process_left_as_it_was(counting_releases):
    # This process has loaded TensorFlow, and so has the variables that are set for that.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("TF_", "KERAS_"))
    }
    command = [sys.executable, "-c", SCRIPT, counting_releases]
    assert subprocess.check_output(command, env=environment, text=True).strip() == "[]"
