"""What preparing costs, on simulated logs.

Usage: python -m benchmarks.preparing speed|floods FOLDER [OTHER]...

speed   `prepare` on 10M events, and the preparing stage of `run` on 1.5M. Each OTHER is the
        `shortlist` command of another installation, to time beside this one.
floods  `run` on logs with one enormous user, and on the same logs without.

The logs are written into FOLDER, where a later call finds them.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import SHORTLIST, header, row, timed, timed_process
from benchmarks.faulty_logs import with_rows
from shortlist.pipelines.simulated import Shop

TEN_MILLION = Shop(users=567_308, items=115_385, events=10_000_000)
MEDIUM = Shop(users=100_000, items=60_000, events=1_500_000, seed=1)
FLOODS = {1_000_000: Shop(), 30_000: Shop(users=100_000, items=5_000, events=300_000)}
"""By the events of the one user, the shop that they are added to."""


def log_of(shop: Shop, folder: Path) -> Path:
    path = folder / str(shop.events) / "events.parquet"
    return path if path.exists() else shop.write(path.parent)[0]


def speed(folder: Path, *others: str) -> None:
    large, medium = log_of(TEN_MILLION, folder), log_of(MEDIUM, folder)
    header("Command", "`prepare`, 10M events", "Preparing in `run`, 1.5M events")
    for command in (*others, SHORTLIST):
        with tempfile.TemporaryDirectory() as work:
            cost = timed_process(command, "prepare", large, "--out", f"{work}/dataset")
            arguments = [command, "run", medium, "--out", f"{work}/job", "--model=popular", "--json"]
            outcome = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)
        row(command, cost, f"{outcome['seconds']['prepare']:.1f} s")


def floods(folder: Path) -> None:
    rng = np.random.default_rng(0)
    header("Events of the other users", "Of the one", "`run` without", "With")
    for events, shop in FLOODS.items():
        log = pq.read_table(clean := log_of(shop, folder))
        items, times = (log[name].take(rng.integers(len(log), size=events)) for name in log.column_names[1:])
        flooded = clean.with_name("flooded.parquet")
        pq.write_table(with_rows(log, pa.repeat("shared", events), items, times), flooded)
        with tempfile.TemporaryDirectory() as work:
            costs = [
                timed("run", path, "--out", Path(work, path.stem), "--model=sasrec", "--set=max_steps=50")
                for path in (clean, flooded)
            ]
        row(f"{shop.events:,}", f"{events:,}", *costs)


if __name__ == "__main__":
    {"speed": speed, "floods": floods}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
