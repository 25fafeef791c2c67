"""The protocol of ComiRec and DESMIL: held-out users, seen items kept, test Recall@50 over three seeds."""

import argparse
import tempfile

from benchmarks.common import header, mean_and_range, real_log, row
from shortlist.jobs import evaluate, prepare, train

MODELS = ["comirec/paper", "desmil/paper", "comirec/default", "desmil/default"]


def recall(runs: list[str], blend: bool) -> str:
    return mean_and_range(evaluate(run, blend=blend, baselines=False).metrics["recall@50"] for run in runs)


def main(logs: list[str], models: list[str]) -> None:
    header("Log", "Model", "No blend", "With the blend")
    for log in logs:
        with tempfile.TemporaryDirectory() as work:
            dataset = f"{work}/dataset"
            prepare(real_log(log), dataset, split="users")
            for name in models:
                model, preset = name.split("/")
                runs = [f"{work}/{model}-{preset}-{seed}" for seed in range(3)]
                for seed, run in enumerate(runs):
                    train(dataset, run, model=model, preset=preset, seed=seed, settings={"keep_seen": True})
                row(log, name, recall(runs, False), recall(runs, True) if preset == "default" else "")
            for baseline, metrics in evaluate(runs[0]).baselines.items():
                row(log, baseline, f"{metrics['recall@50']:.4f}", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="+", default=["beauty", "sports"])
    parser.add_argument("--models", nargs="+", default=MODELS)
    main(**vars(parser.parse_args()))
