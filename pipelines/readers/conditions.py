"""`--where`: comparisons that a row must pass."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools
from shortlist.core.errors import UserError

from .cells import filled
from .numbers import NUMBER, Numbers, read_numbers

_ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    values: list[str]

    @classmethod
    def parse(cls, text: str) -> Condition:
        match = re.fullmatch(r"([^<>=!]+)(<=|>=|==|!=|<|>|=)(?![<>=])(.*)", text.strip())
        if not match:
            raise UserError(
                f"--where {text} is no comparison; write one such as 'Quantity>0' or 'event=buy|cart'."
            )
        values = [re.sub(r"""^(['"])(.*)\1$""", r"\2", value.strip()) for value in match[3].split("|")]
        if match[2] in _ORDERINGS and not _is_number("|".join(values)):
            raise UserError(f"--where {text} does not compare with a number; give one, or use = or !=.")
        return cls(match[1].strip(), match[2], values)

    def holds(self, text: pa.Array, is_id: bool, path: str) -> Bools:
        """Which cells pass. An empty one fails every <, <=, > and >=. 5 equals 5.0, but not among ids."""
        distinct = text.dictionary_encode()
        cells = distinct.dictionary
        outcomes = [self._outcome(cells, numbers, is_id, path) for numbers in read_numbers(cells)]
        if len(unclear := cells.filter(outcomes[0] != outcomes[-1])):
            raise UserError(
                f"{self.column} holds {unclear[0].as_py()!r} in {path}, whose mark may be a decimal one or "
                "separate thousands; export the column with no marks between thousands, and a decimal point."
            )
        return outcomes[0][np.asarray(distinct.indices)]

    def _outcome(self, cells: pa.Array, numbers: Numbers, is_id: bool, path: str) -> Bools:
        if self.operator in _ORDERINGS:
            if len(odd := filled(cells.filter(np.isnan(numbers)))):
                raise UserError(
                    f"{self.column} holds {odd[0].as_py()[:40]!r} in {path}, which is no number; "
                    "correct it, or list it in --null-values."
                )
            return np.asarray(_ORDERINGS[self.operator](numbers, float(self.values[0])))
        equal = np.asarray(pc.is_in(cells, pa.array(self.values)))
        if not is_id:
            equal = equal | np.isin(numbers, [float(value) for value in self.values if _is_number(value)])
        return ~equal if self.operator == "!=" else equal


def _is_number(text: str) -> bool:
    return bool(re.match(NUMBER, text, re.IGNORECASE))
