"""The cells of an item file: text, lists, numbers, flags and vectors, in the forms that exports give them."""

import csv
import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Floats
from shortlist.core.errors import UserError
from shortlist.core.items import FALSE_WORDS, TRUE_WORDS

from .cells import LIKE_NULL, all_bytes, as_text, matches
from .nested import is_list, lengths_of
from .numbers import NUMBER, read_numbers

# What programs write for a missing label. "None" and "Unknown" may be real ones.
_NO_LABEL = ("", "NULL", "null", "\\N", "NaN", "nan", "<NA>", "#N/A")
_QUOTED = "|".join(rf"{mark}((?:[^{mark}\\]|\\.)*){mark}" for mark in "'\"")
_LONGEST_LIST = 10_000
_NOT_ONE_NUMBER = r"^0\d|^\d{16,}$|\d (\d\d?|\d{4,})\b"
"""Leading zeros, more digits than a float holds, or a space that does not divide thousands."""
_LEAST_PRICES = 0.8
"""Prices are numeric if this share of the cells are. The others, such as "on request", have no value."""
_SHORTEST_VECTOR, _SURELY_A_VECTOR = 4, 32


def joined_text(column: pa.Array) -> pa.Array:
    """Cells as text. The elements of a list get bars between them."""
    column = _unwrapped_tensor(column)
    if not is_list(column.type):
        # Widened first, the float32 9.99 would read 9.989999771118164.
        return as_text(column.cast(pa.string()) if column.type == pa.float32() else column)
    lists = pa.LargeListArray.from_arrays(
        np.append(0, np.cumsum(lengths_of(column))), joined_text(column.flatten())
    )
    return pc.utf8_trim(pc.binary_join(lists, "|"), "|").fill_null("")


def _unwrapped_tensor(column: pa.Array) -> pa.Array:
    return column.storage if isinstance(column.type, pa.FixedShapeTensorType) else column


def text_or_null(column: pa.Array) -> pa.Array:
    text = joined_text(column)
    return pc.if_else(pc.is_in(text, pa.array(_NO_LABEL)), None, text)


def tidied(texts: pa.Array) -> pa.Array:
    """With accents and spaces in the form in which a caller would type them."""
    if not all_bytes(texts).isascii():
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFC"), "\N{NO-BREAK SPACE}", " ")
    return pc.utf8_trim(texts, "\0")


def with_bars_in_lists(texts: pa.Array, is_word_list: bool) -> pa.Array:
    """Cells that a text file holds as lists, with bars between their elements."""
    if is_word_list:
        return pc.replace_substring_regex(texts, r"[\s|]+", "|")
    if not pc.any(pc.match_substring_regex(texts, r"^[\[{(]")).as_py():
        return texts
    distinct = texts.dictionary_encode()
    return pa.array(map(_printed_list, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)


def _printed_list(text: str) -> str | None:
    """Python prints `['Toys', 'Kites']`, NumPy leaves out the comma, and PostgreSQL writes `{Toys,Kites}`."""
    if len(text) > _LONGEST_LIST:
        return text
    if re.fullmatch(r"\{'[^:]*'\}|\('.*',?\)", text):  # Python's sets and tuples.
        text = f"[{text[1:-1]}]"
    if re.fullmatch(r"\{[^:]*\}", text):
        names = next(csv.reader([text[1:-1].replace("\n", " ")]), [])
    elif re.fullmatch(r"\[[-\d.,\s]+\]", text):
        names = re.findall(r"[-\d.]+", text)
    elif re.fullmatch(r"""\[[\[{\s]*(['"].*)?\]""", text, re.DOTALL):
        # Of a list of objects, such as {'id': 16, 'name': 'Animation'}, only the names.
        pattern = rf"""name['"]:\s*(?:{_QUOTED})""" if re.match(r"\[\s*\{", text) else _QUOTED
        names = [_unescaped(single or double) for single, double in re.findall(pattern, text)]
    else:
        return text
    return "|".join(names) or None


def _unescaped(text: str) -> str:
    with suppress(ValueError):
        text = json.loads('"' + text.replace("\\'", "'") + '"')
    return text.encode(errors="replace").decode()


def with_inferred_type(texts: pa.Array, name: str) -> pa.Array:
    """A column as lists of booleans or of numbers, if that is what its cells hold; otherwise as it is."""
    distinct = texts.dictionary_encode()
    lists = pc.split_pattern(distinct.dictionary, "|")
    parts = pc.utf8_trim_whitespace(lists.flatten())
    uses = np.bincount(distinct.indices.drop_null(), minlength=len(lists)).repeat(lengths_of(lists))
    uses = uses * ~np.asarray(pc.is_in(parts, pa.array(["", "inf", *LIKE_NULL])))
    if not uses.any():
        return texts
    is_true, is_false = (matches(parts, f"^({'|'.join(words)})$") for words in (TRUE_WORDS, FALSE_WORDS))
    is_price = "price" in name.casefold()
    needed = uses.sum() * (_LEAST_PRICES if is_price else 1)
    if (is_true | is_false)[uses > 0].all():
        values = pa.array(is_true, mask=uses == 0)
    elif uses @ matches(parts, r"\p{Nd}") < needed or matches(parts, _NOT_ONE_NUMBER).any():
        return texts
    else:
        if is_price:  # Shopping feeds write `9.99 USD`.
            parts = pc.replace_substring_regex(parts, r"^[A-Z]{3} | [A-Z]{3}$", "")
        readings = read_numbers(parts)
        is_number = np.isfinite(readings[0])
        if len(readings) > 1 or uses @ is_number < needed:
            return texts
        values = pa.array(readings[0], mask=~is_number)
    return pa.ListArray.from_arrays(lists.offsets, values).take(distinct.indices)


def vector_length(sample: pa.Array, name: str) -> int:
    """The length of the vectors in a column, judged by some of its cells; 0 if it holds none.

    A list of sizes or of store numbers varies in length, or has no number finer than a tenth.
    """
    lists = _number_lists(sample)
    lengths, numbers = lengths_of(lists), as_text(lists.flatten())
    if not lengths.any() or not matches(numbers, rf"{NUMBER}|^(nan|\.\.\.)?$").all():
        return 0
    usual, is_constant = int(np.median(lengths[lengths > 0])), len(np.unique(lengths[lengths > 0])) == 1
    is_fine_grained = matches(numbers, r"\.\d+[1-9]|-").any()
    if usual >= _SURELY_A_VECTOR:
        return usual if is_fine_grained or re.search("emb|vec", name, re.IGNORECASE) else 0
    return usual if usual >= _SHORTEST_VECTOR and is_constant and is_fine_grained else 0


def read_vectors(column: pa.Array, length: int, name: str, path: str) -> Floats:
    """[cells, length], with zeros for an item that has no vector."""
    lists, vectors = _number_lists(column), np.zeros((len(column), length), np.float32)
    lengths = lengths_of(lists)
    try:
        numbers = lists.flatten()
        if not pa.types.is_floating(numbers.type):
            numbers = pc.if_else(pc.equal(texts := as_text(numbers), ""), None, texts)
        if not np.isin(lengths, (0, length)).all():
            raise ValueError(f"some have {lengths[(lengths > 0) & (lengths != length)][0]}")
        vectors[lengths > 0] = np.asarray(numbers.cast(pa.float32())).reshape(-1, length)
    except ValueError as error:
        raise UserError(
            f"Column {name} of {path} holds vectors of {length} numbers, but not in every row ({error}); "
            "export them in full, as Parquet or JSON."
        ) from None
    return np.where(np.isfinite(vectors).all(axis=1, keepdims=True), vectors, np.float32(0))


def _number_lists(column: pa.Array) -> pa.Array:
    """Cells such as `[0.1, 0.2]`, `{0.1,0.2}` or `0.1 0.2` as lists of text. Stored lists are kept."""
    if is_list((column := _unwrapped_tensor(column)).type):
        return column
    texts = pc.utf8_trim(text_or_null(column), "[]{}() \n")
    for mark in ",;|":
        texts = pc.replace_substring(texts, mark, " ")
    return pc.utf8_split_whitespace(pc.if_else(pc.equal(texts, ""), None, texts))
