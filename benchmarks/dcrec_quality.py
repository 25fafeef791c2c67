"""DCRec's test metrics without the blend: by its paper's protocol, over all items, and with parts off.

Usage: python -m benchmarks.dcrec_quality table|paper|ablation LOG [--keep FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import header, real_log, row, timed
from shortlist.jobs import evaluate, prepare

NO_CONTRAST = "--set transition_contrast=false --set co_interaction_contrast=false"
PARTS = {
    "table": {"dcrec": "--model dcrec"},
    "paper": {"dcrec --preset paper": "--model dcrec --preset paper"},
    "ablation": {
        "whole": "--model dcrec",
        "no T-CL": "--model dcrec --set transition_contrast=false",
        "no C-CL": "--model dcrec --set co_interaction_contrast=false",
        "no CL": f"--model dcrec {NO_CONTRAST}",
        "no adaptive weights": "--model dcrec --set adaptive_weights=false",
        "own edges shown": "--model dcrec --set hide_own_edges=false",
        "sasrec": "--model sasrec",
    },
}
STEPS = {"table": [], "paper": ["--set", "max_steps=4000"], "ablation": ["--set", "max_steps=1000"]}
METRICS = ("hr@1", "hr@5", "hr@10", "ndcg@5", "ndcg@10")


def main(part: str, log: str, work: Path) -> None:
    by_paper = log.startswith("dcrec-")
    protocol = {"negatives": "pop100", "keep_seen": True} if by_paper else {"keep_seen": False}
    prepare(real_log(log), work / "dataset", split="leave-one-out", valid_users=0.05 if by_paper else 1)
    header("Log", "Model", *METRICS, "NDCG@10 by seed", "Seconds")
    for name, options in PARTS[part].items():
        seconds, scores = [], []
        for seed in range(3 if part == "table" else 1):
            run = work / f"{name.replace(' ', '-')}-{seed}"
            seconds.append(
                timed(
                    "train", work / "dataset", "--out", run, "--seed", seed, *options.split(), *STEPS[part]
                ).seconds
            )
            scores.append(evaluate(run, blend=False, baselines=False, **protocol).metrics)
        means = (f"{np.mean([score[metric] for score in scores]):.4f}" for metric in METRICS)
        by_seed = ", ".join(f"{score['ndcg@10']:.4f}" for score in scores)
        row(log, name, *means, by_seed, ", ".join(f"{value:.0f}" for value in seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("log")
    parser.add_argument("--keep", type=Path, help="A folder to leave the dataset and the runs in.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.part, arguments.log, arguments.keep or Path(scratch))
