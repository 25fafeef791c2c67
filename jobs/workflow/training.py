"""Making a run from a dataset: fitting the model, choosing its blend, and writing the manifest last."""

import gc
import logging
import os
import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.parquet as pq

from shortlist.core.dataset import MIN_TARGETS, VOCABULARY, Dataset
from shortlist.core.environment import return_freed_memory
from shortlist.core.errors import UserError
from shortlist.core.locking import locked, sweep
from shortlist.core.manifest import MANIFEST
from shortlist.core.publishing import discard, replacing, write_whole
from shortlist.evaluation.blend_search import Tuner
from shortlist.evaluation.metrics import CUTOFFS, measure
from shortlist.models.config import CHECKPOINTS, TrainConfig
from shortlist.serving.retrieval.retriever import Model, Retriever

from .run_artefact import (
    HISTORY,
    ITEM_VECTORS,
    PLAN,
    SAVED_ENCODER,
    Plan,
    Run,
    RunManifest,
    catalogue_of,
    plan_of,
    stored_plan,
)
from .run_blend import choose_ranking, for_refit

if TYPE_CHECKING:
    from shortlist.models.encoder import Encoder
    from shortlist.models.live import LiveEncoder
    from shortlist.models.training.loop import Watch

logger = logging.getLogger(__name__)

_BRUTE_FORCE_ITEMS = 100_000
"""Beyond this, TFRS's copies of the table cost too much, and the retriever's own exact search is quicker."""
_PASSES_WITHOUT_VALIDATION = 5


def train_run(
    dataset: Dataset,
    folder: Path,
    config: TrainConfig,
    parent: Run | None = None,
    watch: Watch | None = None,
) -> Run:
    """Trains a run in `folder`, resumes the one that is there, or returns it if it is finished.

    Args:
        dataset: What to train and validate on.
        folder: The run's folder.
        config: From `resolve_config`.
        parent: The run to warm-start from.
        watch: Is told of training's progress, and may raise to stop it.
    """
    stored_plan(folder)  # Refuses someone else's folder before a lock file is put in it.
    with locked(folder):
        for place in (folder, folder / CHECKPOINTS):
            sweep(place)
        plan, stored = plan_of(dataset, config, parent), stored_plan(folder)
        if stored and stored != plan:
            raise UserError(
                f"{folder} holds a run of other data or settings; choose another --out, or delete it."
            )
        if RunManifest.marks(folder):
            logger.info("%s is already trained", folder)
            return Run.open(folder)
        return _train(dataset, folder, plan, parent, watch)


def steps_without_validation(dataset: Dataset, config: TrainConfig, parent: Run | None) -> int:
    """How many steps to train when there is no validation data to stop on.

    A warm start takes the largest of: one pass over the data; one pass for every 10% of the events that are
    new to it; and a quarter of its parent's steps.
    """
    from shortlist.models.inputs.data import steps_per_pass

    settings = config.sized_for(dataset.manifest).model_settings()
    one_pass = steps_per_pass(dataset.manifest.shards, settings.targets_per_step)
    if not parent or parent.config.family != config.family:  # Then a part of the model is untrained.
        return _PASSES_WITHOUT_VALIDATION * one_pass
    new_share = 1 - parent.manifest.events / dataset.manifest.training_events
    return max(one_pass, round(10 * new_share * one_pass), parent.manifest.steps // 4)


def _train(dataset: Dataset, folder: Path, plan: Plan, parent: Run | None, watch: Watch | None) -> Run:
    config = plan.config
    if config.learns and dataset.manifest.training_targets < MIN_TARGETS:
        raise UserError(
            f"Too few events: {dataset.path} has {dataset.manifest.training_targets} to learn from, "
            f"where {MIN_TARGETS} are needed; give a longer log."
        )
    write_whole(folder / PLAN, plan.model_dump_json(indent=2).encode())
    with replacing(folder / VOCABULARY) as unfinished:
        pq.write_table(dataset.vocabulary.table.select(["item_id"]), unfinished)

    tuner = None
    if dataset.manifest.split != "none":
        tuner = Tuner(catalogue_of(dataset), dataset, config.keep_seen)
    steps, encoder = _fit(dataset, folder, plan, tuner, parent, watch) if config.learns else (0, None)
    ranking, validation = choose_ranking(config, tuner, encoder, parent)
    if parent and not tuner:
        ranking = for_refit(ranking, parent, dataset)
    if dataset.replaced:
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
        raise UserError(f"{dataset.path} was replaced during training; train again into a new folder.")

    overlaps = parent is not None and config.learns and _may_have_seen_held_out(parent, dataset)
    if overlaps:
        logger.warning(
            "The warm start may have trained on this dataset's held-out events, which inflates metrics"
        )
    manifest = RunManifest(
        format_version=1
        if config.fits_format_1 and not dataset.manifest.item_file and ranking.blend.fits_format_1
        else 2,
        plan=plan,
        fingerprint=plan.fingerprint,
        dataset=dataset.path,
        dataset_from_run=None if "://" in dataset.path else os.path.relpath(dataset.path, folder.resolve()),
        blend=ranking.blend,
        desmil_weight=ranking.desmil_weight,
        steps=steps,
        events=dataset.manifest.training_events,
        validation=validation,
        trained_through=_trained_through(dataset, parent),
        may_have_seen_held_out=overlaps,
    )
    write_whole(folder / MANIFEST, manifest.to_bytes())
    return Run(folder, manifest)


def _fit(
    dataset: Dataset, folder: Path, plan: Plan, tuner: Tuner | None, parent: Run | None, watch: Watch | None
) -> tuple[int, LiveEncoder]:
    """The step of the best check, and the encoder as it was then."""
    from shortlist.models.live import LiveEncoder
    from shortlist.models.training.loop import WarmStart, fit, load_encoder

    config, warm = plan.config, None
    if not tuner and config.max_steps is None:
        config = config.model_copy(update={"max_steps": steps_without_validation(dataset, config, parent)})
    if parent:
        old_rows = parent.vocabulary.encode(dataset.vocabulary.item_ids)
        warm = WarmStart(parent.folder, old_rows, parent.manifest.steps)
    validate = partial(_validate, tuner, config) if tuner else None
    progress = fit(dataset, config, folder, validate, warm, watch)
    write_whole(folder / HISTORY, progress.model_dump_json(indent=2).encode())

    gc.collect()  # A Keras model holds reference cycles, which would keep its tables in memory.
    return_freed_memory()
    encoder = load_encoder(folder, dataset.manifest.items, config)
    if not config.is_built_in:
        _save_own_encoder(encoder, dataset, plan, folder)
    return progress.best.step, LiveEncoder(encoder)


def _validate(tuner: Tuner, config: TrainConfig, encoder: LiveEncoder) -> dict[str, float]:
    """The recall and NDCG of the model alone, on a sample of the validation cases."""
    vectors, index = encoder.item_vectors(), None
    # A joined model's queries share most of their coordinates. The retriever's own exact search multiplies
    # those once, whereas TFRS would do so for every query.
    if len(vectors) <= _BRUTE_FORCE_ITEMS and not config.is_joined:
        from shortlist.models.exact import BruteForceIndex

        index = BruteForceIndex(vectors)
    retriever = Retriever(tuner.catalogue, tuner.start.model_alone(), Model(encoder, vectors, index))
    metrics = measure(retriever, tuner.cases.sample(config.model_settings().validation_cases))
    # A small catalogue needs a smaller cut-off: among 50 items, every model has the same Recall@50.
    cutoff = max((k for k in CUTOFFS if 4 * k <= len(vectors)), default=1)
    return {name: metrics[f"{name}@{cutoff}"] for name in ("recall", "ndcg")}


def _save_own_encoder(encoder: Encoder, dataset: Dataset, plan: Plan, folder: Path) -> None:
    """Stores a user's own encoder as a SavedModel, so that using the run never imports their class."""
    from shortlist.models.export import write_saved_model

    discard(folder / SAVED_ENCODER)
    write_saved_model(encoder, dataset.vocabulary, plan.short_fingerprint, folder / SAVED_ENCODER)
    with replacing(folder / ITEM_VECTORS) as unfinished:
        np.save(unfinished, encoder.item_vectors())


def _trained_through(dataset: Dataset, parent: Run | None) -> int | None:
    """The latest time that this run or any before it has learned from; `None` if one had no times."""
    own = dataset.manifest.trained_through
    earlier = parent.manifest.trained_through if parent else own
    return None if own is None or earlier is None else max(own, earlier)


def _may_have_seen_held_out(parent: Run, dataset: Dataset) -> bool:
    """Whether `parent` may have trained on the validation or test events of `dataset`."""
    if dataset.manifest.split == "none":
        return False
    if parent.manifest.plan.dataset_fingerprint == dataset.manifest.fingerprint:
        return parent.manifest.may_have_seen_held_out
    through, held_out_from = parent.manifest.trained_through, dataset.manifest.held_out_from
    return through is None or held_out_from is None or through >= held_out_from
