"""Our metrics beside RecTools' on the same lists.

Usage: python -m benchmarks.evidence PEER_PYTHON, an interpreter that has rectools.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from benchmarks.common import real_log
from shortlist import jobs
from shortlist.core.ragged import Ragged
from shortlist.jobs.commands.evaluate import evaluate_run
from shortlist.jobs.workflow.run_artefact import Run


def compare_metrics(python: str, work: Path) -> None:
    """On the `users` split, where a user has one case and several targets."""
    jobs.prepare(real_log("beauty"), work / "dataset", split="users")
    jobs.train(work / "dataset", work / "run", model="desmil", settings={"max_steps": 100})
    run = Run.open(work / "run")
    cases, counts = run.test_cases.with_history(), run.dataset.vocabulary.counts
    lists, targets = (
        Ragged.from_padded(run.retriever().retrieve(cases.histories, 50).item_index),
        cases.targets,
    )
    # RecTools would merge a user's unknown targets, so each gets an id of its own.
    distinct = np.where(targets.values >= 0, targets.values, -1 - np.arange(len(targets.values)))
    tables = {
        "lists": {"user_id": lists.rows, "item_id": lists.values, "rank": 50 - lists.ages},
        "targets": {"user_id": targets.rows, "item_id": distinct},
        "training": {"user_id": np.arange(counts.sum()), "item_id": np.arange(len(counts)).repeat(counts)},
    }
    for name, columns in tables.items():
        arrow_csv.write_csv(pa.table(columns), work / f"{name}.csv")
    theirs = json.loads(subprocess.check_output([python, Path(__file__).with_name("peer_metrics.py"), work]))
    ours = evaluate_run(run, baselines=False).metrics
    worst = max(abs(ours[name] - value) for name, value in theirs.items())
    print(f"{len(theirs)} metrics of {len(cases):,} users differ from RecTools' by at most {worst:.1e}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare_metrics(sys.argv[1], Path(folder))
