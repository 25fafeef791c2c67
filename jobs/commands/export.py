"""`shortlist export`."""

import logging
import shutil
from pathlib import Path

from shortlist.core.errors import UserError
from shortlist.core.items import ATTRIBUTES, ITEM_SETTINGS, TEXT_VECTORS
from shortlist.core.log_summary import LogProfile
from shortlist.core.publishing import local_path
from shortlist.core.times import format_time
from shortlist.evaluation.results import Evaluation
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.index.choice import FLAT, RECALL_TARGET, SAMPLE, IndexReport
from shortlist.serving.release import ASSETS
from shortlist.serving.release_files import write_catalogue, write_index, write_stand_ins
from shortlist.serving.release_store import Measured, Origin, ReleaseManifest, publish

logger = logging.getLogger(__name__)


def export(
    run: PathLike, out: PathLike, *, allow_held_out: bool = False, recall_target: float = RECALL_TARGET
) -> Path:
    """Publish a run as the next release in a folder of releases. No gate checks it.

    Args:
        run: The folder of a finished run, whose dataset must still exist.
        out: The folder of numbered releases. It is made if need be.
        allow_held_out: Export a run even though its split kept events from it.
        recall_target: The share of exact search's top 50 that the index must keep; 1 asks for exact search.

    Returns:
        The new release's folder.

    Example:
        >>> from shortlist import jobs
        >>> jobs.export("job/final/run", "releases")  # doctest: +SKIP
        PosixPath('releases/1')
    """
    check_recall_target(recall_target)
    opened = Run.open(run)
    if opened.dataset.manifest.split != "none" and not allow_held_out:
        raise UserError(
            f"{run} held events out, so its release would lack the newest items; refit it with "
            "'prepare --split none' and 'train --warm-start', or pass --allow-held-out."
        )
    return export_run(opened, local_path(out), recall_target)


def check_recall_target(target: float) -> None:
    """Raises `UserError` unless `target` is above 0 and at most 1."""
    if not 0 < target <= 1:
        raise UserError(f"--recall-target is {target}; give a share above 0, or 1 for exact search.")


def export_run(
    run: Run,
    releases: Path,
    recall_target: float,
    evaluation: Evaluation | None = None,
    origin: Origin | None = None,
    log_profile: LogProfile | None = None,
    via: str | None = None,
) -> Path:
    """`export` without its checks, for a run that is already open.

    `shortlist run` also passes `evaluation`, `origin` and `log_profile`, which are stored in the release, and
    `via`, the name of the staging folder.
    """
    data, through = run.dataset.manifest, run.manifest.trained_through
    held_out, measured = data.split != "none", None
    if evaluation:
        fit = "this release" if held_out else "the held-out fit that this release was refit from"
        measured = Measured(
            of=fit, split=evaluation.protocol.split, users=evaluation.users, metrics=evaluation.metrics
        )

    def write(folder: Path) -> ReleaseManifest:
        write_catalogue(folder, run.catalogue)
        if data.item_file:
            is_encoded = any(feature.kind == "encoded text" for feature in data.item_file.features)
            for name in (ATTRIBUTES, ITEM_SETTINGS, *[TEXT_VECTORS] * is_encoded):
                (folder / name).write_bytes(run.dataset.read(name))
        if log_profile:
            log_profile.write(folder)
        return ReleaseManifest(
            format_version=1 if not data.item_file and run.manifest.blend.fits_format_1 else 2,
            model=run.config.model,
            blend=run.manifest.blend,
            items=len(run.catalogue),
            history=run.config.history if run.config.learns else None,
            fingerprint=run.short_fingerprint,
            index=_write_model(folder, run, recall_target) if run.config.learns else None,
            simulated=data.simulated,
            trained_through=None if through is None else format_time(through),
            held_out=held_out,
            steps=run.manifest.steps,
            measured=measured,
            origin=origin,
        )

    logger.info("Exporting %s", run.folder)
    folder = publish(releases, write, via)
    logger.info("Published %s", folder)
    return folder


def _write_model(folder: Path, run: Run, recall_target: float) -> IndexReport:
    from shortlist.models.dataset import training_histories
    from shortlist.models.export import EXTRAS, write_saved_model

    write_saved_model(run.encoder, run.vocabulary, run.short_fingerprint, folder)
    write_stand_ins(folder, run.catalogue)
    for config in ASSETS.glob("*.config"):
        shutil.copyfile(config, folder / EXTRAS / config.name)
    report = write_index(folder, run.retriever(), training_histories(run.dataset, SAMPLE), recall_target)
    if report.kind != FLAT:
        logger.info(
            f"Index: {report.kind} with {report.probes} probes keeps {report.recall:.1%} of the top 50, "
            f"in {report.milliseconds:.2f} ms a history against {report.exact_milliseconds:.2f}"
        )
    return report
