"""Test metrics of default training over three seeds, with and without the blend, beside counting alone."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.common import READING, header, mean_and_range, real_log, row
from shortlist.evaluation.blend_search import Tuner
from shortlist.evaluation.metrics import measure
from shortlist.jobs import evaluate, prepare, train
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.retrieval.retriever import Retriever

METRICS = ("recall@50", "hr@10", "ndcg@10")


def main(log: str, split: str, model: str | None, preset: str | None, work: Path) -> None:
    # ComiRec and DESMIL keep seen items.
    keep_seen = split == "users" or None
    prepare(real_log(log), work / "dataset", split=split, **READING.get(log, {}))
    runs, seconds = [work / str(seed) for seed in range(3)], []
    for seed, run in enumerate(runs):
        started = time.monotonic()
        train(work / "dataset", run, model=model, preset=preset, seed=seed, settings={"keep_seen": keep_seen})
        seconds.append(round(time.monotonic() - started))
    blended = [evaluate(run, baselines=run == runs[0]) for run in runs]
    alone = [evaluate(run, blend=False, baselines=False) for run in runs]

    steps = [Run.open(run).manifest.steps for run in runs]
    print(f"\n{blended[0].protocol.split}, {blended[0].users:,} users; steps {steps}, seconds {seconds}\n")
    header(f"{log}, ranked by", *METRICS)
    for name, evaluations in (("the blend", blended), ("the model alone", alone)):
        row(name, *(mean_and_range(each.metrics[metric] for each in evaluations) for metric in METRICS))
    first = Run.open(runs[0])
    counting = Retriever(first.catalogue, Tuner(first.catalogue, first.dataset, keep_seen).blend())
    others = {"the blend with no model": measure(counting, first.test_cases.with_history())}
    for name, metrics in (others | blended[0].baselines).items():
        row(name, *(f"{metrics[metric]:.4f}" for metric in METRICS))
    gains = (blended[0].gains[blended[0].rival].figure(metric) for metric in METRICS)
    row(f"seed 0 less {blended[0].rival}", *(f"{gain.low:+.4f} to {gain.high:+.4f}" for gain in gains))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--split", default="auto")
    parser.add_argument("--model")
    parser.add_argument("--preset")
    parser.add_argument("--keep", type=Path, help="A folder to leave the datasets and the runs in.")
    asked = parser.parse_args()
    for log in asked.logs:
        with tempfile.TemporaryDirectory() as scratch:
            main(log, asked.split, asked.model, asked.preset, Path(asked.keep or scratch, log))
