"""The release artefact: `RELEASES/<integer>/`, a TF Serving version and all that the retriever needs."""

import errno
import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse

from ..core.arrays import Floats
from ..core.dataset import VOCABULARY
from ..core.errors import UserError
from ..core.manifest import MANIFEST, Manifest, Record
from ..core.publishing import entries, local_path, occupied, staging_name, sync
from ..core.vocabulary import Vocabulary
from .blend import Blend, Catalogue
from .index import FaissIndex
from .retriever import Model, Retriever, index_vectors

logger = logging.getLogger(__name__)

_NEIGHBOURS, _ITEM_VECTORS, _INDEX = "neighbours.npz", "item_vectors.npy", "index.faiss"


class Measured(Record):
    """Test metrics, and which fit they are of."""

    of: str
    split: str
    users: int
    metrics: dict[str, float]


class ReleaseManifest(Manifest):
    kind: str = "release"
    model: str
    blend: Blend
    items: int
    simulated: bool
    trained_through: str | None
    """ISO 8601; `None` for a log with no times."""
    held_out: bool
    """Whether some of the log's events were kept from this release."""
    steps: int
    measured: Measured | None
    checksums: dict[str, str] = {}  # noqa: RUF012  (Pydantic copies defaults)


@dataclass(frozen=True)
class Release:
    number: int
    manifest: ReleaseManifest
    retriever: Retriever

    @property
    def vocabulary(self) -> Vocabulary:
        return self.retriever.catalogue.vocabulary


def _numbers(releases: Path) -> list[int]:
    names = entries(releases, "releases")
    return sorted(int(name) for name in names if name.isdecimal() and name == str(int(name)))


def check_output(releases: Path) -> None:
    """Refuses a folder that holds something, but no release."""
    folders = (releases / str(number) for number in _numbers(releases))
    if entries(releases, "releases") and not any(map(ReleaseManifest.marks, folders)):
        raise occupied(releases, "releases")


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path != folder / MANIFEST:
            with path.open("rb") as file:
                checksums[path.relative_to(folder).as_posix()] = hashlib.file_digest(
                    file, "sha256"
                ).hexdigest()
    return checksums


@contextmanager
def _staging(releases: Path) -> Iterator[Path]:
    folder = releases / staging_name()
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def publish_release(
    releases: Path,
    manifest: ReleaseManifest,
    catalogue: Catalogue,
    item_vectors: Floats | None = None,
    write_encoder: Callable[[Path], None] | None = None,
) -> Path:
    """Writes a release out of sight, and gives it the next number by one rename."""
    check_output(releases)
    with _staging(releases) as folder:
        if write_encoder and item_vectors is not None:
            write_encoder(folder)
            np.save(folder / _ITEM_VECTORS, item_vectors)
            FaissIndex.exact(index_vectors(item_vectors, catalogue, manifest.blend)).save(folder / _INDEX)
        pq.write_table(catalogue.vocabulary.table, folder / VOCABULARY)
        sparse.save_npz(folder / _NEIGHBOURS, catalogue.neighbour_counts, compressed=False)
        checksums = _checksums(folder)
        (folder / MANIFEST).write_bytes(manifest.model_copy(update={"checksums": checksums}).to_bytes())
        for name in [*checksums, MANIFEST]:
            sync(folder / name)
        number = max(_numbers(releases), default=0)
        while True:
            number += 1
            try:
                return folder.rename(releases / str(number))
            except OSError as error:
                # Another export took this number in the meantime.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise


def _verified(folder: Path) -> ReleaseManifest:
    manifest, found = ReleaseManifest.load(folder), _checksums(folder)
    for name, checksum in manifest.checksums.items():
        if found.get(name) != checksum:
            raise UserError(
                f"{folder / name} is missing, or is not the file that was exported; export again."
            )
    return manifest


def load_release(releases: str | os.PathLike[str], *, blend: bool = True) -> Release:
    """The live release: the sound one with the highest number. `blend=False` ranks by the model alone."""
    releases = local_path(releases)
    numbers = _numbers(releases) if releases.is_dir() else []
    refusals = []
    for number in reversed(numbers):
        folder = releases / str(number)
        try:
            manifest = _verified(folder)
        except UserError as error:
            refusals.append(error)
        else:
            for refusal in refusals:
                logger.warning("Passing over a release: %s", refusal)
            return Release(number, manifest, _retriever(folder, manifest, blend))
    if refusals:
        raise refusals[0]
    raise UserError(
        f"{releases} holds no release; name the folder of numbered releases, such as DIR/releases."
    )


def _retriever(folder: Path, manifest: ReleaseManifest, blend: bool) -> Retriever:
    vocabulary = Vocabulary(pq.ParquetFile(folder / VOCABULARY).read())
    catalogue = Catalogue(vocabulary, sparse.load_npz(folder / _NEIGHBOURS))
    if _INDEX not in manifest.checksums:
        return Retriever(catalogue, manifest.blend)

    from .encoder import SavedEncoder  # A counting baseline is served without TensorFlow.

    encoder, item_vectors = SavedEncoder(folder, vocabulary), np.load(folder / _ITEM_VECTORS, mmap_mode="r")
    if not blend:
        return Retriever.of_encoder(
            catalogue, manifest.blend.model_alone(), encoder, item_vectors, FaissIndex.exact
        )
    return Retriever(
        catalogue, manifest.blend, Model(encoder, item_vectors, FaissIndex.load(folder / _INDEX))
    )
