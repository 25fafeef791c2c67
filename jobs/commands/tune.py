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
from shortlist.evaluation.blend_search import objective
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.run_artefact import stored_plan
from shortlist.jobs.workflow.settings import chosen_settings, resolve_config
from shortlist.jobs.workflow.study import StudyManifest, open_study
from shortlist.jobs.workflow.training import train_run
from shortlist.models.config import TrainConfig

if TYPE_CHECKING:
    import optuna

logger = logging.getLogger(__name__)

BEST_CONFIG, _TRIAL = "config.yaml", "trial"


class Tuned(Record):
    """The outcome of a study so far."""

    config: Path
    """A file of the best trial's settings, for `train`."""
    trials: int
    """How many trials have completed, in this call and earlier ones."""
    best: dict[str, float]
    """The validation metrics of the best trial."""
    first: dict[str, float]
    """The validation metrics of the starting settings."""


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
    """Search for the settings with the best validation metrics. Calling it again resumes the search.

    No test case is read.

    Args:
        dataset: The folder or URL that `prepare` wrote. It needs validation cases.
        out: The study's folder: new, empty, or holding the same study.
        minutes: How long this call searches. A trial that is cut short resumes in the next call.
        trials: Stop once so many trials have ended, counting those of earlier calls.
        model: The model's name, as for `train`. It must be one that learns, not a counting baseline.
        preset: The preset that the first trial has.
        config: A YAML or JSON file of settings, which are not searched.
        settings: More settings that are not searched. They override the file's.
        seed: The seed of every trial's training, and of the search.

    Returns:
        The best and the first trial's metrics, and the path of a config file with the best settings.

    Raises:
        UserError: If a setting is wrong, `out` holds something else, or no trial has ended yet.

    Example:
        >>> tuned = tune("dataset", "study", minutes=60, model="dcrec")
        >>> train("dataset", "run", config=tuned.config)
    """
    deadline, folder = time.monotonic() + 60 * minutes, local_path(out)
    start, fixed = resolve_config(model, preset, config, settings, seed), chosen_settings(config, settings)
    if not minutes > 0 or (trials is not None and trials < 1):
        raise UserError("--minutes and --trials must be above 0.")
    if not start.learns:
        raise UserError(
            f"{start.model} has nothing that 'train' does not tune already; name a model that learns."
        )

    from shortlist.models.dataset import open_dataset

    data = open_dataset(dataset)
    start = start.sized_for(data.manifest)
    space = _search_space(start, set(fixed))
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


def _search_space(start: TrainConfig, fixed: set[str]) -> dict[str, list[Any]]:
    """The values to try for each setting that is searched. They include the starting value."""
    settings = start.model_settings()
    return {
        key: sorted({*values, start.settings[key]}, key=lambda value: (value is not None, value))
        for key, values in settings.search_space.items()
        if key not in fixed | settings.unused_settings
    }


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
    """Trains one trial in `folder`: the interrupted one that is there, the starting settings, or new ones."""
    import optuna

    from shortlist.models.training.loop import Diverged

    if (begun := stored_plan(folder)) or not _ended(study):
        study.enqueue_trial({key: getattr(begun.config if begun else start, key) for key in space})
    # Seeded by the trial's number, or a resumed study would propose its first trials again.
    study.sampler = optuna.samplers.TPESampler(
        n_startup_trials=6, seed=(start.settings["seed"] + len(study.trials)) % 2**32
    )
    trial, checks = study.ask(), 0
    tried = {key: trial.suggest_categorical(key, values) for key, values in space.items()}
    if any(earlier.params == tried for earlier in _ended(study)):
        # Training is deterministic, so a repeat of an earlier trial would teach nothing.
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
        run = train_run(data, folder, TrainConfig.from_user(start.as_stored() | tried), watch=watch)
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
        study.tell(trial, objective(run.manifest.validation))
    shutil.rmtree(folder)
    gc.collect()  # Keras models hold reference cycles, which would keep each trial's tables in memory.


def _write_best(path: Path, start: TrainConfig, study: optuna.Study) -> None:
    """Writes the best trial's model and preset, and those of its settings that differ from the preset's."""
    if not _completed(study):
        return
    usual = TrainConfig.from_user({"model": start.model, "preset": start.preset}).as_stored()
    best = start.as_stored() | study.best_params
    kept = {key: value for key, value in sorted(best.items()) if value != usual[key]}
    write_whole(
        path, yaml.safe_dump({"model": start.model, "preset": start.preset} | kept, sort_keys=False).encode()
    )
