"""The catalogue that `shortlist update` publishes: a release's trained items, and a new item file."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from shortlist.core.errors import UserError
from shortlist.core.items import ATTRIBUTES, ItemFile, ItemSettings
from shortlist.core.vocabulary import Vocabulary
from shortlist.pipelines.content.catalogue import (
    attributes_of,
    feature_matrices,
    in_catalogue_order,
    is_listed,
    labels_of,
    read_text_vectors,
    spelled_as_in_log,
)
from shortlist.pipelines.content.choice import choose_features
from shortlist.pipelines.content.nearest import nearest_trained
from shortlist.pipelines.content.vectors import ContentVectors
from shortlist.pipelines.drop_lists import DropList, read_drop_lists
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.readers.item_rows import ItemRows, read_items
from shortlist.pipelines.readers.items import open_item_file, with_ids_of_log
from shortlist.pipelines.readers.opening import MissingColumns
from shortlist.pipelines.readers.tables import Table
from shortlist.serving.retrieval.catalogue import Catalogue, content_graph_of

_LEAST_DESCRIBED = 0.5
"""A file with a smaller share of the last one's trained items is probably cut short, or has only changes."""


@dataclass(frozen=True)
class NextCatalogue:
    catalogue: Catalogue
    item_file: ItemFile
    text_vectors: pa.Table | None


def next_catalogue(release: Path, old: Catalogue, given: Mapping[str, Any], force: bool) -> NextCatalogue:
    """Reads `given["items"]` as the release's item file was read, but for the other `given` options."""
    last = (
        ItemFile.read(lambda name: (release / name).read_bytes()) if (release / ATTRIBUTES).exists() else None
    )
    settings, trained = last.settings if last else ItemSettings(), old.without_new_items
    options, table = _opened(settings, given)
    trained_ids = trained.vocabulary.item_ids
    id_column = options.item_col or str(settings.options.get("item_col", ""))
    items, passes_where = read_items(
        with_ids_of_log(table, id_column, trained_ids[:2_000].to_pylist()), options
    )
    items = replace(items, ids=spelled_as_in_log(items.ids, old.vocabulary.item_ids))
    described = int(np.asarray(pc.is_in(trained_ids, items.ids)).sum())
    if not described:
        raise UserError(f"{options.items} has none of the release's items; give the whole catalogue.")
    if last and not force:
        _check_like_last(str(options.items), items, described, last)

    dropped = DropList("item", None, sorted({*settings.left_out, *read_drop_lists(options)[1].lines}))
    listed = is_listed(pa.concat_arrays([items.ids, trained_ids]), dropped)[: len(items.ids)]
    items = in_catalogue_order(items, trained_ids, passes_where & ~listed)
    settings = settings.model_copy(update={"left_out": dropped.lines, "described": described})

    nearest, text_vectors = _nearest_to_new(items, len(trained), settings, release)
    among_trained = trained.content_graph
    if among_trained is None:
        among_trained = sparse.csr_array((len(trained),) * 2, dtype=np.float32)
    labels = labels_of(items)
    counted = trained.vocabulary.table.drop_columns(labels.column_names)
    table = pa.table(
        [*labels[: len(trained)].columns, *counted.columns], trained.vocabulary.table.column_names
    )
    catalogue = Catalogue(
        Vocabulary(table).followed_by(labels[len(trained) :]),
        old.neighbour_counts,
        old.successor_counts,
        content_graph_of(sparse.vstack([among_trained, nearest], format="csr")),
    )
    return NextCatalogue(catalogue, ItemFile(attributes_of(items), settings), text_vectors)


def _opened(settings: ItemSettings, given: Mapping[str, Any]) -> tuple[PrepareOptions, Table]:
    """The file may have a header where the last had none, or other names for its columns."""
    header = {"item_columns"}
    for forgotten in (header, header | {"item_col", "title_col", "category_col"}):
        stored = {name: value for name, value in settings.options.items() if name not in forgotten}
        with suppress(MissingColumns):
            return (options := PrepareOptions.from_user(stored | dict(given))), open_item_file(options)
    return (options := PrepareOptions.from_user(settings.options | dict(given))), open_item_file(options)


def _check_like_last(path: str, items: ItemRows, described: int, last: ItemFile) -> None:
    if described < _LEAST_DESCRIBED * last.settings.described:
        raise UserError(
            f"{path} has {described:,} of the trained items, where the last item file had "
            f"{last.settings.described:,}; give the whole catalogue and not only its changes, "
            "or pass --force."
        )
    if missing := [name for name in last.attributes.column_names[1:] if name not in items.columns]:
        raise UserError(
            f"{path} lacks columns that callers' rules may use ({', '.join(missing)[:200]}); "
            "add them, or pass --force."
        )


def _nearest_to_new(
    items: ItemRows, trained: int, settings: ItemSettings, release: Path
) -> tuple[sparse.csr_array, pa.Table | None]:
    """[new items, trained items] cosines, and the encoded texts. Features keep their measured affinities."""
    options = PrepareOptions.from_user(settings.options | {"items": str(release)})
    affinities = {feature.column: feature.affinity for feature in settings.features}
    asked = (
        [name for name in affinities if name in (*items.columns, *items.vectors)]
        if affinities
        else options.feature_cols
    )
    features = choose_features(items, asked, options.text_encoder) if len(items.ids) > trained else []
    if not features:
        return sparse.csr_array((len(items.ids) - trained, trained), dtype=np.float32), None
    features = [
        feature.model_copy(update={"affinity": affinities.get(feature.column)}) for feature in features
    ]
    found = feature_matrices(
        items, features, trained, options.text_encoder, read_text_vectors([str(release)])
    )
    return nearest_trained(
        ContentVectors.of(features, found.matrices), trained, first=trained
    ), found.text_vectors
