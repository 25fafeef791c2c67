"""The two papers' claims beyond accuracy, without the blend: means of three seeds, with paired intervals.

Usage: python -m benchmarks.shift weights LOG    DESMIL's weights on, off and shuffled, on the `ood` test part
       python -m benchmarks.shift screen LOG     other settings of them, on its validation part, one seed
       python -m benchmarks.shift views LOG      DCRec beside SASRec, by popularity and by history length
LOG may be `simulated`. A third argument names a folder that keeps the runs, and whose runs are used again.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import header, real_log, row
from shortlist.core.dataset import Dataset
from shortlist.evaluation.assessment import OVERALL, Assessment, Assessor
from shortlist.evaluation.blend_search import Tuner
from shortlist.evaluation.bootstrap import Estimate
from shortlist.evaluation.metrics import measure
from shortlist.jobs import prepare, train
from shortlist.jobs.commands.evaluate import assessor_of
from shortlist.jobs.workflow.run_artefact import Run, catalogue_of, exact_retriever
from shortlist.models.config import TrainConfig
from shortlist.models.desmil.weighting import BatchWeights, batch_hsic
from shortlist.models.live import LiveEncoder
from shortlist.models.training.loop import fit, load_encoder
from shortlist.pipelines.simulated import Shop
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.retriever import Retriever

import tensorflow as tf  # isort: skip

SHIFTED = Shop(users=12_000, items=4_320, events=240_000, linked=0.9)
WEIGHTS = {"on": {}, "off": {"weighting": "off"}, "shuffled": {"shuffle_weights": True}}
SCREENED = [
    {"weighting": "off"},
    {"hsic_strength": 1},
    {"hsic_strength": 10},
    {"hsic_strength": 100, "weight_step": 0.1},
    {"hsic_strength": 10, "bandwidth": 2},
    {"hsic_strength": 30, "bandwidth": 0.5, "fourier_features": 64},
    {"weighting": "coordinates", "bandwidth": 0.15, "weight_step": 3},
    {"interests": 2, "weighting": "off"},
    {"interests": 2, "hsic_strength": 30},
]
SCREEN_BASE = {"hsic_strength": 1, "bandwidth": 1, "max_steps": 1_000, "validate_every": 500}
STEPS = 1_200


def hsic(retriever: Retriever, dataset: Dataset) -> float:
    """Between the interests of validation histories, unweighted, by one fixed kernel for every run."""
    interests = retriever.interests(dataset.cases("valid").sample(4_096).histories.known())[..., :-1]
    features = BatchWeights(interests.shape[-1], fourier_features=64, bandwidth=1).features(
        tf.constant(interests)
    )
    return float(batch_hsic(features, tf.fill([len(interests)], 1 / len(interests))))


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


def screen(work: Path) -> None:
    header("Settings", "Validation Recall@50", "HSIC")
    for number, settings in enumerate(SCREENED):
        run = trained(work, f"screen-{number}", "desmil", SCREEN_BASE | settings, 0)
        recall = measure(run.retriever(blend=False), run.dataset.cases("valid"))["recall@50"]
        row(settings, f"{recall:.4f}", f"{hsic(run.retriever(), run.dataset):.4f}")


def weights(work: Path) -> None:
    """Every run takes the same steps, so that only the weights differ."""
    dataset = Dataset(str(work / "dataset"))
    catalogue, assessor = catalogue_of(dataset), Assessor(dataset, dataset.cases("test"))

    def fitted(name: str, seed: int) -> Retriever:
        config, folder = (
            TrainConfig(model="desmil", **WEIGHTS[name], seed=seed, max_steps=STEPS, validate_every=STEPS),
            work / f"{name}-{seed}",
        )
        fit(dataset, config, folder, None)
        return exact_retriever(catalogue, Blend(), LiveEncoder(load_encoder(folder, len(catalogue), config)))

    runs = {name: [fitted(name, seed) for seed in range(3)] for name in WEIGHTS}
    keep_seen = Tuner(catalogue, dataset).start.keep_seen
    on, *others = (mean_of_seeds(assessor, seeds, keep_seen) for seeds in runs.values())
    header("z", "Users", "Recall@50", "Less off", "Less shuffled")
    for group in (group for group in on.estimates if group[0] == "shift"):
        own = on.estimates[group]["recall@50"]
        row(
            group[1],
            f"{own.users:,}",
            f"{own.value:.4f}",
            *(difference(on, other, group, "recall@50") for other in others),
        )
    for name, seeds in runs.items():
        print(f"HSIC, weights {name}, by seed:", *(f"{hsic(run, dataset):.4f}" for run in seeds))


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


def main(part: str, log: str, work: Path) -> None:
    events = SHIFTED.write(work)[0] if log == "simulated" else real_log(log)
    split = {"split": "leave-one-out", "valid_users": 0.05} if part == "views" else {"split": "ood"}
    prepare(events, work / "dataset", **split)
    {"weights": weights, "screen": screen, "views": views}[part](work)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:3], Path([*sys.argv, scratch][3]))
