"""The command tunes its own process and stops cleanly. A library call leaves its caller's process alone."""

import signal
import subprocess
import sys
import time
from glob import glob

import psutil
import pytest
import tensorflow as tf

from shortlist.core.environment import tensorflow_files
from shortlist.core.errors import UserError, in_one_line
from tests.helpers import SHORTLIST, TINY, random_events, write_csv

HOST_PROGRAM = f"""
import gc, os, signal, sys, threading, time, urllib.request
from shortlist import jobs
from shortlist.core import environment
from tests.serving.servers import free_port

def state():
    hidden = [name for name, module in sys.modules.items() if module is None]
    return gc.get_threshold(), gc.get_freeze_count(), gc.isenabled(), sys.getswitchinterval(), hidden

def stop_once_ready():
    while True:
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(f"http://127.0.0.1:{{port}}/readyz")
            return os.kill(os.getpid(), signal.SIGINT)
        except OSError:
            time.sleep(0.1)

if environment._libc:
    environment._libc.mallopt = lambda *option: sys.exit("mallopt was called")
before, port, (log, out) = state(), free_port(), sys.argv[1:]
jobs.run(log, out=out, refit=False, settings={TINY | {"max_steps": 2}})
threading.Thread(target=stop_once_ready, daemon=True).start()
signal.signal(signal.SIGINT, lambda *_: None)
jobs.serve(f"{{out}}/releases", port=port)
assert state() == before, (before, state())
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("log") / "log.csv", random_events(users=200, items=80))


def test_run_and_serve_as_functions_leave_the_collector_malloc_and_modules_alone(log, tmp_path, pytestconfig):
    command = [sys.executable, "-c", HOST_PROGRAM, log, tmp_path]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


MOMENTS = {
    "while it imports": (signal.SIGINT, lambda process, out: process.cpu_times().user > 0.25),
    "while it prepares": (signal.SIGTERM, lambda process, out: glob(f"{out}/**/.staging-*/", recursive=True)),
    "while it trains": (signal.SIGINT, lambda process, out: (out / "run/checkpoints/last.npz").exists()),
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_signal_stops_the_command_with_no_traceback_and_no_unfinished_work(log, tmp_path, moment):
    number, has_come = MOMENTS[moment]
    settings = TINY | {"validate_every": 10, "patience": 10_000, "max_steps": 100_000}
    command = [SHORTLIST, "run", log, "--out", tmp_path, *(f"--set={key}={v}" for key, v in settings.items())]
    # A test run in the background inherits an ignored SIGINT, which the command would respect.
    with psutil.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not has_come(process, tmp_path):
            time.sleep(0.002)
        process.send_signal(number)
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors.splitlines()[-1]) == (-number, "Stopped.")
    assert "Traceback" not in errors
    assert not list(tmp_path.rglob(".staging-*"))


INTERRUPTED_IN_BEAM = """
import os, signal, time
from shortlist.jobs.cli.entry import start
from shortlist.pipelines.stages import ingest

def interrupted(*_):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.5)
    return []

ingest._by_partition = interrupted
start()
"""


def test_a_signal_inside_a_beam_task_is_not_logged_as_its_failure(log, tmp_path):
    arguments = ["prepare", log, "--out", tmp_path, "--", "--direct_num_workers=1"]
    result = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_IN_BEAM, *arguments], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (-signal.SIGTERM, "Stopped.\n")


def failure_of(action):
    with pytest.raises((OSError, MemoryError, UserError)) as caught, tensorflow_files():
        action()
    return in_one_line(caught.value)


def test_tensorflows_failures_are_named_by_their_own_cause(tmp_path):
    (tmp_path / "records").write_bytes(b"these are not TFRecords")
    assert "out of memory" in failure_of(lambda: tf.fill([1 << 30, 1 << 30], 1.0))
    assert "is damaged" in failure_of(lambda: list(tf.data.TFRecordDataset(tmp_path / "records")))
    assert failure_of(lambda: tf.io.read_file(str(tmp_path / "none"))).endswith("; check the path.")
