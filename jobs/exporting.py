"""`shortlist export`."""

import logging
from functools import partial
from pathlib import Path

from ..core.errors import UserError
from ..core.publishing import local_path
from ..pipelines.times import format_time
from ..serving.release import Measured, ReleaseManifest, publish_release
from .evaluating import Evaluation
from .paths import PathLike
from .runs import Run

logger = logging.getLogger(__name__)


def export(run: PathLike, out: PathLike, *, allow_held_out: bool = False) -> Path:
    """Publish a run as the next release in `out`, and return that release's folder."""
    opened = Run.open(run)
    if opened.dataset.manifest.split != "none" and not allow_held_out:
        raise UserError(
            f"{run} held events out, so its release would lack the newest items; refit it with "
            "'prepare --split none' and 'train --warm-start', or pass --allow-held-out."
        )
    return export_run(opened, local_path(out))


def export_run(run: Run, releases: Path, evaluation: Evaluation | None = None) -> Path:
    data = run.dataset.manifest
    held_out, measured = data.split != "none", None
    if evaluation:
        fit = "this release" if held_out else "the held-out fit that this release was refit from"
        measured = Measured(
            of=fit, split=evaluation.protocol.split, users=evaluation.users, metrics=evaluation.metrics
        )
    manifest = ReleaseManifest(
        model=run.config.model,
        blend=run.manifest.blend,
        items=data.items,
        simulated=data.simulated,
        trained_through=None if data.trained_through is None else format_time(data.trained_through),
        held_out=held_out,
        steps=run.manifest.steps,
        measured=measured,
    )
    if run.config.learns:
        from ..models.saved_model import write_saved_model

        write_encoder = partial(write_saved_model, run.encoder, run.catalogue.vocabulary)
        folder = publish_release(
            releases, manifest, run.catalogue, run.encoder.item_vectors().numpy(), write_encoder
        )
    else:
        folder = publish_release(releases, manifest, run.catalogue)
    logger.info("Published %s", folder)
    return folder
