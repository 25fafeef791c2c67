"""`shortlist run`: every stage, from a log to a release."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.dataset import MIN_TARGETS, DatasetManifest
from ..core.errors import UserError
from ..core.manifest import MANIFEST, Manifest
from ..core.publishing import entries, local_path, occupied, staging_name, write_whole
from ..evaluation.results import Evaluation
from ..models.config import TrainConfig
from ..pipelines.options import PrepareOptions
from ..pipelines.simulated import Shop
from ..serving import releases
from ..serving.index_choice import RECALL_TARGET
from .evaluating import evaluate_run
from .exporting import check_recall_target, export_run
from .paths import PathLike, Paths, path_list
from .reporting import REPORT, write_report
from .runs import Run
from .settings import resolve_config
from .training import plan_of, stored_plan, train_run

logger = logging.getLogger(__name__)


class JobManifest(Manifest):
    """Marks a folder whose runs `run` made, and so may replace."""

    kind: str = "job"


@dataclass(frozen=True)
class Outcome:
    evaluation: Evaluation | None
    """Of the held-out fit; `None` for the split `none`."""
    release: Path


def run(
    events: Paths = (),
    *,
    out: PathLike,
    refit: bool = True,
    model: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    warm_start: PathLike | None = None,
    recall_target: float = RECALL_TARGET,
    beam_options: Sequence[str] = (),
    **options: Any,
) -> Outcome:
    """Prepare, train, evaluate, refit on every event, and export. With no `events`, on a simulated shop."""
    folder, patterns, prepare_options = local_path(out), path_list(events), PrepareOptions.from_user(options)
    parent = Run.open(warm_start) if warm_start else None
    resolved = resolve_config(model, preset, config, settings, seed, parent.config if parent else None)
    if parent and parent.folder.resolve().is_relative_to(folder.resolve()):
        raise UserError(
            f"--warm-start {warm_start} lies in {out}, whose runs are replaced; choose another --out."
        )
    simulated = not patterns
    if simulated and prepare_options.items:
        raise UserError("--items was given, but no log; name the files of events too.")
    check_recall_target(recall_target)
    _check_output(folder, simulated)

    from ..models.dataset import open_dataset
    from ..pipelines.prepare import build_dataset

    if simulated:
        logger.info("No log was given, so this is a simulated shop: its shoppers and results are not real")
        log, items = Shop().write(folder / "simulated")
        patterns, prepare_options = [str(log)], prepare_options.model_copy(update={"items": str(items)})

    def fit(
        stage: Path, logs: list[str], options: PrepareOptions, config: TrainConfig, parent: Run | None
    ) -> Run:
        path, least = str(stage / "dataset"), MIN_TARGETS if config.learns else 0
        build_dataset(logs, path, options, beam_options, simulated=simulated, min_targets=least)
        write_whole(folder / MANIFEST, JobManifest().to_bytes())
        dataset = open_dataset(path)
        if stored_plan(stage / "run") != plan_of(dataset, config, parent):
            _discard(stage / "run")
        return train_run(dataset, stage / "run", config, parent)

    fitted = fit(folder, patterns, prepare_options, resolved, parent)
    data = fitted.dataset.manifest
    evaluation = evaluate_run(fitted) if data.split != "none" else None
    if evaluation:
        write_report(fitted, evaluation, folder / REPORT)
    else:
        (folder / REPORT).unlink(missing_ok=True)
    if evaluation and refit:
        logger.info("Refitting on every event")
        everything = prepare_options.model_copy(update={"split": "none", "cutoff": None})
        unbounded = resolved.model_copy(update={"max_steps": None})
        # The files that were evaluated, and not one that has come to match the glob since.
        fitted = fit(folder / "final", data.sources, everything, unbounded, fitted)
    else:
        _discard(folder / "final" / "run")
    return Outcome(evaluation, export_run(fitted, folder / "releases", evaluation, recall_target))


def _check_output(folder: Path, simulated: bool) -> None:
    """Refuses, before any work, a folder in which `run` would replace what no earlier `run` made."""
    kind = "the output of 'shortlist run'"
    if not JobManifest.marks(folder) and entries(folder, kind) - {"simulated", "dataset"}:
        raise occupied(folder, kind)
    dataset = folder / "dataset"
    if simulated and DatasetManifest.marks(dataset) and not DatasetManifest.load(dataset).simulated:
        raise UserError(
            f"No log was given, and {folder} holds the results of a real one; name the log's files."
        )

    from ..pipelines import staging

    for stage in (folder, folder / "final"):
        staging.check_output(str(stage / "dataset"))
        stored_plan(stage / "run")
    releases.check_output(folder / "releases")


def _discard(run_folder: Path) -> None:
    """Renames first, so that an interruption cannot leave half a run to be resumed."""
    if stored_plan(run_folder):
        logger.info("Discarding %s, which is of other data or settings", run_folder)
        shutil.rmtree(run_folder.rename(run_folder.with_name(staging_name())))
