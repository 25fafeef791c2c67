"""The joined model beside each of its parts alone, from one training for each log and seed.

No gradient passes between the parts, so each one's weights are those of a run of its own. A part alone is
given the check that its own validation prefers, and a blend of its own.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import READING, header, real_log, row
from shortlist.evaluation.blend_search import Tuner
from shortlist.evaluation.metrics import measure
from shortlist.jobs import prepare
from shortlist.jobs.workflow.run_artefact import Run, exact_retriever
from shortlist.jobs.workflow.settings import parse_assignments, resolve_config
from shortlist.jobs.workflow.training import train_run
from shortlist.models.config import LAST, TrainConfig
from shortlist.models.dataset import open_dataset
from shortlist.models.live import LiveEncoder
from shortlist.models.training.checkpoints import Checkpoint
from shortlist.models.training.loop import load_encoder
from shortlist.models.training.progress import Check, Progress
from shortlist.serving.retrieval.retriever import Retriever

METRICS = ("recall@50", "hr@10", "ndcg@10")


def trained(dataset: Path, folder: Path, config: TrainConfig) -> Run:
    """A run with a copy of every check's weights."""

    def keep(recall: float | None) -> None:
        if recall is not None:
            shutil.copyfile(folder / LAST, folder / f"check-{len([*folder.glob('check-*')]):03}.npz")

    return train_run(open_dataset(dataset), folder, config, watch=keep)


def alone(run: Run, tuner: Tuner, part: str) -> Retriever:
    config, checkpoints = TrainConfig(model=part), sorted(run.folder.glob("check-*"))
    encoder = getattr(load_encoder(run.folder, len(run.vocabulary), run.config), part)
    live, cases = LiveEncoder(encoder), tuner.cases.sample(config.model_settings().validation_cases)
    checks = []
    for number, path in enumerate(checkpoints):
        Checkpoint(path).load_encoder(encoder)
        found = measure(exact_retriever(run.catalogue, tuner.start.model_alone(), live), cases)
        checks.append(Check(step=number, seconds=0, terms={}, validation={"": found[f"{config.stop_on}@50"]}))
        if Progress(stop_on="", checks=checks).checks_without_gain(since=0) >= config.patience:
            break
    kept = Progress(stop_on="", checks=checks).best.step
    print(f"{part} keeps check {kept + 1} of", *(f"{check.validation['']:.4f}" for check in checks))
    Checkpoint(checkpoints[kept]).load_encoder(encoder)
    assemble = partial(exact_retriever, run.catalogue, encoder=live)
    return assemble(tuner.blend(assemble))


def main(log: str, split: str, seed: int, settings: dict[str, object], work: Path) -> None:
    if not (work / "dataset").exists():
        prepare(real_log(log), work / "dataset", split=split, **READING.get(log, {}))
    # ComiRec and DESMIL keep seen items.
    config = resolve_config("joined", None, None, settings | {"keep_seen": split == "users" or None}, seed)
    run = trained(work / "dataset", work / f"joined-{seed}", config)
    tuner, cases = Tuner(run.catalogue, run.dataset, config.keep_seen), run.test_cases.with_history()
    retrievers = {"joined": run.retriever()} | {part: alone(run, tuner, part) for part in ("dcrec", "desmil")}

    interests = run.retriever().retrieve(cases.sample(2_000).histories, 50).interest
    several = (interests.min(axis=1) < interests.max(axis=1)).mean()
    print(f"\n{run.manifest.steps} steps, desmil_weight {run.manifest.desmil_weight}")
    print(f"{several:.0%} of top-50 lists draw on two or more interests\n")
    header(f"{log}, seed {seed}", *(f"validation {name}" for name in METRICS), *METRICS)
    for name, retriever in retrievers.items():
        parts = measure(retriever, tuner.cases), measure(retriever, cases)
        row(name, *(f"{part[metric]:.4f}" for part in parts for metric in METRICS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--split", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, help="A folder to leave the datasets and the runs in.")
    asked = parser.parse_args()
    for log in asked.logs:
        with tempfile.TemporaryDirectory() as scratch:
            main(log, asked.split, asked.seed, parse_assignments(asked.set), Path(asked.keep or scratch, log))
