"""`shortlist tune`."""

import gc
import logging
import math
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from shortlist.core.dataset import Dataset
from shortlist.core.errors import UserError
from shortlist.core.manifest import Record
from shortlist.core.publishing import local_path, write_whole
from shortlist.evaluation.blend_search import merit
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.settings import chosen_settings, resolve_config
from shortlist.jobs.workflow.study import StudyManifest, open_study
from shortlist.models.config import SEARCH_SPACES, SWITCHES, TrainConfig, preset_settings

from .train import stored_plan, train_run

if TYPE_CHECKING:
    import optuna

logger = logging.getLogger(__name__)

BEST_CONFIG, _TRIAL = "config.yaml", "trial"


class Tuned(Record):
    config: Path
    trials: int
    """Finished, in this call and earlier ones."""
    best: dict[str, float]
    first: dict[str, float]
    """The validation metrics of the best trial, and of the starting settings."""


class _OutOfTime(Exception):
    pass


def tune(
    dataset: PathLike,
    out: PathLike,
    *,
    minutes: float = 30,
    trials: int | None = None,
    model: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Tuned:
    """Search for `minutes`, or until `trials` have ended in all. The same call again goes on from there.

    The settings that are given stay as they are. No test case is read.
    """
    deadline, folder = time.monotonic() + 60 * minutes, local_path(out)
    start, fixed = resolve_config(model, preset, config, settings, seed), chosen_settings(config, settings)
    if not minutes > 0 or (trials is not None and trials < 1):
        raise UserError("--minutes and --trials must be above 0.")
    if not start.learns:
        raise UserError(
            f"{start.model} has nothing that 'train' does not tune already; name a model that learns."
        )
    idle = {*fixed, *SWITCHES.get(start.model, {}), *start.idle_settings}

    from shortlist.models.dataset import open_dataset

    data = open_dataset(dataset)
    start = start.sized_for(data.manifest)
    space = {
        key: sorted({*values, getattr(start, key)}, key=lambda value: value or 0)
        for key, values in SEARCH_SPACES[start.family].items()
        if key not in idle
    }
    if data.manifest.split == "none":
        raise UserError(f"{dataset} has no validation cases; prepare it with another --split.")
    manifest = StudyManifest(dataset_fingerprint=data.manifest.fingerprint, config=start, space=space)
    most = min(trials or math.inf, math.prod(map(len, space.values())))
    with open_study(folder, manifest) as study:
        _write_best(folder / BEST_CONFIG, start, study)
        while time.monotonic() < deadline and len(_ended(study)) < most:
            _run_trial(study, data, start, space, folder / _TRIAL, deadline)
            _write_best(folder / BEST_CONFIG, start, study)
        if not (completed := _completed(study)):
            raise UserError(
                f"No trial ended in {minutes:g} minutes; run this again to go on, with more --minutes."
            )
        return Tuned(
            config=folder / BEST_CONFIG,
            trials=len(completed),
            best=study.best_trial.user_attrs,
            first=completed[0].user_attrs,
        )


def _completed(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    return [trial for trial in study.trials if trial.state.name == "COMPLETE"]


def _ended(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    """The completed and the pruned trials, but not those that a deadline or a kill cut short."""
    return [trial for trial in study.trials if trial.state.name in ("COMPLETE", "PRUNED")]


def _run_trial(
    study: optuna.Study,
    data: Dataset,
    start: TrainConfig,
    space: dict[str, list[Any]],
    folder: Path,
    deadline: float,
) -> None:
    import optuna

    from shortlist.models.training.loop import Diverged

    if (begun := stored_plan(folder)) or not _ended(study):
        study.enqueue_trial({key: getattr(begun.config if begun else start, key) for key in space})
    # Seeded by the trial's number, or a resumed study would propose its first trials again.
    study.sampler = optuna.samplers.TPESampler(
        n_startup_trials=6, seed=(start.seed + len(study.trials)) % 2**32
    )
    trial, checks = study.ask(), 0
    tried = {key: trial.suggest_categorical(key, values) for key, values in space.items()}
    if any(earlier.params == tried for earlier in _ended(study)):
        # Training is deterministic, so there is nothing to learn from it.
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
        shutil.rmtree(folder, ignore_errors=True)
        return
    if begun and any(getattr(begun.config, key) != value for key, value in tried.items()):
        # A kill left an earlier trial waiting in the queue, ahead of the one that this folder holds.
        shutil.rmtree(folder)

    def watch(recall: float | None) -> None:
        nonlocal checks
        if time.monotonic() > deadline:
            raise _OutOfTime
        if recall is not None:
            trial.report(recall, checks := checks + 1)
            if trial.should_prune():
                raise optuna.TrialPruned

    logger.info(
        "Trial %d: %s", len(_ended(study)) + 1, ", ".join(f"{key}={value}" for key, value in tried.items())
    )
    try:
        run = train_run(data, folder, TrainConfig.from_user(start.model_dump() | tried), watch=watch)
    except _OutOfTime:
        # Its folder stays, for the next call to resume.
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return
    except optuna.TrialPruned, Diverged:
        if not _ended(study):
            raise
        study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    else:
        assert run.manifest.validation
        for name, value in run.manifest.validation.items():
            trial.set_user_attr(name, value)
        study.tell(trial, merit(run.manifest.validation))
    shutil.rmtree(folder)
    gc.collect()  # Keras models hold reference cycles, which would keep each trial's tables in memory.


def _write_best(path: Path, start: TrainConfig, study: optuna.Study) -> None:
    """The model, the preset, and the settings that depart from it."""
    if not _completed(study):
        return
    usual = TrainConfig(**preset_settings(start.model, start.preset)).model_dump()
    best = start.model_dump() | study.best_params
    kept = {key: value for key, value in sorted(best.items()) if value != usual[key]}
    write_whole(
        path, yaml.safe_dump({"model": start.model, "preset": start.preset} | kept, sort_keys=False).encode()
    )
