"""Writing and opening one release, `RELEASES/<number>/`: a SavedModel, and the files that retrieval needs."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import VOCABULARY
from shortlist.core.errors import UserError
from shortlist.core.histories import Histories
from shortlist.core.publishing import local_path
from shortlist.core.vocabulary import Vocabulary

from .categories import Categories
from .index.choice import FLAT, IndexReport, choose_index
from .index.faiss_index import FaissIndex, save_flat
from .release_store import ReleaseManifest, newest_first, no_release, verified
from .retrieval.blend import Blend
from .retrieval.catalogue import Catalogue
from .retrieval.filters import Allowed
from .retrieval.retriever import Encoder, Model, Retriever

logger = logging.getLogger(__name__)

ASSETS = Path(__file__).with_name("assets")
_ITEM_VECTORS, _INDEX = "item_vectors.npy", "index.faiss"
_NEIGHBOURS, _SUCCESSORS = (
    [f"{graph}_{part}.npy" for part in ("counts", "items", "offsets")] for graph in ("neighbour", "successor")
)

type OpenEncoder = Callable[[Path, ReleaseManifest, Vocabulary], Encoder]


@dataclass(frozen=True)
class Release:
    """An open release. Pass it to `answer` or `similar`."""

    number: int
    manifest: ReleaseManifest
    retriever: Retriever
    similar: Retriever
    """Given a history of one item, lists the items most like it."""
    categories: Categories
    allowed: Allowed
    """The items that are not blocked."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.retriever.catalogue.vocabulary

    def allowing(self, allowed: Allowed) -> Release:
        """The same release with other items allowed, as after a change to the blocklist."""
        return replace(self, allowed=allowed)

    @cached_property
    def allowed_in(self) -> Callable[[frozenset[str]], Allowed]:
        """Gives the allowed items of some categories, and caches the latest results."""
        mask, categories = self.allowed.mask, self.categories
        return lru_cache(32)(lambda labels: Allowed(mask & categories.mask(labels)))


@dataclass(frozen=True)
class _ItemEncoder:
    """Takes the latest item's own vector as the query. Its last coordinate is 0, so biases do not count."""

    item_vectors: Floats

    def encode(self, histories: Histories) -> Floats:
        return np.pad(self.item_vectors[histories.padded(1), :-1], [(0, 0), (0, 0), (0, 1)])


def _save(path: Path, array: Floats | Ints) -> None:
    with path.open("wb") as file:
        # Given a real file, NumPy writes through C's buffer and misses a full disk at the last flush.
        # So it is given only the `write` method.
        np.lib.format.write_array(SimpleNamespace(write=file.write), array)


def write_catalogue(folder: Path, catalogue: Catalogue) -> None:
    pq.write_table(catalogue.vocabulary.table, folder / VOCABULARY)
    for names, graph in (
        (_NEIGHBOURS, catalogue.neighbour_counts),
        (_SUCCESSORS, catalogue.successor_counts),
    ):
        arrays = graph.data, graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
        for name, array in zip(names, arrays, strict=True):
            _save(folder / name, array)


def write_index(folder: Path, exact: Retriever, histories: Histories, recall_target: float) -> IndexReport:
    """Writes the item vectors, and the index that `choose_index` picks on the sample `histories`."""
    assert exact.model
    _save(folder / _ITEM_VECTORS, exact.model.item_vectors)
    index, report = choose_index(exact, histories, recall_target)
    if index:
        index.save(folder / _INDEX)
    else:
        save_flat(exact.index_vectors(), folder / _INDEX)
    return report


def require_tensorflow() -> None:
    if not find_spec("tensorflow"):
        raise UserError("TensorFlow is not installed here; install it, or serve with --tf-serving.")


def in_process(folder: Path, manifest: ReleaseManifest, vocabulary: Vocabulary) -> Encoder:
    require_tensorflow()

    from .encoders.in_process import SavedEncoder

    return SavedEncoder(folder, manifest.history or 0, vocabulary)


def open_release(
    folder: Path, manifest: ReleaseManifest, open_encoder: OpenEncoder = in_process, blend: bool = True
) -> Release:
    """Opens a verified release. Its large arrays are memory-mapped, so that all workers share one copy."""
    vocabulary = Vocabulary(pq.ParquetFile(folder / VOCABULARY).read())

    def graph(names: list[str]) -> sparse.csr_array:
        arrays = tuple(np.load(folder / name, mmap_mode="r") for name in names)
        return sparse.csr_array(arrays, (len(vocabulary),) * 2)

    catalogue = Catalogue(vocabulary, graph(_NEIGHBOURS), graph(_SUCCESSORS))
    if manifest.history and manifest.index:
        encoder = open_encoder(folder, manifest, vocabulary)
        vectors = np.asarray(np.load(folder / _ITEM_VECTORS, mmap_mode="r"))
        index = FaissIndex.load(folder / _INDEX) if manifest.index.kind != FLAT else None
        chosen, searched = (manifest.blend, index) if blend else (manifest.blend.model_alone(), None)
        retriever = Retriever(catalogue, chosen, Model(encoder, vectors, searched))
        similar = Retriever(catalogue, Blend(), Model(_ItemEncoder(vectors), vectors, index))
    else:
        retriever = Retriever(catalogue, manifest.blend)
        similar = Retriever(catalogue, Blend(neighbours=1.0, popularity=1e-4))
    categories = Categories(vocabulary.table["category"])
    return Release(int(folder.name), manifest, retriever, similar, categories, catalogue.everything)


def live_release(releases: Path) -> tuple[Path, ReleaseManifest]:
    """The folder and manifest of the highest-numbered release whose checksums are right."""
    refusals = []
    for folder in newest_first(releases):
        try:
            manifest = verified(folder)
        except UserError as error:
            refusals.append(error)
        else:
            for refusal in refusals:
                logger.warning("Skipping a damaged release: %s", refusal)
            return folder, manifest
    raise refusals[0] if refusals else no_release(releases)


def load_release(releases: str | os.PathLike[str], *, blend: bool = True) -> Release:
    """Open the live release, which is the highest-numbered one whose checksums are right.

    Args:
        releases: The folder of numbered releases.
        blend: `False` ranks by the model's score alone, and by exact search.

    Raises:
        UserError: The folder holds no undamaged release.

    Example:
        release = load_release("job/releases")
        print(answer(release, Request(history=["sku-3"], n=10)).items)
    """
    return open_release(*live_release(local_path(releases)), blend=blend)
