"""`shortlist run` with default options on real logs: test metrics beside the baselines, and wall time."""

import sys
import tempfile

import numpy as np

from benchmarks.common import header, mean_and_range, real_log, row, timed
from shortlist.jobs import evaluate

LOGS = ["beauty", "sports", "beauty-timed", "ml-latest-small"]


def main(names: list[str]) -> None:
    header(
        "Log",
        "Split",
        "Users",
        "Recall@50",
        "No blend",
        "neighbours",
        "popular",
        "repeat",
        "NDCG@10",
        "neighbours' NDCG@10",
        "Seconds",
    )
    for name in names:
        seconds, blended, alone = [], [], []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as out:
                seconds.append(timed("run", real_log(name), "--out", out, "--seed", seed).seconds)
                blended.append(evaluate(f"{out}/run", baselines=seed == 0))
                alone.append(evaluate(f"{out}/run", blend=False, baselines=False).metrics["recall@50"])
        first = blended[0]
        row(
            name,
            first.protocol.split,
            f"{first.users:,}",
            mean_and_range(evaluation.metrics["recall@50"] for evaluation in blended),
            f"{np.mean(alone):.4f}",
            *(f"{metrics['recall@50']:.4f}" for metrics in first.baselines.values()),
            f"{np.mean([evaluation.metrics['ndcg@10'] for evaluation in blended]):.4f}",
            f"{first.baselines['neighbours']['ndcg@10']:.4f}",
            ", ".join(f"{value:.0f}" for value in seconds),
        )


if __name__ == "__main__":
    main(sys.argv[1:] or LOGS)
