"""`shortlist run`: every stage, from a log to a release."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from shortlist.core.errors import UserError
from shortlist.core.publishing import local_path
from shortlist.jobs.paths import Events, PathLike, path_list
from shortlist.jobs.workflow.job_folder import KEEP_RELEASES, JobFolder
from shortlist.jobs.workflow.nightly import Job, Outcome
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.pipelines.options import PrepareArguments, PrepareOptions
from shortlist.serving.index.choice import RECALL_TARGET

from .export import check_recall_target


def run(
    events: Events = (),
    *,
    out: PathLike,
    refit: bool = True,
    fresh: bool = False,
    force: bool = False,
    keep_releases: int = KEEP_RELEASES,
    model: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    warm_start: PathLike | None = None,
    recall_target: float = RECALL_TARGET,
    beam_options: Sequence[str] = (),
    **options: Unpack[PrepareArguments],
) -> Outcome:
    """Prepare, train, evaluate, refit on every event, and export.

    In a folder that has a release, training continues from it, and the next release must pass a gate.

    Args:
        events: The log: paths, globs, folders, URLs or a table in memory. With none, a simulated shop.
        out: The folder for the datasets, the runs, the releases and the report.
        refit: Train on the held-out events too before exporting.
        fresh: Train from nothing, not from the live release.
        force: Publish even if the gate refuses.
        keep_releases: How many of the newest releases to keep; at least 2.
        model: The model's name, as for `train`.
        preset: A named group of settings, as for `train`.
        config: A YAML or JSON file of settings.
        settings: Single settings, which override the file's.
        seed: The seed of training.
        warm_start: A run outside `out`, to start from whenever the live release is not continued.
        recall_target: The share of exact search's top 50 that the index must keep.
        beam_options: Beam's command-line options.
        **options: How to read and split the log, as for `prepare`.

    Returns:
        Whether a release was published, which one is live, and the findings of the gate and the evaluation.

    Example:
        >>> from shortlist import jobs
        >>> outcome = jobs.run("logs/*.parquet", out="job", items="products.csv")  # doctest: +SKIP
        >>> outcome.status, outcome.release  # doctest: +SKIP
        ('published', PosixPath('job/releases/1'))
    """
    folder, patterns = JobFolder(local_path(out)), path_list(events)
    prepare_options = PrepareOptions.from_user(options)
    parent = Run.open(warm_start) if warm_start else None
    resolved = resolve_config(model, preset, config, settings, seed, parent.config if parent else None)
    if parent and parent.folder.resolve().is_relative_to(folder.path.resolve()):
        raise UserError(
            f"--warm-start {warm_start} lies in {out}, whose runs are replaced; leave it out to continue "
            "from the live release."
        )
    if keep_releases < 2:
        raise UserError(
            f"--keep-releases is {keep_releases}; keep at least 2, so that a rollback is possible."
        )
    if not patterns and prepare_options.items:
        raise UserError("--items was given, but no log; name the files of events too.")
    check_recall_target(recall_target)

    with folder.held(simulated=not patterns):
        job = Job(folder, patterns, prepare_options, beam_options, resolved, parent, refit, recall_target)
        outcome = job.run(fresh, force)
        if outcome.status != "refused":
            folder.prune(outcome.release, keep_releases)
        return outcome
