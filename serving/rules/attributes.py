"""The columns of a release's item file, indexed so that a test of one takes well under a millisecond."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools, Floats, Ints
from shortlist.core.errors import UserError
from shortlist.core.items import FALSE_WORDS, TRUE_WORDS
from shortlist.core.ragged import Ragged, offsets_of
from shortlist.serving.retrieval.kernels.rules import keep_in_range

from .fields import Filter, Range, Test, Value

_CACHED_MASK_BYTES = 32 << 20
_FLAGS = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)
_MOST_DISTINCT_SHARE = 0.5
"""A column of text is indexed as its release loads if under this share of its first cells are distinct."""


class Column:
    """The values of each item, and the items of each value. A value's code is its rank among the values."""

    def __init__(self, name: str, cells: pa.Array) -> None:
        self.name, self._cells, self._is_text = name, cells, pa.types.is_string(cells.type)
        lists = pc.split_pattern(cells, "|") if self._is_text else cells
        lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
        values = (
            pc.utf8_trim_whitespace(lists.flatten()) if self._is_text else lists.flatten().cast(pa.float64())
        )
        distinct = pc.unique(values).drop_null()
        self._values = distinct.filter(pc.not_equal(distinct, "")) if self._is_text else distinct.sort()
        codes = np.asarray(pc.index_in(values, self._values).fill_null(-1))
        self._by_item = Ragged(codes, offsets_of(lengths)).known().matrix(len(self._values))
        self._by_value = self._by_item.tocsc()

    @cached_property
    def codes(self) -> Ragged:
        """For each item, the codes of its distinct values."""
        return Ragged(self._by_item.indices.astype(np.int32), self._by_item.indptr.astype(np.int64))

    @property
    def value_count(self) -> int:
        return len(self._values)

    def having(self, codes: Ints | Sequence[int]) -> Bools:
        """[items] which have any of these values."""
        offsets, items, codes = self._by_value.indptr, self._by_value.indices, np.asarray(codes, np.int64)
        mask = np.zeros(len(self._cells), bool)
        if len(codes) == 1:
            mask[items[offsets[codes[0]] : offsets[codes[0] + 1]]] = True
        else:
            mask[Ragged.from_spans(items, offsets[codes], offsets[codes + 1]).values] = True
        return mask

    def check(self, test: Test) -> None:
        """Raises `UserError` if the test is not for this column's type. A column with no values takes any."""
        if not self.value_count:
            return
        values = [] if isinstance(test, Range) else test if isinstance(test, list) else [test]
        if self._is_text and (isinstance(test, Range) or not all(isinstance(value, str) for value in values)):
            raise UserError(
                f"{self.name!r} holds text, such as {self._an_example()!r}; test it with strings."
            )
        if not self._is_text:
            for value in values:
                if math.isnan(self._number(value)):
                    kind = "true or false" if self._is_flag else "numbers"
                    raise UserError(
                        f"{self.name!r} holds {kind}, and {str(value)[:60]!r} is not one; correct the test."
                    )

    def equal_to(self, values: Sequence[Value]) -> Bools:
        if not self._is_text:
            numbers = np.array([self._number(value) for value in values])
            places = np.searchsorted(self._numbers, numbers).clip(max=self.value_count - 1)
            return self.having(
                np.unique(places[self._numbers[places] == numbers]) if self.value_count else []
            )
        texts = {unicodedata.normalize("NFC", str(value)) for value in values}
        mask = self.having([self._code_of[text] for text in texts if text in self._code_of])
        if whole_cells := [text for text in texts if "|" in text]:
            mask |= np.asarray(pc.is_in(self._cells, pa.array(whole_cells)))
        return mask

    def keep_within(self, bounds: Range, mask: Bools) -> None:
        """Clears `mask` [items] for those that have no value within the bounds."""
        low, high = (
            int(self._numbers.searchsorted(bounds.least)),
            int(self._numbers.searchsorted(bounds.most, "right")),
        )
        if self._only_code is None:
            mask &= self.having(np.arange(low, high))
        else:
            keep_in_range(mask, self._only_code, low, high)

    def prepare(self) -> None:
        """Builds now what the first test would."""
        if self._is_text:
            _ = self.codes, self._code_of
        else:
            self.keep_within(Range(gte=0), self.having([]))

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self._values.to_pylist())}

    @cached_property
    def _numbers(self) -> Floats:
        return np.asarray(self._values, float)

    @cached_property
    def _is_flag(self) -> bool:
        return bool(np.isin(self._numbers, (0, 1)).all())

    @cached_property
    def _only_code(self) -> Ints | None:
        """[items] each item's code or -1; `None` if some item has several values."""
        if self.codes.lengths.max(initial=0) > 1:
            return None
        return self.codes.padded(1)[:, 0].astype(np.int16 if self.value_count < 2**15 else np.int32)

    def _number(self, value: Value) -> float:
        """NaN if it is none. A string may stand for a number, since a store's number is also its name."""
        if str(value).lower() in _FLAGS:
            return _FLAGS[str(value).lower()] if self._is_flag else math.nan
        try:
            return float(value)
        except ValueError:
            return math.nan

    def _an_example(self) -> str:
        """A value that shows why the column is not numeric, if there is one."""
        texts = self._values[:10_000]
        odd = texts.filter(pc.invert(pc.match_substring_regex(texts, r"^-?([1-9]\d*|0)(\.\d+)?$")))
        return str((odd if len(odd) else texts)[0].as_py()[:40])


class Attributes:
    """The columns of `table`, which has a row for each item. Each is indexed when it is first used."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self._columns = table, dict[str, Column]()
        self._equal_to: Callable[[Column, tuple[Value, ...]], Bools]
        self._equal_to = lru_cache(_CACHED_MASK_BYTES // (len(table) + 100_000))(Column.equal_to)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            if name not in self._table.column_names:
                known = ", ".join(self._table.column_names)[:400]
                raise UserError(
                    f"{name[:60]!r} is not a column of this release's items; choose among {known}."
                )
            self._columns[name] = Column(name, self._table[name].combine_chunks())
        return self._columns[name]

    def prepare(self) -> None:
        """Indexes the columns that rules are likely to use, so that no request waits for that."""
        for name, sample in zip(self._table.column_names, self._table[:5_000].columns, strict=True):
            if not pa.types.is_string(sample.type) or len(pc.unique(sample)) < _MOST_DISTINCT_SHARE * len(
                sample
            ):
                self[name].prepare()

    def check(self, tests: Filter) -> None:
        for name, test in tests.items():
            self[name].check(test)

    def passing(self, tests: Filter, among: Bools) -> Bools:
        """[items] which of those `among` pass every test. `check` must have accepted the tests."""
        mask = among.copy()
        for name, test in tests.items():
            if isinstance(test, Range):
                self[name].keep_within(test, mask)
            else:
                mask &= self._equal_to(self[name], tuple(test) if isinstance(test, list) else (test,))
        return mask
