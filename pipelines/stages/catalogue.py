"""The two passes that a dataset with an item file adds: joining it to the log, and describing its items."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Ints
from shortlist.core.dataset import CONTENT, NEW_ITEMS, graph_name
from shortlist.core.errors import UserError
from shortlist.core.items import TEXT_VECTORS, ItemFile, table_bytes, type_of
from shortlist.pipelines import files
from shortlist.pipelines.content.catalogue import (
    attributes_of,
    feature_matrices,
    in_catalogue_order,
    labels_of,
    on_drop_list,
    read_text_vectors,
    settings_of,
    spelled_as_in_log,
)
from shortlist.pipelines.content.choice import choose_features
from shortlist.pipelines.content.nearest import nearest_trained
from shortlist.pipelines.content.vectors import ContentVectors, affinity
from shortlist.pipelines.drop_lists import DropList
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.readers.item_rows import ItemRows, read_items
from shortlist.pipelines.readers.tables import Table

_WIDTH, _LARGE_CATALOGUE_WIDTH, _LARGE_CATALOGUE = 256, 128, 100_000
"""A large catalogue trains with a cheaper step, to which the wider content would add too much."""
_PAIRS = 100_000


@dataclass(frozen=True)
class CatalogueStage:
    """Writes into the dataset's `folder`, and keeps what `describe` needs of `join` in `work`."""

    items: Table
    options: PrepareOptions
    dropped: DropList
    is_training_log: bool
    folder: str
    work: str

    def join(self, trained_ids: pa.Array, totals: pa.Table) -> tuple[pa.Table, dict[str, Any]]:
        """Writes the new items. Returns the trained items' labels, and a summary to pass to `describe`.

        `totals` has every `item_id` that the log had, and the `events` of each that cleaning has left.
        """
        items, passes_where = read_items(self.items, self.options, self.is_training_log)
        log_ids = totals["item_id"].combine_chunks()
        items = replace(items, ids=spelled_as_in_log(items.ids, log_ids))
        if not (described := pc.sum(pc.is_in(trained_ids, items.ids)).as_py()):
            raise UserError(f"{self.options.items} describes none of the log's items; check its id column.")

        has_events = np.asarray(pc.is_in(items.ids, log_ids.filter(totals["events"].to_numpy() > 0)))
        is_dropped = on_drop_list(pa.concat_arrays([items.ids, log_ids]), self.dropped)[: len(items.ids)]
        needs_events = items.has_event_rows or self.options.min_item_events > 1
        may_be_new = has_events | (passes_where & ~is_dropped & (not needs_events))
        # `update` tests --where again itself, on values that may have changed.
        left_out = items.ids.filter(~may_be_new & passes_where).to_pylist() + self.dropped.lines

        items = in_catalogue_order(items, trained_ids, may_be_new)
        labels = labels_of(items)
        files.write_parquet(f"{self.folder}/{NEW_ITEMS}", labels[len(trained_ids) :])
        features = choose_features(items, self.options.feature_cols, self.options.text_encoder)
        settings = settings_of(items, self.options, features, described, left_out)
        ItemFile(attributes_of(items), settings).write(self._write)
        files.spill(
            f"{self.work}/vectors",
            ids=items.ids,
            **{f"of {name}": each.ravel() for name, each in items.vectors.items()},
        )
        types = ", ".join(f"{name} ({type_of(column)})" for name, column in items.columns.items())
        notes = [*items.notes, f"Columns for rules: {types or 'none'}"]
        if removed := int((~may_be_new).sum()):
            notes.append(f"Not added, because of a filter or for having no event left: {removed:,} items")
        return labels[: len(trained_ids)], {
            "described": described,
            "new_items": len(items.ids) - len(trained_ids),
            "roles": items.roles,
            "notes": notes,
        }

    def describe(
        self, joined: dict[str, Any], graph_shards: int, earlier: Sequence[str]
    ) -> list[dict[str, Any]]:
        """Writes the items' content and the graph of similar items. Returns the features, as measured.

        `earlier` are datasets and releases that may hold encoded texts.
        """
        stored = ItemFile.read(lambda name: files.read_bytes(f"{self.folder}/{name}"))
        items, features = self._joined_items(stored, joined["roles"]), stored.settings.features
        trained = len(items.ids) - joined["new_items"]
        if not features:
            return []
        encoded = read_text_vectors(earlier) if self.options.text_encoder else []
        found = feature_matrices(items, features, trained, self.options.text_encoder, encoded)
        if found.text_vectors:
            self._write(TEXT_VECTORS, table_bytes(found.text_vectors))
        pairs = self._adjacent_items(graph_shards)
        features = [
            feature.model_copy(update={"affinity": affinity(matrix, *pairs)})
            for feature, matrix in zip(features, found.matrices, strict=True)
        ]
        stored.settings.model_copy(update={"features": features}).write(self._write)

        self._write_nearest(ContentVectors.of(features, found.matrices), trained)
        useful = [at for at, feature in enumerate(features) if feature.is_learned_from]
        if useful:
            matrices = [found.matrices[at][:trained] for at in useful]
            self._write_for_tower(ContentVectors.of([features[at] for at in useful], matrices))
        return [feature.model_dump() for feature in features]

    def _write_nearest(self, content: ContentVectors, trained: int) -> None:
        edges = nearest_trained(content, trained).tocoo()
        table = pa.table(
            {"row": edges.row.astype(np.int32), "column": edges.col.astype(np.int32), "value": edges.data}
        )
        files.write_parquet(f"{self.folder}/{graph_name('similar', 0)}", table)

    def _write_for_tower(self, content: ContentVectors) -> None:
        width = _WIDTH if len(content.embedding) < _LARGE_CATALOGUE else _LARGE_CATALOGUE_WIDTH
        np.save(file := io.BytesIO(), content.reduced(width).astype(np.float16))
        self._write(CONTENT, file.getvalue())

    def _write(self, name: str, content: bytes) -> None:
        files.write_bytes(f"{self.folder}/{name}", content)

    def _joined_items(self, stored: ItemFile, roles: dict[str, str]) -> ItemRows:
        spilled = files.unspill(f"{self.work}/vectors")
        ids, names = spilled.pop("ids"), stored.attributes.column_names[1:]
        vectors = {
            key.removeprefix("of "): np.asarray(flat).reshape(len(ids), -1) for key, flat in spilled.items()
        }
        return ItemRows(
            ids, {name: stored.attributes[name].combine_chunks() for name in names}, vectors, roles
        )

    def _adjacent_items(self, shards: int) -> tuple[Ints, Ints]:
        """A sample of the pairs of items that some user had one after the other in training."""
        samples = []
        for shard in range(shards):
            edges = files.read_parquet(f"{self.folder}/{graph_name('transition', shard)}", ["row", "column"])
            pairs = np.column_stack(edges.filter(pc.field("row") < pc.field("column")).columns)
            samples.append(pairs[:: 1 + len(pairs) * shards // _PAIRS].copy())
        first, second = np.concatenate(samples).T
        return first, second
