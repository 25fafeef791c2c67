"""On nowplaying: the recall that the tuned index costs, and `recommend` beside RecTools' SASRec.

Usage: python -m benchmarks.bulk PEER_PYTHON WORK_FOLDER, with an interpreter that has rectools[torch].
"""

import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from benchmarks.common import header, real_log, rectools, row, timed
from shortlist import jobs
from shortlist.evaluation.metrics import measure
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.release import load_release

USERS = 100_000


def write_log(path: Path, copies: int) -> Path:
    """The events of the first 100,000 users, under as many sets of names as `copies`."""
    events = arrow_csv.read_csv(real_log("nowplaying"))
    events = events.filter(pc.is_in(events["user_id"], pc.unique(events["user_id"])[:USERS]))
    renamed = (
        events.set_column(0, "user_id", pc.add(events["user_id"], copy * 10**7)) for copy in range(copies)
    )
    arrow_csv.write_csv(pa.concat_tables(renamed), path)
    return path


def main(python: str, work: Path) -> None:
    jobs.prepare(real_log("nowplaying"), work / "dataset", valid_users=0.1)
    log = write_log(work / "log.csv", 1)
    theirs = rectools(python, "recommend", log, dim=64, layers=2)
    print(f"RecTools' recommend: {theirs:.1f} s\n")
    header("Index", "Exact Recall@50", "Served", "jobs.recommend", "The command")
    jobs.train(
        work / "dataset", work / "run", model="sasrec", settings={"max_steps": 4_000, "validate_every": 4_000}
    )
    jobs.export(work / "run", work / "releases", allow_held_out=True)
    run, release = Run.open(work / "run"), load_release(work / "releases")
    cases, index = run.dataset.cases("test").with_history().sample(20_000), release.manifest.index
    recalls = (measure(retriever, cases)["recall@50"] for retriever in (run.retriever(), release.retriever))
    started = time.monotonic()
    jobs.recommend(work / "releases", log, work / "out.parquet", keep_seen=False)
    seconds = time.monotonic() - started
    command = ["recommend", work / "releases", "--drop-seen", "--out", work / "out.parquet", "--events"]
    row(
        f"{index.kind}, {index.probes} probes, recall {index.recall:.3f}",
        *(f"{recall:.4f}" for recall in recalls),
        f"{seconds:.1f} s ({theirs / seconds:.1f}x)",
        timed(*command, log),
    )
    for copies in (3, 6):
        cost = timed(*command, write_log(work / "more.csv", copies))
        print(f"{copies * USERS:,} users: {cost.gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
