"""The run artefact, and the retriever that is assembled from one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import is_zipfile

import numpy as np
import pyarrow.parquet as pq
from pydantic import Field

from shortlist.core.dataset import VOCABULARY, Cases, Dataset
from shortlist.core.errors import UserError
from shortlist.core.manifest import Manifest, Record, digest
from shortlist.core.publishing import entries, local_path, occupied
from shortlist.core.vocabulary import Vocabulary
from shortlist.jobs.paths import PathLike
from shortlist.models.config import BEST, TrainConfig
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.catalogue import Catalogue, content_graph_of
from shortlist.serving.retrieval.new_items import model_of
from shortlist.serving.retrieval.retriever import Model, Retriever

if TYPE_CHECKING:
    from shortlist.models.encoder import ServedEncoder
    from shortlist.models.live import LiveEncoder

PLAN, HISTORY = "config.json", "history.json"
SAVED_ENCODER, ITEM_VECTORS = "encoder", "item_vectors.npy"
"""Only a run of a user's own model has these. They stand in for the user's class."""
_LEAST_CASES, _MOST_SCORES = 10_000, 20_000_000_000
"""Exact search scores every item for every test case, so a large log is tested on a sample."""


class Plan(Record):
    """What a run is asked to do. It is written first, and only the same plan may resume the run."""

    config: TrainConfig
    dataset_fingerprint: str
    warm_start_fingerprint: str | None

    @property
    def fingerprint(self) -> str:
        return digest(self)

    @property
    def short_fingerprint(self) -> int:
        """As much of the fingerprint as an int32 holds."""
        return int(self.fingerprint[:7], 16)


class RunManifest(Manifest):
    """Format 2 adds the joined model, a user's own, and item files. Other runs are written as format 1."""

    newest_format = 2

    kind: str = "run"
    plan: Plan
    fingerprint: str
    dataset: str
    dataset_from_run: str | None
    """The same place as a relative path, which still holds when both folders are moved together."""
    blend: Blend
    desmil_weight: float | None = Field(None, exclude_if=lambda weight: weight is None)
    """DESMIL's share of the score, in a run of the joined model."""
    steps: int
    """The training steps up to the check whose weights are kept."""
    events: int
    """How many events it trained on."""
    validation: dict[str, float] | None
    trained_through: int | None
    may_have_seen_held_out: bool
    """Whether its warm start may have trained on this dataset's validation or test events."""


def plan_of(dataset: Dataset, config: TrainConfig, parent: Run | None) -> Plan:
    """The plan of training on `dataset`, in which no setting is `auto` any more."""
    return Plan(
        config=(config.sized_like(parent.config) if parent else config).sized_for(dataset.manifest),
        dataset_fingerprint=dataset.manifest.fingerprint,
        warm_start_fingerprint=parent.manifest.fingerprint if parent else None,
    )


def stored_plan(folder: Path) -> Plan | None:
    """The plan of the run in `folder`, finished or not. Refuses a folder that holds something else."""
    if not entries(folder, "a run"):
        return None
    try:
        return Plan.model_validate_json((folder / PLAN).read_bytes())
    except OSError, ValueError, UserError:
        raise occupied(folder, "a run") from None


def catalogue_of(dataset: Dataset) -> Catalogue:
    graphs = dataset.graph("neighbours"), dataset.graph("successors", thin=True)
    return Catalogue(dataset.full_vocabulary, *graphs, content_graph_of(dataset.nearest_in_content()))


def exact_retriever(catalogue: Catalogue, blend: Blend, encoder: LiveEncoder) -> Retriever:
    return Retriever(catalogue, blend, model_of(encoder, encoder.item_vectors(), catalogue))


@dataclass(frozen=True)
class Run:
    """A finished run. Each part is loaded when it is first used, and none imports a user's module."""

    folder: Path
    manifest: RunManifest

    @classmethod
    def open(cls, path: PathLike) -> Run:
        return cls(local_path(path), RunManifest.load(local_path(path)))

    @property
    def config(self) -> TrainConfig:
        return self.manifest.plan.config

    @property
    def short_fingerprint(self) -> int:
        return self.manifest.plan.short_fingerprint

    @property
    def has_weights(self) -> bool:
        """Whether a warm start would find all that it reads."""
        weights = not self.config.learns or is_zipfile(self.folder / BEST)
        return weights and (self.folder / VOCABULARY).exists()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The trained items' ids. A run keeps them, to warm-start another even once its dataset is gone."""
        return Vocabulary(pq.ParquetFile(self.folder / VOCABULARY).read())

    @cached_property
    def dataset(self) -> Dataset:
        from shortlist.models.dataset import open_dataset

        nearby = self.manifest.dataset_from_run
        for path in [*([str(self.folder.resolve() / nearby)] if nearby else []), self.manifest.dataset]:
            try:
                dataset = open_dataset(path)
            except UserError:
                continue
            if dataset.manifest.fingerprint == self.manifest.plan.dataset_fingerprint:
                return dataset
        raise UserError(
            f"The dataset that {self.folder} was trained on is no longer at {self.manifest.dataset}; "
            "prepare it there again, or train on the new one."
        )

    @cached_property
    def test_cases(self) -> Cases:
        if self.dataset.manifest.split == "none":
            raise UserError(
                f"{self.folder} trained on every event, so none is left to test; name a held-out run."
            )
        most = max(_LEAST_CASES, _MOST_SCORES // self.dataset.manifest.items)
        return self.dataset.cases("test", users=most).sample(most)

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue_of(self.dataset)

    @cached_property
    def encoder(self) -> ServedEncoder | Path:
        """A built-in model's Keras encoder, or the folder that holds a user's own as a SavedModel."""
        if not self.config.is_built_in:
            return self._stored(SAVED_ENCODER)

        from shortlist.models.training.loop import load_encoder

        encoder = load_encoder(self.folder, len(self.vocabulary), self.config)
        if self.manifest.desmil_weight is not None:
            encoder.desmil_weight.assign(self.manifest.desmil_weight)
        return encoder

    def retriever(self, *, blend: bool = True) -> Retriever:
        """With `blend=False`, the model alone; a counting baseline is the same either way."""
        return self._blended if blend or not self.config.learns else self._model_alone

    @cached_property
    def _blended(self) -> Retriever:
        return Retriever(self.catalogue, self.manifest.blend, self._model if self.config.learns else None)

    @cached_property
    def _model_alone(self) -> Retriever:
        return Retriever(self.catalogue, self.manifest.blend.model_alone(), self._model)

    @cached_property
    def _model(self) -> Model:
        from shortlist.models.live import LiveEncoder
        from shortlist.serving.encoders.in_process import SavedEncoder

        if isinstance(self.encoder, Path):
            saved = SavedEncoder(self.encoder, self.config.history, self.vocabulary)
            return model_of(saved, np.load(self._stored(ITEM_VECTORS)), self.catalogue)
        live = LiveEncoder(self.encoder)
        return model_of(live, live.item_vectors(), self.catalogue)

    def _stored(self, name: str) -> Path:
        if not (self.folder / name).exists():
            raise UserError(f"{self.folder / name} is missing; train again into a new folder.")
        return self.folder / name
