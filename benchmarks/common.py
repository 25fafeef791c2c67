"""What the benchmarks share: the real logs, timed commands and Markdown tables."""

import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

SHORTLIST = Path(sys.executable).with_name("shortlist")
# A child's peak memory starts at its parent's, so a small process stands between.
_PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)

_FILES = {
    "ml-latest-small": "ratings.csv",
    "movietweetings": "ratings.dat",
    "online-retail": "invoices.csv.gz",
}
READING = {
    "movietweetings": {"columns": "user,item,rating,time"},
    "online-retail": {"session_col": "InvoiceNo", "where": "Quantity>0"},
}
"""The options that a log needs to be read."""


def real_log(name: str) -> Path:
    """A log under the folder that SHORTLIST_DATA names; docs/benchmarks.md says where each comes from."""
    if "SHORTLIST_DATA" not in os.environ:
        sys.exit("Set SHORTLIST_DATA to the folder of real logs.")
    return Path(os.environ["SHORTLIST_DATA"], name, _FILES.get(name, "events.csv.gz"))


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def timed(*arguments: object) -> Cost:
    """The wall time and peak memory of one `shortlist` command, start-up included."""
    return timed_process(SHORTLIST, *arguments)


def timed_process(*arguments: object) -> Cost:
    started, command = time.monotonic(), [sys.executable, "-Sc", _PEAK_MEMORY, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return Cost(time.monotonic() - started, int(result.stdout) / 2**20)


def request_latency(releases: Path, items: int) -> str:
    """One connection, one request at a time, for 50 items; a history has 10, and a batch 100 histories."""
    drawn = np.random.default_rng(0).integers(items // 2, size=(1_000, 10))
    bodies = [{"history": [f"sku-{k}" for k in row]} for row in drawn]
    batches = [{"requests": bodies[at : at + 100]} for at in range(0, 1_000, 10)]
    requests = {
        "recommend": [("POST", "/v1/recommend", json.dumps(body)) for body in bodies],
        "batch": [("POST", "/v1/recommend/batch", json.dumps(batch)) for batch in batches[:90]],
        "similar": [("GET", "/v1/similar?id=sku-0&n=50")] * 200,
        "items": [("GET", f"/v1/items?q={number}") for number in range(200)],
    }
    launched = time.monotonic()
    with subprocess.Popen(
        [SHORTLIST, "serve", releases, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving")).split("//")[1]
            connection = http.client.HTTPConnection(address.strip())

            def milliseconds(request: tuple[str, ...]) -> float:
                started = time.monotonic()
                connection.request(*request)
                response = connection.getresponse()
                body, seconds = response.read(), time.monotonic() - started
                assert response.status == 200
                if request[1].startswith(("/v1/recommend", "/v1/similar")):
                    reply = json.loads(body)
                    assert all(len(answer["items"]) == 50 for answer in reply.get("answers", [reply]))
                return 1e3 * seconds

            milliseconds(("GET", "/readyz"))
            ready = time.monotonic() - launched
            time.sleep(2)  # The other worker may still be loading.
            return f"ready in {ready:.1f} s; " + "; ".join(
                "{} {:.1f} ms, p99 {:.1f}".format(
                    name, *np.quantile(list(map(milliseconds, some)), [0.5, 0.99])
                )
                for name, some in requests.items()
            )
        finally:
            server.terminate()


def step_milliseconds(take_steps: Callable[[int], None], count: int) -> float:
    """In calls of 25 steps, as the trainer makes them, once the first has compiled."""
    take_steps(3)
    started = time.monotonic()
    for done in range(0, count, 25):
        take_steps(min(25, count - done))
    return 1e3 * (time.monotonic() - started) / count


def rectools(python: str, job: str, log: Path, dim: int, layers: int) -> float:
    """For `train`, the targets a second of RecTools' SASRec; for `recommend`, its seconds."""
    settings = {"n_factors": dim, "n_blocks": layers, "n_heads": 2, "session_max_len": 20}
    command = [python, Path(__file__).with_name("peer_rectools.py"), job, log, json.dumps(settings)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return float(result.stdout.split()[-1])


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def mean_and_range(values: Iterable[float]) -> str:
    values = list(values)
    return f"{sum(values) / len(values):.4f} ({min(values):.4f} to {max(values):.4f})"
