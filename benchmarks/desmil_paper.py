"""DESMIL as published, beside ComiRec: is the HSIC held down, and does recall then peak later and higher?

Usage: python -m benchmarks.desmil_paper FOLDER [--seeds 3] [--figure docs/desmil-curves.png]
The folder keeps the runs, so that the same command goes on where it stopped. No blend is used.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import header, real_log, row
from benchmarks.shift import difference, mean_of_seeds
from shortlist.core.dataset import Dataset
from shortlist.core.environment import claim_process
from shortlist.core.histories import Histories
from shortlist.evaluation.assessment import OVERALL, Assessor
from shortlist.evaluation.blend_search import Tuner
from shortlist.evaluation.metrics import measure
from shortlist.jobs import prepare
from shortlist.jobs.workflow.run_artefact import catalogue_of, exact_retriever
from shortlist.models.config import BEST, TrainConfig
from shortlist.models.dataset import training_histories
from shortlist.models.desmil.weighting import coordinate_hsic
from shortlist.models.live import LiveEncoder
from shortlist.models.training.checkpoints import recent_weights
from shortlist.models.training.loop import fit, load_encoder
from shortlist.models.training.progress import Progress
from shortlist.serving.retrieval.retriever import Retriever

import tensorflow as tf  # isort: skip

EXPERIMENTS = (("beauty", "users"), ("sports", "users"), ("beauty", "ood"))
ARMS = {
    "comirec": {"model": "comirec"},
    "desmil": {"model": "desmil"},
    "shuffled": {"model": "desmil", "shuffle_weights": True},
}
OOD_STOPPING = {"max_steps": 12_000, "patience": 12}
"""Recall peaks early on this split, and the paper's effect begins after 10,000 steps."""
HSIC_USERS = 1_024


class Trained(NamedTuple):
    progress: Progress
    retriever: Retriever
    weights: np.ndarray | None
    """Of the latest examples before the best check."""


def hsic(encoder: LiveEncoder, histories: Histories, bandwidth: float) -> float:
    """Unweighted, as in the paper's curves."""
    interests = tf.constant(encoder.encode(histories)[..., :-1])
    return float(tf.reduce_mean(coordinate_hsic(interests, tf.ones(len(interests)), bandwidth)))


def train(dataset: Dataset, arm: str, seed: int, folder: Path) -> Trained:
    """As `shortlist train --preset paper` does it, with the HSIC of training histories at each check."""
    is_ood = dataset.manifest.split == "ood"
    config = TrainConfig(preset="paper", seed=seed, **ARMS[arm], **OOD_STOPPING if is_ood else {})
    catalogue, histories = catalogue_of(dataset), training_histories(dataset, HSIC_USERS)
    tuner = Tuner(catalogue, dataset, keep_seen=True)
    cases, alone = tuner.cases.sample(config.model_settings().validation_cases), tuner.start.model_alone()

    def validate(encoder: LiveEncoder) -> dict[str, float]:
        recall = measure(exact_retriever(catalogue, alone, encoder), cases)["recall@50"]
        return {"recall": recall, "unweighted_hsic": hsic(encoder, histories, config.settings["bandwidth"])}

    progress = fit(dataset, config, folder, validate)
    encoder = LiveEncoder(load_encoder(folder, len(catalogue), config))
    return Trained(progress, exact_retriever(catalogue, alone, encoder), recent_weights(folder / BEST))


def curve(runs: list[Trained], name: str) -> tuple[list[int], np.ndarray]:
    """The mean over the seeds, as far as all of them ran."""
    checks = list(zip(*(run.progress.checks for run in runs), strict=False))
    return [same[0].step for same in checks], np.mean(
        [[c.validation[name] for c in same] for same in checks], 1
    )


def report(dataset: Dataset, arms: dict[str, list[Trained]]) -> None:
    assessor = Assessor(dataset, dataset.cases("test"))
    tested = {
        arm: mean_of_seeds(assessor, [run.retriever for run in runs], True) for arm, runs in arms.items()
    }
    shared_checks = min(len(run.progress.checks) for runs in arms.values() for run in runs)
    header(
        "Model",
        "Peak steps",
        "Validation peak",
        "HSIC, step",
        "Weights over 0.8, under 0.1",
        "Test",
        "Less comirec",
    )
    for arm, runs in arms.items():
        peaks = [max(run.progress.checks, key=lambda check: check.validation["recall"]) for run in runs]
        steps, hsics = curve(runs, "unweighted_hsic")
        weights = np.concatenate([np.ones(1) if run.weights is None else run.weights for run in runs])
        row(
            arm,
            ", ".join(f"{peak.step:,}" for peak in peaks),
            f"{np.mean([peak.validation['recall'] for peak in peaks]):.4f}",
            f"{hsics[shared_checks - 1]:.2e}, {steps[shared_checks - 1]:,}",
            f"{np.mean(weights > 0.8):.0%}, {np.mean(weights < 0.1):.1%}",
            f"{tested[arm].estimates[OVERALL]['recall@50'].value:.4f}",
            difference(tested[arm], tested["comirec"], OVERALL, "recall@50"),
        )
    for group in (group for group in tested["desmil"].estimates if group[0] == "shift"):
        gaps = (
            f"less {arm} {difference(tested['desmil'], tested[arm], group, 'recall@50')}"
            for arm in arms
            if arm != "desmil"
        )
        print(f"{group[1]}: desmil", *gaps)


def draw(results: dict[str, dict[str, list[Trained]]], path: Path) -> None:
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    axes = figure.subplots(2, len(results), sharex="col", squeeze=False)
    for column, (title, arms) in zip(axes.T, results.items(), strict=True):
        for plot, name in zip(column, ("unweighted_hsic", "recall"), strict=True):
            for (arm, runs), style in zip(arms.items(), ("-", "--", ":"), strict=False):
                steps, values = curve(runs, name)
                plot.plot(np.array(steps) / 1_000, values, style, label=arm)
        column[0].set(title=title, ylim=0)
        column[0].ticklabel_format(axis="y", scilimits=(0, 0))
        column[1].set_xlabel("Thousands of steps")
    axes[0, 0].set_ylabel("HSIC in training")
    axes[1, 0].set_ylabel("Validation Recall@50")
    axes[0, -1].legend()
    figure.savefig(path, dpi=90)


def main(work: Path, seeds: int, figure: Path | None) -> None:
    claim_process()
    results = {}
    for log, split in EXPERIMENTS:
        folder = work / f"{log}-{split}"
        if not (folder / "dataset").exists():
            prepare(real_log(log), folder / "dataset", split=split)
        dataset = Dataset(str(folder / "dataset"))
        results[f"{log}, {split} split"] = arms = {
            arm: [train(dataset, arm, seed, folder / f"{arm}-{seed}") for seed in range(seeds)]
            for arm in ARMS
            if split == "ood" or arm != "shuffled"
        }
        print(f"\n{log}, {split} split\n")
        report(dataset, arms)
    if figure:
        draw(results, figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--figure", type=Path)
    main(**vars(parser.parse_args()))
