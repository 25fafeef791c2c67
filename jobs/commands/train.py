"""`shortlist train`."""

import gc
import logging
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from shortlist.core.dataset import MIN_TARGETS, VOCABULARY, Dataset
from shortlist.core.environment import return_freed_memory
from shortlist.core.errors import UserError
from shortlist.core.locking import locked, sweep
from shortlist.core.manifest import MANIFEST, digest
from shortlist.core.publishing import entries, local_path, occupied, replacing, write_whole
from shortlist.evaluation.blend_search import Tuner, towards, untuned
from shortlist.evaluation.metrics import CUTOFFS, measure
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.run_artefact import (
    HISTORY,
    PLAN,
    Plan,
    Run,
    RunManifest,
    catalogue_of,
    exact_retriever,
)
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models.config import CHECKPOINTS, TrainConfig
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.retriever import Model, Retriever

if TYPE_CHECKING:
    from shortlist.models.live import LiveEncoder
    from shortlist.models.training.loop import Watch

logger = logging.getLogger(__name__)

STOPPING_CASES = 3_000
_BRUTE_FORCE_ITEMS = 100_000
"""Beyond this, TFRS's copies of the table cost too much, and the retriever's own exact search is quicker."""
_BLIND_PASSES = 5
_EARLIER_USERS = 1_000
"""A warm start's blend counts for as much as this many validation users."""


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
    """Train a model and choose its blend. The same call again resumes an interrupted run."""
    parent = Run.open(warm_start) if warm_start else None
    resolved = resolve_config(model, preset, config, settings, seed, parent.config if parent else None)

    from shortlist.models.dataset import open_dataset

    return train_run(open_dataset(dataset), local_path(out), resolved, parent).manifest


def stored_plan(folder: Path) -> Plan | None:
    """The plan of the run in `folder`, finished or not. Refuses a folder that holds something else."""
    if not entries(folder, "a run"):
        return None
    try:
        return Plan.model_validate_json((folder / PLAN).read_bytes())
    except OSError, ValueError:
        raise occupied(folder, "a run") from None


def plan_of(dataset: Dataset, config: TrainConfig, parent: Run | None) -> Plan:
    return Plan(
        config=(config.sized_like(parent.config) if parent else config).sized_for(dataset.manifest),
        dataset_fingerprint=dataset.manifest.fingerprint,
        warm_start_fingerprint=parent.manifest.fingerprint if parent else None,
    )


def train_run(
    dataset: Dataset,
    folder: Path,
    config: TrainConfig,
    parent: Run | None = None,
    watch: Watch | None = None,
) -> Run:
    stored_plan(folder)
    with locked(folder):
        for place in (folder, folder / CHECKPOINTS):
            sweep(place)
        return _train_run(dataset, folder, config, parent, watch)


def _train_run(
    dataset: Dataset, folder: Path, config: TrainConfig, parent: Run | None, watch: Watch | None
) -> Run:
    plan, stored = plan_of(dataset, config, parent), stored_plan(folder)
    config = plan.config
    if stored and stored != plan:
        raise UserError(
            f"{folder} holds a run of other data or settings; choose another --out, or delete it."
        )
    if RunManifest.marks(folder):
        logger.info("%s is already trained", folder)
        return Run.open(folder)
    if config.learns and dataset.manifest.training_targets < MIN_TARGETS:
        raise UserError(
            f"Too few events: {dataset.path} has {dataset.manifest.training_targets} to learn from, "
            f"where {MIN_TARGETS} are needed; give a longer log."
        )
    write_whole(folder / PLAN, plan.model_dump_json(indent=2).encode())
    with replacing(folder / VOCABULARY) as partial:
        pq.write_table(dataset.vocabulary.table.select(["item_id"]), partial)

    tuner = None
    if dataset.manifest.split != "none":
        tuner = Tuner(catalogue_of(dataset), dataset, config.keep_seen)
    steps, encoder = _fit(dataset, folder, config, tuner, parent, watch) if config.learns else (0, None)
    blend, validation = _kept_blend(config, parent), None
    if tuner:
        blend, validation = _tune(tuner, config, encoder, blend if _same_kind(config, parent) else None)
    if dataset.replaced:
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
        raise UserError(f"{dataset.path} was replaced during training; train again into a new folder.")

    overlaps = parent is not None and config.learns and _may_overlap(parent, dataset)
    if overlaps:
        logger.warning(
            "The warm start may have trained on this dataset's held-out events, which inflates metrics"
        )
    manifest = RunManifest(
        plan=plan,
        fingerprint=digest(plan),
        dataset=dataset.path,
        dataset_from_run=None if "://" in dataset.path else os.path.relpath(dataset.path, folder.resolve()),
        blend=blend,
        steps=steps,
        events=dataset.manifest.training_events,
        validation=validation,
        trained_through=_trained_through(dataset, parent),
        may_have_seen_held_out=overlaps,
    )
    write_whole(folder / MANIFEST, manifest.to_bytes())
    return Run(folder, manifest)


def blind_steps(dataset: Dataset, config: TrainConfig, parent: Run | None) -> int:
    """How long to train with no validation data to stop on."""
    from shortlist.models.inputs.sampling import steps_per_pass

    one_pass = steps_per_pass(dataset, config)
    if not parent:
        return _BLIND_PASSES * one_pass
    new_share = 1 - parent.manifest.events / dataset.manifest.training_events
    return max(one_pass, round(10 * new_share * one_pass), parent.manifest.steps // 4)


def _fit(
    dataset: Dataset,
    folder: Path,
    config: TrainConfig,
    tuner: Tuner | None,
    parent: Run | None,
    watch: Watch | None,
) -> tuple[int, LiveEncoder]:
    from shortlist.models.exact import BruteForceIndex
    from shortlist.models.live import LiveEncoder
    from shortlist.models.training.loop import WarmStart, fit, load_encoder

    def validate(encoder: LiveEncoder) -> dict[str, float]:
        assert tuner
        blend, vectors = tuner.start.model_alone(), encoder.item_vectors()
        index = BruteForceIndex(vectors) if len(vectors) <= _BRUTE_FORCE_ITEMS else None
        retriever = Retriever(tuner.catalogue, blend, Model(encoder, vectors, index))
        # Every model has the same Recall@50 in a catalogue of 50 items.
        cutoff = max((k for k in CUTOFFS if 4 * k <= len(vectors)), default=1)
        # A model of one vector a user can afford more cases.
        metrics = measure(
            retriever, tuner.cases.sample(STOPPING_CASES * (1 if config.family == "desmil" else 2))
        )
        return {name: metrics[f"{name}@{cutoff}"] for name in ("recall", "ndcg")}

    if not tuner and config.max_steps is None:
        config = config.model_copy(update={"max_steps": blind_steps(dataset, config, parent)})
    warm = None
    if parent:
        warm = WarmStart(
            parent.folder, parent.vocabulary.encode(dataset.vocabulary.item_ids), parent.manifest.steps
        )
    progress = fit(dataset, config, folder, validate if tuner else None, warm, watch)
    write_whole(folder / HISTORY, progress.model_dump_json(indent=2).encode())
    gc.collect()  # The trainer's tables lie in cycles.
    return_freed_memory()
    return progress.best.step, LiveEncoder(load_encoder(folder, dataset.manifest.items, config))


def _tune(
    tuner: Tuner, config: TrainConfig, encoder: LiveEncoder | None, earlier: Blend | None
) -> tuple[Blend, dict[str, float]]:
    def assemble(blend: Blend) -> Retriever:
        return (
            exact_retriever(tuner.catalogue, blend, encoder) if encoder else Retriever(tuner.catalogue, blend)
        )

    blend = tuner.blend(assemble) if encoder else tuner.baseline(config.model)
    if earlier:
        users = tuner.cases.shares.sum()
        blend = towards(earlier, blend, float(users / (users + _EARLIER_USERS)))
    validation = measure(assemble(blend), tuner.cases)
    logger.info(
        f"Blend chosen on validation data (recall@50 {validation['recall@50']:.4f}): "
        f"neighbours x {blend.neighbours:.3g}, successors x {blend.successors:.3g}, "
        f"popularity x {blend.popularity:.3g}, repeats x {blend.repeats:.3g}; "
        f"seen items are {'kept' if blend.keep_seen else 'dropped'}"
    )
    return blend, validation


def _same_kind(config: TrainConfig, parent: Run | None) -> bool:
    return parent is not None and (config.learns or parent.config.model == config.model)


def _kept_blend(config: TrainConfig, parent: Run | None) -> Blend:
    blend = parent.manifest.blend if parent and _same_kind(config, parent) else untuned(config.model)
    return blend if config.keep_seen is None else blend.but(keep_seen=config.keep_seen)


def _trained_through(dataset: Dataset, parent: Run | None) -> int | None:
    """The latest time that this run or any before it has learned from; `None` if one had no times."""
    own = dataset.manifest.trained_through
    earlier = parent.manifest.trained_through if parent else own
    return None if own is None or earlier is None else max(own, earlier)


def _may_overlap(parent: Run, dataset: Dataset) -> bool:
    if dataset.manifest.split == "none":
        return False
    if parent.manifest.plan.dataset_fingerprint == dataset.manifest.fingerprint:
        return parent.manifest.may_have_seen_held_out
    through, held_out_from = parent.manifest.trained_through, dataset.manifest.held_out_from
    return through is None or held_out_from is None or through >= held_out_from
