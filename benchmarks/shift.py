"""DCRec beside SASRec, by popularity and by history length: means of three seeds, with paired intervals.

Usage: python -m benchmarks.shift views LOG [FOLDER]. The folder keeps the runs. No blend is used.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import header, real_log, row
from shortlist.evaluation.assessment import OVERALL, Assessment, Assessor
from shortlist.evaluation.bootstrap import Estimate
from shortlist.jobs import prepare, train
from shortlist.jobs.commands.evaluate import assessor_of
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.retrieval.retriever import Retriever


def trained(work: Path, name: str, model: str, settings: dict[str, object], seed: int) -> Run:
    train(work / "dataset", work / f"{name}-{seed}", model=model, settings=settings, seed=seed)
    return Run.open(work / f"{name}-{seed}")


def mean_of_seeds(assessor: Assessor, retrievers: list[Retriever], keep_seen: bool) -> Assessment:
    def mean(*parts: Estimate) -> Estimate:
        resampled = np.mean([part.resampled for part in parts], axis=0)
        return Estimate(float(np.mean([part.value for part in parts])), resampled, parts[0].users)

    return Assessment.combined([assessor.assess(retriever, keep_seen) for retriever in retrievers], mean)


def difference(first: Assessment, second: Assessment, group: tuple[str, str], metric: str) -> str:
    figure = (first.estimates[group][metric] - second.estimates[group][metric]).figure
    return f"{figure.value:+.4f} ({figure.low:+.4f} to {figure.high:+.4f})"


def views(work: Path) -> None:
    runs = [[trained(work, model, model, {}, seed) for seed in range(3)] for model in ("dcrec", "sasrec")]
    retrievers = [[run.retriever(blend=False) for run in seeds] for seeds in runs]
    protocols = [
        [mean_of_seeds(assessor_of(runs[0][0], negatives), seeds, keep_seen) for seeds in retrievers]
        for negatives, keep_seen in (("pop100", True), ("all", False))
    ]
    header("Group", "Users", "NDCG@10, pop100", "Less sasrec", "NDCG@10, all items", "Less sasrec")
    for group, named in protocols[0][0].estimates.items():
        cells = (
            cell
            for ours, theirs in protocols
            for cell in (
                f"{ours.estimates[group]['ndcg@10'].value:.4f}",
                difference(ours, theirs, group, "ndcg@10"),
            )
        )
        row("all" if group == OVERALL else ": ".join(group), f"{named['ndcg@10'].users:,}", *cells)


def main(log: str, work: Path) -> None:
    prepare(real_log(log), work / "dataset", split="leave-one-out", valid_users=0.05)
    views(work)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[2], Path([*sys.argv, scratch][3]))
