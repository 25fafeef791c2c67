"""The catalogue that `shortlist update` publishes: a release's trained items, and a new item file."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from shortlist.core.arrays import Bools
from shortlist.core.errors import UserError
from shortlist.core.items import ATTRIBUTES, Feature, ItemFile, ItemSettings, type_of
from shortlist.core.vocabulary import Vocabulary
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
from shortlist.pipelines.content.vectors import ContentVectors
from shortlist.pipelines.drop_lists import DropList, read_drop_lists
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.readers.item_rows import ItemRows, read_items
from shortlist.pipelines.readers.items import open_item_file, with_ids_of_log
from shortlist.pipelines.readers.opening import MissingColumns
from shortlist.pipelines.readers.tables import Table
from shortlist.serving.retrieval.catalogue import Catalogue, content_graph_of

logger = logging.getLogger(__name__)

_LEAST_DESCRIBED = 0.5
"""A file with a smaller share of the last one's trained items is probably cut short, or has only changes."""


@dataclass(frozen=True)
class NextCatalogue:
    catalogue: Catalogue
    item_file: ItemFile
    text_vectors: pa.Table | None


def next_catalogue(release: Path, old: Catalogue, given: Mapping[str, Any], force: bool) -> NextCatalogue:
    """Reads `given["items"]` with the release's stored options, which the other `given` ones override."""
    last = (
        ItemFile.read(lambda name: (release / name).read_bytes()) if (release / ATTRIBUTES).exists() else None
    )
    stored, trained = last.settings if last else ItemSettings(), old.without_new_items
    options, items, passes_where = _read(stored, given, old.vocabulary, force)
    trained_ids = trained.vocabulary.item_ids
    if not (described := int(np.asarray(pc.is_in(trained_ids, items.ids)).sum())):
        raise UserError(f"{options.items} has none of the release's items; give the whole catalogue.")
    if last and not force:
        _check_like_last(str(options.items), items, described, last)

    all_ids = pa.concat_arrays([items.ids, trained_ids])
    was_dropped = on_drop_list(all_ids, DropList("item", None, stored.left_out))
    is_dropped = on_drop_list(all_ids, read_drop_lists(options)[1])
    if gone := max(stored.trained_items - described, 0) + int(is_dropped[len(items.ids) :].sum()):
        logger.warning(
            f"{gone:,} trained items that were taken out can still be listed; put them on the blocklist"
        )
    may_be_new = passes_where & ~(was_dropped | is_dropped)[: len(items.ids)]
    items = in_catalogue_order(items, trained_ids, may_be_new)

    features, count = _features(items, stored, options), len(trained)
    nearest, text_vectors = _no_edges(len(items.ids) - count, count), None
    if features and len(items.ids) > count:
        found = feature_matrices(
            items, features, count, options.text_encoder, read_text_vectors([str(release)])
        )
        nearest = nearest_trained(ContentVectors.of(features, found.matrices), count, first=count)
        text_vectors = found.text_vectors
    settings = settings_of(items, options, features, described, stored.left_out)
    return NextCatalogue(
        _extended(trained, items, nearest), ItemFile(attributes_of(items), settings), text_vectors
    )


def _read(
    stored: ItemSettings, given: Mapping[str, Any], known: Vocabulary, force: bool
) -> tuple[PrepareOptions, ItemRows, Bools]:
    """The options that were used, and what `read_items` gives, with ids spelled as the `known` ones are."""
    options, table = _opened(stored, given)
    id_column = options.item_col or str(stored.options.get("item_col", ""))
    table = with_ids_of_log(table, id_column, known.item_ids[: min(known.trained, 2_000)].to_pylist())
    # `force` lets a catalogue take the place of a log. But with no header, nothing else would show a log.
    is_log = stored.has_event_rows and (not force or bool(options.item_columns))
    items, passes_where = read_items(table, options, is_log)
    for note in items.notes:
        logger.info("%s", note)
    return options, replace(items, ids=spelled_as_in_log(items.ids, known.item_ids)), passes_where


def _extended(trained: Catalogue, items: ItemRows, nearest: sparse.csr_array) -> Catalogue:
    """With the labels of `items`, and with its new ones, whose `nearest` are [new items, trained items]."""
    labels, table, count = labels_of(items), trained.vocabulary.table, len(trained)
    for at, name in enumerate(labels.column_names):
        table = table.set_column(at, name, labels[name][:count])
    among_trained = _no_edges(count, count) if trained.content_graph is None else trained.content_graph
    return replace(
        trained,
        vocabulary=Vocabulary(table).followed_by(labels[count:]),
        content_graph=content_graph_of(sparse.vstack([among_trained, nearest], format="csr")),
    )


def _no_edges(rows: int, columns: int) -> sparse.csr_array:
    return sparse.csr_array((rows, columns), dtype=np.float32)


def _opened(settings: ItemSettings, given: Mapping[str, Any]) -> tuple[PrepareOptions, Table]:
    """The file may have a header where the last had none, or other names for its columns."""
    header = {"item_columns"}
    for forgotten in (header, header | {"item_col", "title_col", "category_col"}):
        stored = {name: value for name, value in settings.options.items() if name not in forgotten}
        with suppress(MissingColumns):
            return (options := PrepareOptions.from_user(stored | dict(given))), open_item_file(options)
    return (options := PrepareOptions.from_user(settings.options | dict(given))), open_item_file(options)


def _check_like_last(path: str, items: ItemRows, described: int, last: ItemFile) -> None:
    if described < _LEAST_DESCRIBED * last.settings.trained_items:
        raise UserError(
            f"{path} has {described:,} of the trained items, where the last item file had "
            f"{last.settings.trained_items:,}; give the whole catalogue and not only its changes, "
            "or pass --force."
        )
    labels = {last.settings.options.get(f"{role}_col") for role in items.roles}
    columns = [name for name in last.attributes.column_names[1:] if name not in labels]
    columns += [feature.column for feature in last.settings.features if feature.kind == "vector"]
    if missing := [name for name in columns if name not in (*items.columns, *items.vectors)]:
        raise UserError(
            f"{path} lacks columns that the last item file had ({', '.join(missing)[:200]}); "
            "add them, or pass --force."
        )
    for name in items.columns.keys() & set(last.attributes.column_names):
        before, now = last.attributes[name], items.columns[name]
        if type_of(now) == "text" != type_of(before) and now.null_count < len(now):
            raise UserError(
                f"Column {name} of {path} holds {type_of(now)}, where it held {type_of(before)}, so callers' "
                "rules on it may be refused; correct its cells, or pass --force."
            )


def _features(items: ItemRows, stored: ItemSettings, options: PrepareOptions) -> list[Feature]:
    """The stored features that the file still has, with the affinities that training measured."""
    renamed = {stored.options.get(f"{role}_col"): name for role, name in items.roles.items()}
    affinities = {
        renamed.get(feature.column, feature.column): feature.affinity for feature in stored.features
    }
    asked = (
        [name for name in affinities if name in (*items.columns, *items.vectors)]
        if affinities
        else options.feature_cols
    )
    features = choose_features(items, asked, options.text_encoder)
    return [feature.model_copy(update={"affinity": affinities.get(feature.column)}) for feature in features]
