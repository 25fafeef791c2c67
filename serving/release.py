"""Opening one release, `RELEASES/<number>/`: a SavedModel, and the files that retrieval needs."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from shortlist.core.arrays import Floats
from shortlist.core.errors import UserError
from shortlist.core.histories import Histories
from shortlist.core.publishing import local_path
from shortlist.core.vocabulary import Vocabulary

from .categories import Categories
from .index.choice import FLAT
from .index.faiss_index import FaissIndex
from .release_files import INDEX, ITEM_VECTORS, read_array, read_attributes, read_catalogue
from .release_store import ReleaseManifest, newest_first, no_release, verified
from .retrieval.blend import Blend
from .retrieval.filters import Allowed
from .retrieval.new_items import reading_new_items
from .retrieval.retriever import Encoder, Model, Retriever
from .rules.attributes import Attributes

logger = logging.getLogger(__name__)

ASSETS = Path(__file__).with_name("assets")

type OpenEncoder = Callable[[Path, ReleaseManifest, Vocabulary], Encoder]


@dataclass(frozen=True)
class Release:
    """An open release. Pass it to `answer` or `similar`."""

    number: int
    manifest: ReleaseManifest
    retriever: Retriever
    similar: Retriever
    """Given a history of one item, lists the items most like it."""
    together: Retriever
    """Given a history of one item, lists the items that users had next to it."""
    categories: Categories
    attributes: Attributes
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
    catalogue = read_catalogue(folder)
    vocabulary, together = catalogue.vocabulary, Retriever(catalogue, Blend(neighbours=1.0, popularity=1e-4))
    if manifest.history and manifest.index:
        encoder = reading_new_items(open_encoder(folder, manifest, vocabulary), catalogue)
        vectors = read_array(folder / ITEM_VECTORS)
        index = FaissIndex.load(folder / INDEX) if manifest.index.kind != FLAT else None
        chosen, searched = (manifest.blend, index) if blend else (manifest.blend.model_alone(), None)
        retriever = Retriever(catalogue, chosen, Model(encoder, vectors, searched))
        similar = Retriever(catalogue, Blend(), Model(_ItemEncoder(vectors), vectors, index))
    else:
        retriever = Retriever(catalogue, manifest.blend)
        similar = Retriever(catalogue, together.blend.replace(content=1.0))
    categories, attributes = (
        Categories(vocabulary.table["category"]),
        Attributes(read_attributes(folder, vocabulary)),
    )
    return Release(
        int(folder.name), manifest, retriever, similar, together, categories, attributes, catalogue.everything
    )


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
