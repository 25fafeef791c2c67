"""Building the catalogue, for `prepare` and `update`: the trained items, and then the item file's others."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools
from shortlist.core.items import TEXT_VECTORS, Feature, ItemSettings
from shortlist.pipelines import files
from shortlist.pipelines.drop_lists import DropList, keys_of
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.readers.cells import matches
from shortlist.pipelines.readers.columns import positions_of
from shortlist.pipelines.readers.conditions import Condition
from shortlist.pipelines.readers.ids import match_ids, without_point_zero
from shortlist.pipelines.readers.item_rows import ItemRows
from shortlist.pipelines.readers.items import LABELS

from .choice import text_columns
from .terms import tf_idf
from .text_encoder import encode_items
from .vectors import Matrix, embedding_of

_REMEMBERED_OPTIONS = {
    *("user_col", "session_col", "time_col", "encoding", "separator"),
    *("item_columns", "feature_cols", "text_encoder"),
}
_FOOTER = r"^((grand |sub)?totals?:?|sum|\(?\d+ rows?\b.*)$"
"""What a spreadsheet or a database client puts in the first cell under the last item."""


def spelled_as_in_log(file_ids: pa.Array, log_ids: pa.Array) -> pa.Array:
    """A program may have given the file's ids a `.0`, or taken their leading zeros or letter case."""
    found = log_ids.take(match_ids(file_ids, log_ids))
    stripped = without_point_zero(file_ids)
    # A new item has no spelling in the log. It loses its `.0` if the others have.
    has_gained_point = pc.any(pc.and_(pc.equal(found, stripped), pc.not_equal(found, file_ids))).as_py()
    if has_gained_point and len(pc.unique(respelled := pc.coalesce(found, stripped))) == len(file_ids):
        return respelled
    return pc.coalesce(found, file_ids)


def on_drop_list(ids: pa.Array, listed: DropList) -> Bools:
    """Which of `ids` a list names. Each line is tried in its strictest form first, as it is on a log."""
    if not listed.keys:
        return np.zeros(len(ids), bool)
    keys, wanted = keys_of(ids, None), pa.array({key for line in listed.keys for key in line})
    found = {key for form in keys for key in form.filter(pc.is_in(form, wanted)).to_pylist()}
    chosen = pa.array([next((key for key in line if key in found), "") for line in listed.keys])
    return np.asarray(pc.or_(*(pc.is_in(form, chosen) for form in keys)))


def in_catalogue_order(items: ItemRows, trained_ids: pa.Array, may_be_new: Bools) -> ItemRows:
    """A row for each trained item, empty if the file lacks it, and then the file's rows that `may_be_new`."""
    may_be_new = may_be_new & ~matches(items.ids, _FOOTER)
    new = np.flatnonzero(may_be_new & ~np.asarray(pc.is_in(items.ids, trained_ids)))
    rows = pa.concat_arrays([pc.index_in(trained_ids, items.ids), pa.array(new, pa.int32())])
    return items.take(rows, pa.concat_arrays([trained_ids, items.ids.take(new)]))


def labels_of(items: ItemRows) -> pa.Table:
    """The first three columns of a vocabulary."""
    return pa.table({"item_id": items.ids} | {role: items.label(role) for role in LABELS})


def attributes_of(items: ItemRows) -> pa.Table:
    """What filters can test: every column but the vectors."""
    return pa.table({items.roles["item"]: items.ids} | items.columns)


def settings_of(
    items: ItemRows, options: PrepareOptions, features: list[Feature], trained_items: int, left_out: list[str]
) -> ItemSettings:
    """What a release keeps of how `items` were read. A `--where` on another column may name a user."""
    columns = attributes_of(items).column_names
    kept = options.model_dump(include=_REMEMBERED_OPTIONS, exclude_defaults=True)
    kept["where"] = [text for text in options.where if positions_of(Condition.parse(text).column, columns)]
    return ItemSettings(
        options=kept | {f"{role}_col": name for role, name in items.roles.items()},
        features=features,
        trained_items=trained_items,
        has_event_rows=items.has_event_rows,
        left_out=sorted(set(left_out)),
    )


@dataclass(frozen=True)
class FeatureMatrices:
    matrices: list[Matrix]
    """One for each feature, with rows of length 1 or 0."""
    text_vectors: pa.Table | None
    """What the text encoder made, to be stored for the next job."""


def feature_matrices(
    items: ItemRows,
    features: list[Feature],
    trained: int,
    text_encoder: str | None,
    encoded: Sequence[pa.Table],
) -> FeatureMatrices:
    """`encoded` holds the `text_vectors` of earlier jobs."""
    matrices, text_vectors = [], None
    for feature in features:
        if feature.kind == "encoded text":
            assert text_encoder
            vectors, text_vectors = encode_items(text_encoder, text_columns(items, features), encoded)
            matrices.append(embedding_of(vectors, trained))
        elif feature.kind == "vector":
            matrices.append(embedding_of(items.vectors[feature.column], trained))
        else:
            matrices.append(tf_idf(items.columns[feature.column], feature.kind, trained))
    return FeatureMatrices(matrices, text_vectors)


def read_text_vectors(folders: Sequence[str]) -> list[pa.Table]:
    """The encoded texts of those datasets and releases that have any."""
    tables = []
    for folder in folders:
        with suppress(OSError, pa.ArrowInvalid):
            tables.append(pa.ipc.open_file(files.read_bytes(f"{folder}/{TEXT_VECTORS}")).read_all())
    return tables
