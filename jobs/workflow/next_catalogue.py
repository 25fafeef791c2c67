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
    options, table = _opened(stored, given)
    trained_ids = trained.vocabulary.item_ids
    table = with_ids_of_log(
        table, options.item_col or str(stored.options.get("item_col", "")), trained_ids[:2_000].to_pylist()
    )
    # `force` lets a catalogue take the place of a log, whose columns it would otherwise seem to lack.
    is_log = stored.has_event_rows and not force
    items, passes_where = read_items(table, options, is_log)
    items = replace(items, ids=spelled_as_in_log(items.ids, old.vocabulary.item_ids))
    if not (described := int(np.asarray(pc.is_in(trained_ids, items.ids)).sum())):
        raise UserError(f"{options.items} has none of the release's items; give the whole catalogue.")
    if last and not force:
        _check_like_last(str(options.items), items, described, last)

    all_ids, given_list = pa.concat_arrays([items.ids, trained_ids]), read_drop_lists(options)[1]
    was_dropped, is_dropped = (
        on_drop_list(all_ids, each) for each in (DropList("item", None, stored.left_out), given_list)
    )
    for note in items.notes:
        logger.info("%s", note)
    if gone := max(stored.trained_items - described, 0) + int(is_dropped[len(items.ids) :].sum()):
        logger.warning(
            f"{gone:,} trained items that were taken out can still be listed; put them on the blocklist"
        )
    items = in_catalogue_order(
        items, trained_ids, passes_where & ~(was_dropped | is_dropped)[: len(items.ids)]
    )

    features = _features(items, stored, options)
    settings = settings_of(items, options, features, described, stored.left_out)
    nearest, text_vectors = (
        sparse.csr_array((len(items.ids) - len(trained), len(trained)), dtype=np.float32),
        None,
    )
    if features and len(items.ids) > len(trained):
        found = feature_matrices(
            items, features, len(trained), options.text_encoder, read_text_vectors([str(release)])
        )
        nearest = nearest_trained(
            ContentVectors.of(features, found.matrices), len(trained), first=len(trained)
        )
        text_vectors = found.text_vectors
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
