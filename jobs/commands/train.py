"""`shortlist train`."""

from collections.abc import Mapping
from typing import Any

from shortlist.core.publishing import local_path
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.run_artefact import Run, RunManifest, plan_of, stored_plan
from shortlist.jobs.workflow.settings import chosen_settings, resolve_config
from shortlist.jobs.workflow.training import train_run
from shortlist.models.format1 import FIRST_PAPER_PRESETS


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    model: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    warm_start: PathLike | None = None,
) -> RunManifest:
    """Train a model and choose its blend. The same call again resumes an interrupted run.

    Args:
        dataset: The folder or URL that `prepare` wrote.
        out: The run's folder: new, empty, or holding an earlier attempt at the same run.
        model: "joined" (the default), "sasrec", "dcrec", "desmil", "comirec", "two-tower", "neighbours",
            "popular" or "repeat"; or your own class, as "module:Class".
        preset: "default", or "paper" for the published settings.
        config: A YAML or JSON file of settings, which override the preset's.
        settings: Settings that override the file's. docs/training.md lists them.
        seed: The seed of the initial weights, the batches and the negatives. 0 by default.
        warm_start: An earlier run, whose settings and weights this one starts from.

    Returns:
        The run's manifest, with its resolved settings, its blend and its validation metrics.

    Raises:
        UserError: If a setting is wrong, or `out` holds something else.

    Example:
        >>> run = train("dataset", "run", model="desmil", settings={"interests": 2})
        >>> run.validation["recall@50"]
    """
    parent = Run.open(warm_start) if warm_start else None
    resolved = resolve_config(model, preset, config, settings, seed, parent.config if parent else None)

    from shortlist.models.dataset import open_dataset

    opened, folder = open_dataset(dataset), local_path(out)
    # `out` may hold a run with the `paper` values of `FIRST_PAPER_PRESETS`. Only the same settings can resume
    # it, so those values are used if they match its stored plan.
    if resolved.preset == "paper" and (first := FIRST_PAPER_PRESETS.get(resolved.model)):
        as_first = resolve_config(
            resolved.model, "paper", None, first | chosen_settings(config, settings), seed
        )
        if stored_plan(folder) == plan_of(opened, as_first, parent):
            resolved = as_first
    return train_run(opened, folder, resolved, parent).manifest
