"""The real `shortlist serve`, and a TF Serving, each in a process of its own on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from shortlist.serving.release import ASSETS
from tests.helpers import SHORTLIST

REAL_SERVER = "SHORTLIST_TF_SERVING"
"""The environment variable that names a stock `tensorflow_model_server` to use in place of the stand-in."""

HAS_MEMORY_MAPS = hasattr(psutil.Process, "memory_maps")
"""False on a Mac."""


def has_mapped(process, name):
    """Whether a `psutil.Process` has mapped a file whose path contains `name`."""
    return any(name in region.path for region in process.memory_maps())


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "The condition never held"
        time.sleep(0.03)
    return outcome


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Service(httpx.Client):
    process = log = None

    def ask(self, **request):
        return self.post("/v1/recommend", json=request).raise_for_status().json()

    def ids(self, **request):
        return [item["id"] for item in self.ask(**request)["items"]]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").raise_for_status().text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == f"shortlist_{name}" and labels.items() <= s.labels.items()
        )


@contextmanager
def service(releases, *options, workers=1, **environment):
    command = [SHORTLIST, "serve", releases, "--port", 0, "--workers", workers, *options]
    with (
        tempfile.NamedTemporaryFile() as log,
        running(command, stderr=log, env=os.environ | environment) as process,
    ):
        read_log = Path(log.name).read_text
        eventually(lambda: "Serving" in read_log() or process.poll() is not None)
        address = re.search(r"at (http://127\.0\.0\.1:\d+)", read_log())
        assert address, read_log()
        with Service(base_url=address[1], trust_env=False, timeout=90) as client:
            client.process, client.log = process, read_log
            client.get("/healthz").raise_for_status()
            yield client


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def tf_serving(releases, port):
    real = os.environ.get(REAL_SERVER)
    with tempfile.NamedTemporaryFile("w") as config:
        config.write((ASSETS / "models.config").read_text().replace("/models/shortlist", str(releases)))
        config.flush()
        flags = {
            "port": free_port(),
            "rest_api_port": port,
            "model_config_file": config.name,
            "enable_batching": "true",
            "batching_parameters_file": ASSETS / "batching.config",
            "file_system_poll_wait_seconds": 1 if real else 0.3,
        }
        command = [real] if real else [sys.executable, "-m", "tests.serving.stand_in"]
        command += [f"--{flag}={value}" for flag, value in flags.items()]
        with running(command, cwd=Path(__file__).parents[2], stderr=subprocess.DEVNULL) as process:
            yield process
