"""Ten nights on beauty-timed, each with 1% more of the log, against a fresh run; then a shuffled log.

Both final releases are scored on the last 10% of the events, which neither has seen.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.common import header, real_log, row
from shortlist import jobs
from shortlist.core.dataset import Dataset
from shortlist.evaluation.gate import translated
from shortlist.evaluation.metrics import measure
from shortlist.serving.release import load_release


def later_recall(releases: Path, later: Dataset, blend: bool = True) -> float:
    retriever = load_release(releases, blend=blend).retriever
    recalls = []
    for cases in (later.cases(part).with_history() for part in ("valid", "test")):
        known = translated(cases, later.vocabulary, retriever.catalogue.vocabulary)
        recalls.append(measure(retriever, known)["recall@50"])
    return float(np.mean(recalls))


def main(work: Path) -> None:
    events = pyarrow.csv.read_csv(real_log("beauty-timed"))
    times, log = events["timestamp"].to_numpy(), work / "events.parquet"
    ends = np.quantile(times, np.linspace(0.8, 0.9, 11), method="lower")
    jobs.prepare(real_log("beauty-timed"), work / "later", cutoff=ends[-1])

    def run(name: str, out: str, table: pa.Table, seed: int = 0) -> None:
        pq.write_table(table, log)
        outcome = jobs.run(log, out=work / out, seed=seed)
        gate, seconds = outcome.gate, outcome.seconds
        failed = ", ".join(check.name for check in gate.checks if not check.passed) if gate else ""
        how = gate and ("recall" if gate.compared else "sanity")
        row(
            name, outcome.status, how or "", failed, f"{seconds['train']:.1f}", f"{sum(seconds.values()):.1f}"
        )

    header("Run", "Status", "Gate", "Failed", "Training seconds", "All stages")
    for night, end in enumerate(ends):
        run(f"night {night}", "nightly", events.filter(times <= end))
    known = events.filter(times <= ends[-1])
    for seed in range(2):
        run(f"fresh, seed {seed}", f"fresh-{seed}", known, seed)
    shuffled = pa.array(np.random.default_rng(0).permutation(events["item_id"].to_numpy()))
    run(
        "shuffled",
        "nightly",
        events.set_column(events.schema.get_field_index("item_id"), "item_id", shuffled),
    )

    print()
    header("Release", "Recall@50 on later events", "No blend")
    later = Dataset(str(work / "later"))
    for out in ("nightly", "fresh-0", "fresh-1"):
        row(out, *(f"{later_recall(work / out / 'releases', later, blend):.4f}" for blend in (True, False)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
