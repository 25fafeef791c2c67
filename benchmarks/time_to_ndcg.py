"""How soon `train` reaches the test NDCG@10 that RecTools' SASRec has after 30 minutes, on one core each.

Usage: python -m benchmarks.time_to_ndcg PEER_PYTHON FOLDER LOG. The peer's lists are kept in FOLDER.
Our clock is the whole command's: start-up, compiling, validation and choosing the blend.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import header, real_log, row, timed
from shortlist.core.dataset import Dataset
from shortlist.evaluation.metrics import Scorer
from shortlist.jobs import evaluate, prepare
from shortlist.models.dataset import open_dataset, training_histories

MINUTES = 30
# As RecTools' authors set them for these logs, but with its default full softmax, and on beauty a history
# of 20 for 50: both give it more epochs on a CPU.
SETTINGS = {
    "beauty": {"n_factors": 256, "n_blocks": 1, "n_heads": 1, "dropout_rate": 0.2, "session_max_len": 20},
    "ml-1m": {"n_factors": 64, "n_blocks": 2, "n_heads": 1, "dropout_rate": 0.1, "session_max_len": 200},
}


def peer_ndcg(python: str, folder: Path, dataset: Dataset, settings: dict) -> float:
    cases = dataset.cases("test")
    if not (folder / "lists.npy").exists():
        training = training_histories(dataset, dataset.manifest.users)
        for name, rows in (("training", training), ("histories", cases.histories.known())):
            np.savez(folder / name, user_id=rows.rows, item_id=rows.values)
        script = Path(__file__).with_name("peer_rectools_lists.py")
        # Keeping freed memory spares the peer its page faults, as our trainer is spared.
        malloc = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000", "OMP_NUM_THREADS": "1"}
        command = [python, script, folder, str(MINUTES), json.dumps(settings)]
        subprocess.run(command, check=True, env=os.environ | malloc)
    lists = np.load(folder / "lists.npy")
    return Scorer(lists, cases).metrics(np.where(lists < 0, -np.inf, -np.arange(10.0)))["ndcg@10"]


def main(python: str, folder: Path, log: str) -> None:
    prepare(real_log(log), folder / "dataset", split="leave-one-out")
    theirs = peer_ndcg(python, folder, open_dataset(folder / "dataset"), SETTINGS[log])
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    header("Log", "RecTools' NDCG@10", "Our steps", "NDCG@10", "No blend", "Seconds", "Ratio")
    for steps in 100 * 2 ** np.arange(8):
        with tempfile.TemporaryDirectory() as run:
            cost = timed(
                "train", folder / "dataset", "--out", run, "--model=sasrec", f"--set=max_steps={steps}"
            )
            ours, alone = (
                evaluate(run, blend=blend, baselines=False).metrics["ndcg@10"] for blend in (True, False)
            )
        figures = f"{ours:.4f}", f"{alone:.4f}", f"{cost.seconds:.0f}", f"{60 * MINUTES / cost.seconds:.0f}x"
        row(log, f"{theirs:.4f}", steps, *figures)
        if min(ours, alone) >= theirs:
            break


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2], sys.argv[3]), sys.argv[3])
