"""The run artefact, and the retriever that is assembled from one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import is_zipfile

import pyarrow.parquet as pq

from shortlist.core.dataset import VOCABULARY, Cases, Dataset
from shortlist.core.errors import UserError
from shortlist.core.manifest import Manifest, Record
from shortlist.core.publishing import local_path
from shortlist.core.vocabulary import Vocabulary
from shortlist.jobs.paths import PathLike
from shortlist.models.config import BEST, TrainConfig
from shortlist.serving.retrieval.blend import Blend, Catalogue
from shortlist.serving.retrieval.retriever import Model, Retriever

if TYPE_CHECKING:
    from shortlist.models.encoder import Encoder
    from shortlist.models.live import LiveEncoder

PLAN, HISTORY = "config.json", "history.json"
_LEAST_CASES, _MOST_SCORES = 10_000, 20_000_000_000
"""Exact search scores every item for every test case, so a large log is tested on a sample."""


class Plan(Record):
    """What a run is asked to do. It is written first, and only the same plan may resume the run."""

    config: TrainConfig
    dataset_fingerprint: str
    warm_start_fingerprint: str | None


class RunManifest(Manifest):
    kind: str = "run"
    plan: Plan
    fingerprint: str
    dataset: str
    dataset_from_run: str | None
    """The same place as a relative path, which still holds when both folders are moved together."""
    blend: Blend
    steps: int
    """Up to the check whose weights are kept."""
    events: int
    """That it trained on."""
    validation: dict[str, float] | None
    trained_through: int | None
    may_have_seen_held_out: bool
    """Whether its warm start may have trained on this dataset's validation or test events."""


def catalogue_of(dataset: Dataset) -> Catalogue:
    return Catalogue(dataset.vocabulary, dataset.graph("neighbours"), dataset.graph("successors", thin=True))


def exact_retriever(catalogue: Catalogue, blend: Blend, encoder: LiveEncoder) -> Retriever:
    return Retriever(catalogue, blend, Model(encoder, encoder.item_vectors()))


@dataclass(frozen=True)
class Run:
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
        """As much of it as an int32 holds."""
        return int(self.manifest.fingerprint[:7], 16)

    @property
    def has_weights(self) -> bool:
        """Whether a warm start would find all that it reads."""
        weights = not self.config.learns or is_zipfile(self.folder / BEST)
        return weights and (self.folder / VOCABULARY).exists()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Item ids only. A run keeps its own, so that it can warm-start another once its dataset is gone."""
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
    def encoder(self) -> Encoder:
        from shortlist.models.training.loop import load_encoder

        return load_encoder(self.folder, len(self.vocabulary), self.config)

    @cached_property
    def _live_encoder(self) -> LiveEncoder:
        from shortlist.models.live import LiveEncoder

        return LiveEncoder(self.encoder)

    def retriever(self, *, blend: bool = True) -> Retriever:
        """With `blend=False`, the model alone; a counting baseline is the same either way."""
        if not self.config.learns:
            return Retriever(self.catalogue, self.manifest.blend)
        chosen = self.manifest.blend if blend else self.manifest.blend.model_alone()
        return exact_retriever(self.catalogue, chosen, self._live_encoder)
