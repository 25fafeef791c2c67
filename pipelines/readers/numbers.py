"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5`, `(12)`, `12-` or `$12`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import matches

NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"

type Numbers = np.typing.NDArray[np.float64]


def read_numbers(texts: pa.Array) -> list[Numbers]:
    """The texts as numbers, with NaN for one that is none.

    There are two readings if the comma of a text such as `1,234` could be a decimal one or separate
    thousands, and no other text shows which.
    """
    if matches(texts, f"{NUMBER}|^$").all():
        return [_parsed(texts)]
    texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), r"[\s'\p{Sc}]", "")
    texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
    texts = pc.replace_substring_regex(texts, r"^\((.+)\)$|^([^-]+)-$", r"-\1\2")
    with_point = _parsed(_without_thousands(texts, ",", "."))
    with_comma = _parsed(pc.replace_substring(_without_thousands(texts, ".", ","), ",", "."))
    has_point = matches(texts, r"\.") & ~matches(texts, r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$")
    shows_point = (has_point & ~np.isnan(with_point)).any()
    shows_comma = (np.isnan(with_point) & ~np.isnan(with_comma)).any()
    if shows_point or not matches(texts, ",").any() or (np.isnan(with_comma) & ~np.isnan(with_point)).any():
        return [np.where(np.isnan(with_point), with_comma, with_point)]
    return [with_comma] if shows_comma else [with_point, with_comma]


def _without_thousands(texts: pa.Array, mark: str, decimal: str) -> pa.Array:
    grouped = matches(texts, rf"^[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{decimal}\d*)?$")
    return pc.if_else(grouped, pc.replace_substring(texts, mark, ""), texts)


def _parsed(texts: pa.Array) -> Numbers:
    return np.asarray(pc.if_else(matches(texts, NUMBER), pc.utf8_ltrim(texts, "+"), "nan").cast(pa.float64()))
