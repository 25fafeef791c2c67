"""Choosing the columns of an item file that are features, and how each is to be read."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.core.items import Feature, FeatureKind
from shortlist.pipelines.readers.cells import matches
from shortlist.pipelines.readers.columns import positions_of, words
from shortlist.pipelines.readers.item_rows import ItemRows
from shortlist.pipelines.readers.nested import lengths_of

NO_FEATURES = "none"
"""The value of `--feature-cols` that leaves the model with ids alone."""
ENCODED_TEXT = "(text encoder)"
"""Stands in for a column's name in the feature that `--text-encoder` adds."""

_CODE_WORDS = {
    "id",
    "ids",
    "code",
    "no",
    "sku",
    "asin",
    "ean",
    "gtin",
    "upc",
    "isbn",
    "barcode",
    "index",
    "row",
}
_MEASURE_WORDS = {"price", "cost", "msrp", "weight", "length", "duration", "year"}
_TIME_WORDS = {"date", "timestamp", "created", "updated", "modified", "launched", "added", "published"}
_DATE_OR_LINK = r"^(\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{2,4}\b|https?://)"
_SAMPLE = 5_000
_NEARLY_UNIQUE = 0.9


def choose_features(items: ItemRows, asked: list[str] | None, text_encoder: str | None) -> list[Feature]:
    """The columns named in `asked`, or by default every column that is not like an id, a date or a link."""
    names = [*items.columns, *items.vectors]
    if asked is None:
        chosen = [name for name in names if name in items.vectors or _describes_items(items, name)]
    else:
        chosen = [] if asked == [NO_FEATURES] else [_named(name, names) for name in asked]
    features = [Feature(column=name, kind=_kind(items, name)) for name in dict.fromkeys(chosen)]
    if text_encoder and not text_columns(items, features):
        raise UserError("No feature is text, so --text-encoder has nothing to encode; check --feature-cols.")
    return features + [Feature(column=ENCODED_TEXT, kind="encoded text")] * bool(text_encoder)


def text_columns(items: ItemRows, features: list[Feature]) -> list[pa.Array]:
    """The features that a text encoder reads: the title first, and free text last, as it may be cut."""
    texts = [each for each in features if each.column in items.columns]
    texts = [each for each in texts if pa.types.is_string(items.columns[each.column].type)]
    texts.sort(key=lambda each: (each.column != items.roles.get("title"), each.kind == "words"))
    return [items.columns[each.column] for each in texts]


def _named(name: str, names: list[str]) -> str:
    if name in names:
        return name
    if len(found := positions_of(name, names)) != 1:
        raise UserError(
            f"--feature-cols names {name!r}, which is no column that describes the items; "
            f"choose among {', '.join(names)[:400]}."
        )
    return names[found[0]]


def _sample(column: pa.Array) -> pa.Array:
    values = column.drop_null()
    return values[:: 1 + len(values) // _SAMPLE]


def _describes_items(items: ItemRows, name: str) -> bool:
    """An id tells the model nothing that it may use: ids that were issued in order reveal the log's order."""
    column = items.columns[name].drop_null()
    values = column if pa.types.is_string(column.type) else column.flatten().drop_null()
    if not len(values):
        return False
    if name in items.roles.values():
        return True
    if _TIME_WORDS & set(words(name)):
        return False
    is_unique = len(pc.unique(values)) > _NEARLY_UNIQUE * len(values) > 1
    if pa.types.is_string(values.type):
        sample = _sample(values)
        # Chinese, Japanese and Thai text has no spaces either, but ids are written in ASCII.
        is_code = matches(sample, r"^[!-~]+$").mean() > 0.5
        return not (matches(sample, _DATE_OR_LINK).mean() > 0.5 or (is_unique and is_code))
    is_whole = not (np.asarray(values, float) % 1).any()
    return not (is_unique and is_whole and not _MEASURE_WORDS & set(words(name)))


def _kind(items: ItemRows, name: str) -> FeatureKind:
    if name in items.vectors:
        return "vector"
    column = items.columns[name]
    if not pa.types.is_string(column.type):
        is_measure = pa.types.is_floating(column.type.value_type) and not _CODE_WORDS & set(words(name))
        return "number" if is_measure and (lengths_of(column) > 1).mean() < 0.5 else "labels"
    if name in items.roles.values():
        return "words" if name == items.roles.get("title") else "labels"
    # Labels, such as brands and tags, are shared by many items, and free text is not.
    labels = pc.split_pattern(column, "|").flatten()
    return "words" if len(pc.unique(labels)) > 0.5 * len(labels) else "labels"
