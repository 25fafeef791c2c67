"""The files of a release that retrieval reads, and how they are written. docs/artefacts.md lists them."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import VOCABULARY
from shortlist.core.histories import Histories
from shortlist.core.items import ATTRIBUTES, STAND_INS, stand_in_lines
from shortlist.core.vocabulary import Vocabulary

from .index.choice import IndexReport, choose_index
from .index.faiss_index import save_flat
from .retrieval.catalogue import Catalogue
from .retrieval.retriever import Retriever

ITEM_VECTORS, INDEX = "item_vectors.npy", "index.faiss"
_GRAPHS = "neighbour", "successor", "content"
"""In the order of `Catalogue`'s fields."""


def _graph_files(graph: str) -> list[str]:
    values = "cosines" if graph == "content" else "counts"
    return [f"{graph}_{part}.npy" for part in (values, "items", "offsets")]


CATALOGUE_FILES = VOCABULARY, *(name for graph in _GRAPHS for name in _graph_files(graph))


def save_array(path: Path, array: Floats | Ints) -> None:
    with path.open("wb") as file:
        # Given a real file, NumPy writes through C's buffer and misses a full disk at the last flush.
        # So it is given only the `write` method.
        np.lib.format.write_array(SimpleNamespace(write=file.write), array)


def read_array(path: Path) -> Floats:
    """Memory-mapped, so that all workers share one copy."""
    return np.asarray(np.load(path, mmap_mode="r"))


def write_catalogue(folder: Path, catalogue: Catalogue) -> None:
    pq.write_table(catalogue.vocabulary.table, folder / VOCABULARY)
    graphs = catalogue.neighbour_counts, catalogue.successor_counts, catalogue.content_graph
    for graph, matrix in zip(_GRAPHS, graphs, strict=True):
        if matrix is not None:
            arrays = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
            for name, array in zip(_graph_files(graph), arrays, strict=True):
                save_array(folder / name, array)


def read_catalogue(folder: Path) -> Catalogue:
    graphs = []
    for names in map(_graph_files, _GRAPHS):
        if (folder / names[0]).exists():
            values, items, offsets = (read_array(folder / name) for name in names)
            graphs.append(sparse.csr_array((values, items, offsets), (len(offsets) - 1,) * 2))
    return Catalogue(Vocabulary(pq.ParquetFile(folder / VOCABULARY).read()), *graphs)


def write_stand_ins(folder: Path, catalogue: Catalogue) -> None:
    """Tells the SavedModel of the new items. That of a format 1 release may have no such asset."""
    if (folder / "assets" / STAND_INS).exists():
        trained = catalogue.vocabulary.trained
        lines = stand_in_lines(
            catalogue.vocabulary.item_ids[trained:].to_pylist(), catalogue.stand_ins[trained:].tolist()
        )
        (folder / "assets" / STAND_INS).write_bytes(lines)


def read_attributes(folder: Path, vocabulary: Vocabulary) -> pa.Table:
    """The item file's columns. `item_id`, `title` and `category` work too, whatever the file calls them."""
    columns = {name: vocabulary.table[name] for name in ("item_id", "title", "category")}
    columns = {name: column for name, column in columns.items() if column.null_count < len(column)}
    if (folder / ATTRIBUTES).exists():
        table = pa.ipc.open_file(pa.memory_map(str(folder / ATTRIBUTES))).read_all()
        columns |= zip(table.column_names, table.columns, strict=True)
    return pa.table(columns)


def write_index(folder: Path, exact: Retriever, histories: Histories, recall_target: float) -> IndexReport:
    """Writes the item vectors, and the index that `choose_index` picks on the sample `histories`."""
    assert exact.model
    save_array(folder / ITEM_VECTORS, exact.model.item_vectors)
    index, report = choose_index(exact, histories, recall_target)
    if index:
        index.save(folder / INDEX)
    else:
        save_flat(exact.index_vectors(), folder / INDEX)
    return report
