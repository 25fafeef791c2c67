"""What `run` does with faulty nights, and with good ones.

Usage: python -m benchmarks.nightly faults|good|drift [--model NAME] [--set KEY=VALUE]... [LOG]...

faults  Each faulty second night must be refused, or publish a release that has no phantom id and is within 2%
        of the clean night's HR@10 on later events.
good    Twenty nights of a real log, some of them quiet, must all publish.
drift   Ten warm starts on beauty-timed, against fresh runs on the same events.

It exits with status 1 if a night breaks its rule.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.common import header, real_log, row
from benchmarks.faulty_logs import FAULTS, as_floats, crawler, in_new_rows
from shortlist import jobs
from shortlist.core.dataset import Dataset
from shortlist.evaluation.gate import metric_by_case
from shortlist.jobs.workflow.nightly import Outcome
from shortlist.jobs.workflow.settings import parse_assignments
from shortlist.pipelines.simulated import Shop
from shortlist.serving.release import load_release

SCHEMA = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "timestamp": pa.int64()})
NIGHT_SHARES = np.tile([0.01, 0.002, 0.0002, 0.005], 5)
"""Of the log's events, for the good nights."""


def read(name: str, work: Path) -> pa.Table:
    if name == "simulated":
        return pq.read_table(Shop().write(work / "shop")[0])
    log = pyarrow.csv.read_csv(real_log(name))
    if name == "online-retail":
        log = log.filter(pc.field("Quantity") > 0)
        sessions = pc.binary_join_element_wise("session", log["InvoiceNo"], ":")
        users = pc.coalesce(log["CustomerID"].cast(pa.string()), sessions)
        log = pa.table([users, log["StockCode"], log["InvoiceDate"]], SCHEMA.names)
    return log.select(SCHEMA.names).cast(SCHEMA)


class Nights:
    def __init__(self, name: str, work: Path, training: dict[str, Any]) -> None:
        self.work, self.training, self.events = work, training, read(name, work)

    def time_at(self, share: float) -> int:
        return int(np.quantile(self.events["timestamp"], share, method="lower"))

    def until(self, share: float) -> pa.Table:
        return self.events.filter(pc.field("timestamp") <= self.time_at(share))

    def run(self, log: pa.Table, out: str, continuing: str | None = None, **options: Any) -> Outcome:
        if continuing:
            shutil.copytree(self.work / continuing, self.work / out)
        return jobs.run(log, out=self.work / out, **self.training | options)

    def later_events(self, share: float) -> Dataset:
        jobs.prepare(self.events, self.work / "later", cutoff=self.time_at(share))
        return Dataset(str(self.work / "later"))


def score(outcome: Outcome, later: Dataset, metric: str, blend: bool = True) -> float:
    retriever = load_release(outcome.release.parent, blend=blend).retriever
    parts = (later.cases(part).with_history() for part in ("valid", "test"))
    means = [
        np.average(metric_by_case(retriever, cases, later.vocabulary, metric), weights=cases.shares)
        for cases in parts
    ]
    return float(np.mean(means))


def failed(outcome: Outcome) -> str:
    return ", ".join(check.name for check in outcome.gate.checks if not check.passed) if outcome.gate else ""


def faults(name: str, nights: Nights) -> bool:
    """The live release has 85% of the log and the second night 90%. Releases are scored on the rest."""
    later, after, log = nights.later_events(0.9), nights.time_at(0.85), nights.until(0.9)
    real_ids, verdicts = set(log["item_id"].unique().to_pylist()), []
    nights.run(nights.until(0.85), "live")
    clean = score(nights.run(log, "clean", continuing="live"), later, "hr@10")
    header(
        f"Second night, {name}", "Status", "Failed checks", "Rows set aside", "HR@10", "Phantom ids", "Met"
    )
    row("clean", "published", "", "", f"{clean:.4f}", 0, "")

    def report(fault: str, outcome: Outcome, repaired: bool = False) -> None:
        """A repaired log must publish. It trains from nothing, so need not match the warm start's."""
        if outcome.status == "refused":
            verdicts.append(not repaired)
            row(fault, outcome.status, failed(outcome), "", "", "", verdicts[-1])
            return
        found = score(outcome, later, "hr@10")
        phantoms = set(load_release(outcome.release.parent).vocabulary.item_ids.to_pylist()) - real_ids
        dropped = Dataset(str(outcome.release.parents[1] / "final/dataset")).manifest.dropped
        verdicts.append((repaired or found >= 0.98 * clean) and not phantoms)
        row(
            fault,
            outcome.status,
            "",
            dropped or "",
            f"{found:.4f} ({found / clean - 1:+.1%})",
            len(phantoms),
            verdicts[-1],
        )

    chosen = (
        FAULTS if name == "simulated" else {"new item ids like 834117.0": in_new_rows("item_id", as_floats)}
    )
    for number, (fault, damage) in enumerate(chosen.items()):
        report(fault, nights.run(damage(log, after), f"fault-{number}", continuing="live"))
    if name == "simulated":
        nights.run(crawler(nights.until(0.85), nights.time_at(0.8)), "crawled")
        report("repaired, after the junk ids were published", nights.run(log, "crawled"), repaired=True)
    return all(verdicts)


def good(name: str, nights: Nights) -> bool:
    """A night ends with the next time in the log at the earliest, so none is empty."""
    times = np.sort(nights.events["timestamp"])
    end, statuses = nights.time_at(0.8), []
    nights.run(nights.until(0.8), "job")
    header(f"Night, {name}", "New events", "Status", "Warm start", "Test users compared on", "Failed checks")
    for night, share in enumerate(NIGHT_SHARES, 1):
        known = int(np.searchsorted(times, end, "right"))
        end = int(times[known + int(share * len(times))])
        log = nights.events.filter(pc.field("timestamp") <= end)
        outcome = nights.run(log, "job")
        statuses.append(outcome.status)
        users = outcome.evaluation.users if outcome.gate.compared else ""
        row(night, len(log) - known, outcome.status, outcome.warm_start, users, failed(outcome))
    return set(statuses) == {"published"}


def drift(name: str, nights: Nights) -> bool:
    later = nights.later_events(0.9)
    warm = [nights.run(nights.until(share), "job") for share in np.linspace(0.8, 0.9, 11)]
    outcomes = {
        f"fresh, seed {seed}": nights.run(nights.until(0.9), f"fresh-{seed}", seed=seed) for seed in (0, 1)
    }
    header(f"Release, {name}", "Training seconds", "All stages", "Recall@50 on later events", "No blend")
    for label, outcome in ({"the tenth night": warm[-1]} | outcomes).items():
        recalls = (f"{score(outcome, later, 'recall@50', blend):.4f}" for blend in (True, False))
        row(label, outcome.seconds["train"], f"{sum(outcome.seconds.values()):.1f}", *recalls)
    return all(outcome.status == "published" for outcome in warm)


BENCHMARKS = {
    "faults": (faults, ["simulated", "beauty-timed"]),
    "good": (good, ["beauty-timed", "online-retail"]),
    "drift": (drift, ["beauty-timed"]),
}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("logs", nargs="*")
    parser.add_argument("--model")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_intermixed_args()
    benchmark, logs = BENCHMARKS[arguments.benchmark]
    training, met = {"model": arguments.model, "settings": parse_assignments(arguments.set)}, True
    for name in arguments.logs or logs:
        with tempfile.TemporaryDirectory() as work:
            met &= benchmark(name, Nights(name, Path(work), training))
        print()
    return met


if __name__ == "__main__":
    sys.exit(not main())
