"""A column of text, labels or numbers as TF-IDF vectors. Nothing here depends on the language."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from shortlist.core.arrays import Ints
from shortlist.core.items import FeatureKind
from shortlist.pipelines.readers.cells import all_bytes
from shortlist.pipelines.readers.nested import lengths_of

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\x{30fc}]"
"""Scripts in which spaces do not divide words from each other, or from their endings."""
_MOST_CHARACTERS = 1_000
_QUANTILES = (4, 16)
"""A number is two terms: its quarter of the range and its sixteenth, so close numbers are partly alike."""


def tf_idf(column: pa.Array, kind: FeatureKind, trained: int) -> sparse.csr_array:
    """[items, terms], with rows of length 1, or of zeros for an empty cell.

    Only the first `trained` items decide the terms and their weights. So no number of new items changes what
    the model learns.
    """
    if kind == "number":
        item, term = _quantiles(column, trained)
    else:
        item, term = _words(column) if kind == "words" else _labels(column)
    shape = len(column), int(term.max(initial=-1)) + 1
    matrix = sparse.csr_array((np.ones(len(item), np.float32), (item, term)), shape)
    items_with_term = np.bincount(matrix.indices[: matrix.indptr[trained]], minlength=shape[1])
    matrix.data = np.log((trained + 1) / (items_with_term + 0.5)).astype(np.float32)[matrix.indices]
    matrix.data /= np.sqrt((matrix * matrix).sum(axis=1)).repeat(np.diff(matrix.indptr))
    return matrix[:, np.flatnonzero(items_with_term)]


def _codes(lists: pa.Array) -> tuple[Ints, Ints, pa.Array]:
    """For each element of the lists, its row and a code for its value; and the value of each code."""
    rows, values = np.arange(len(lists)).repeat(lengths_of(lists)), lists.flatten()
    is_filled = values.is_valid()
    if pa.types.is_string(values.type):
        is_filled = pc.not_equal(values := pc.utf8_trim_whitespace(values), "")
    encoded = values.filter(is_filled).dictionary_encode()
    return rows[np.asarray(is_filled)], np.asarray(encoded.indices), encoded.dictionary


def _plain(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(texts if all_bytes(texts).isascii() else pc.utf8_normalize(texts, "NFKC"))


def _labels(column: pa.Array) -> tuple[Ints, Ints]:
    """Each value of a cell, and each level of a path such as `Toys > Kites`."""
    if pa.types.is_string(column.type):
        column = pc.split_pattern(pc.replace_substring(_plain(column), ">", "|"), "|")
    return _codes(column)[:2]


def _words(texts: pa.Array) -> tuple[Ints, Ints]:
    """Words. In a script without spaces, each character and each pair of adjacent characters."""
    texts = _plain(pc.utf8_slice_codeunits(texts, 0, _MOST_CHARACTERS))
    if not all_bytes(texts).isascii():
        texts = pc.replace_substring_regex(texts, _UNSPACED, r" \0 ")
    # Replacing only what is not already a space leaves the regular expression few matches to handle.
    spaced = pc.replace_substring_regex(texts, r"[^\pL\pN\pM ]+", " ")
    item, word, spelling = _codes(pc.split_pattern(spaced, " "))
    is_character = np.asarray(pc.match_substring_regex(spelling, _UNSPACED))[word]
    pair = np.flatnonzero(is_character[:-1] & is_character[1:] & (item[:-1] == item[1:]))
    pairs = pa.array((word[pair].astype(np.int64) << 32) + word[pair + 1]).dictionary_encode()
    return np.append(item, item[pair]), np.append(word, len(spelling) + np.asarray(pairs.indices))


def _quantiles(lists: pa.Array, trained: int) -> tuple[Ints, Ints]:
    item, values = np.arange(len(lists)).repeat(lengths_of(lists)), np.asarray(lists.flatten(), float)
    item, values = item[~np.isnan(values)], values[~np.isnan(values)]
    known = np.sort(values[item < trained])
    rank = np.searchsorted(known, values) / (len(known) + 1)
    coarse, fine = ((rank * count).astype(np.int64) for count in _QUANTILES)
    return np.tile(item, 2), np.append(coarse, _QUANTILES[0] + fine)
