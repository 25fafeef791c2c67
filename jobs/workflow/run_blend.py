"""Choosing how a run ranks, from its validation cases and from the run that it continues."""

import logging
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from shortlist.core.dataset import Dataset
from shortlist.core.errors import UserError
from shortlist.evaluation.blend_search import Tuner, default_blend, interpolate
from shortlist.evaluation.calibration import new_item_offset, offset_after_refit
from shortlist.evaluation.metrics import measure
from shortlist.models.config import TrainConfig
from shortlist.models.joined.config import START_WEIGHT
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.retriever import Retriever

from .run_artefact import Run, exact_retriever

if TYPE_CHECKING:
    from shortlist.models.live import LiveEncoder

logger = logging.getLogger(__name__)

_EARLIER_USERS = 1_000
"""The earlier run's ranking is averaged with the newly tuned one, weighted as this many validation users."""


class Ranking(NamedTuple):
    blend: Blend
    desmil_weight: float | None = None
    """DESMIL's share of a joined model's score."""

    def moved_to(self, other: Ranking, share: float) -> Ranking:
        """The ranking that lies `share` of the way to `other`."""
        weight = other.desmil_weight
        if weight is not None and self.desmil_weight is not None:
            weight = self.desmil_weight + share * (weight - self.desmil_weight)
        return Ranking(interpolate(self.blend, other.blend, share), weight)


def choose_ranking(
    config: TrainConfig, tuner: Tuner | None, encoder: LiveEncoder | None, parent: Run | None
) -> tuple[Ranking, dict[str, float] | None]:
    """The ranking, and its validation metrics if there is a `tuner`. A counting baseline has no `encoder`."""
    # Each baseline is a blend of its own, so it cannot take over another model's.
    if parent and not (config.learns or parent.config.model == config.model):
        parent = None
    start = _starting_ranking(config, parent)
    if not tuner:
        return start, None

    def assemble(
        blend: Blend, desmil_weight: float | None, catalogue: Catalogue = tuner.catalogue
    ) -> Retriever:
        if not encoder:
            return Retriever(catalogue, blend)
        if desmil_weight is not None:
            encoder.set_desmil_weight(desmil_weight)
        return exact_retriever(catalogue, blend, encoder)

    if not encoder:
        ranking = Ranking(tuner.baseline(config.model))
    elif start.desmil_weight is not None and config.settings["desmil_weight"] is None:
        ranking = Ranking(*tuner.blend_and_mixture(assemble, start.desmil_weight))
    else:
        ranking = start._replace(blend=tuner.blend(partial(assemble, desmil_weight=start.desmil_weight)))
    if encoder and tuner.full_catalogue.new_items:
        offset = new_item_offset(assemble(*ranking, tuner.full_catalogue), tuner.full_cases)
        ranking = ranking._replace(blend=ranking.blend.replace(new_items=offset))
    if parent:
        users = tuner.cases.shares.sum()
        ranking = start.moved_to(ranking, float(users / (users + _EARLIER_USERS)))

    validation = measure(assemble(*ranking, tuner.full_catalogue), tuner.full_cases)
    recall, (blend, weight) = validation["recall@50"], ranking
    mixture = "" if weight is None else f"DCRec x {1 - weight:.2g}, DESMIL x {weight:.2g}, "
    logger.info("Blend chosen on validation data (recall@50 %.4f): %s%s", recall, mixture, blend.describe())
    return ranking, validation


def for_refit(ranking: Ranking, parent: Run, dataset: Dataset) -> Ranking:
    """The ranking that `parent` chose on validation data, once `dataset` has trained on those events too."""
    if parent.manifest.validation and parent.config.learns and dataset.manifest.item_file:
        with suppress(UserError):  # A run can warm-start another after its dataset has gone.
            offset = offset_after_refit(
                ranking.blend.new_items, parent.dataset.full_vocabulary, dataset.full_vocabulary
            )
            return ranking._replace(blend=ranking.blend.replace(new_items=offset))
    return ranking


def _starting_ranking(config: TrainConfig, parent: Run | None) -> Ranking:
    """What the user has set, or else what the warm start has, or else the default."""
    blend = parent.manifest.blend if parent else default_blend(config.model)
    if config.keep_seen is not None:
        blend = blend.replace(keep_seen=config.keep_seen)
    if not config.is_joined:
        return Ranking(blend)
    weights = config.settings["desmil_weight"], parent.manifest.desmil_weight if parent else None
    return Ranking(blend, next((weight for weight in weights if weight is not None), START_WEIGHT))
