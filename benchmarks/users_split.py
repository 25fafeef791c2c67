"""The protocol of ComiRec and DESMIL: held-out users, seen items kept, test Recall@50 over three seeds."""

import sys
import tempfile

from benchmarks.common import header, mean_and_range, real_log, row
from shortlist.jobs import evaluate, prepare, train

MODELS = [("comirec", "paper"), ("desmil", "paper"), ("comirec", "default"), ("desmil", "default")]


def main(names: list[str]) -> None:
    header("Log", "Model", "No blend", "With the blend")
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            prepare(real_log(name), f"{work}/dataset", split="users")
            for model, preset in MODELS:
                runs = [f"{work}/{model}-{preset}-{seed}" for seed in range(3)]
                for seed, run in enumerate(runs):
                    train(
                        f"{work}/dataset",
                        run,
                        model=model,
                        preset=preset,
                        seed=seed,
                        settings={"keep_seen": True},
                    )
                recalls = (
                    mean_and_range(
                        evaluate(run, blend=blend, baselines=False).metrics["recall@50"] for run in runs
                    )
                    for blend in (False, True)
                )
                row(name, f"{model}, {preset}", *recalls)
            for baseline, metrics in evaluate(runs[0]).baselines.items():
                row(name, baseline, f"{metrics['recall@50']:.4f}", "")


if __name__ == "__main__":
    main(sys.argv[1:] or ["beauty", "sports"])
