"""Choosing a run's blend, from its validation cases and from the run that it continues."""

import logging
from typing import TYPE_CHECKING

from shortlist.evaluation.blend_search import Tuner, default_blend, interpolate
from shortlist.evaluation.metrics import measure
from shortlist.models.config import TrainConfig
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.retriever import Retriever

from .run_artefact import Run, exact_retriever

if TYPE_CHECKING:
    from shortlist.models.live import LiveEncoder

logger = logging.getLogger(__name__)

_EARLIER_USERS = 1_000
"""A warm start's blend counts for as much as this many validation users."""


def choose_blend(
    config: TrainConfig, tuner: Tuner | None, encoder: LiveEncoder | None, parent: Run | None
) -> tuple[Blend, dict[str, float] | None]:
    """The blend, and its validation metrics if there is a `tuner`. A counting baseline has no `encoder`."""
    # Each baseline is a blend of its own, so it cannot take over another model's.
    inherits = parent is not None and (config.learns or parent.config.model == config.model)
    start = parent.manifest.blend if parent and inherits else default_blend(config.model)
    if config.keep_seen is not None:
        start = start.model_copy(update={"keep_seen": config.keep_seen})
    if not tuner:
        return start, None

    def assemble(blend: Blend) -> Retriever:
        return (
            exact_retriever(tuner.catalogue, blend, encoder) if encoder else Retriever(tuner.catalogue, blend)
        )

    blend = tuner.blend(assemble) if encoder else tuner.baseline(config.model)
    if inherits:
        users = tuner.cases.shares.sum()
        blend = interpolate(start, blend, float(users / (users + _EARLIER_USERS)))
    validation = measure(assemble(blend), tuner.cases)
    logger.info(
        "Blend chosen on validation data (recall@50 %.4f): %s", validation["recall@50"], blend.describe()
    )
    return blend, validation
