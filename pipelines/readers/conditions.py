"""`--where`: comparisons that a row must pass."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools
from shortlist.core.errors import UserError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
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
        if match[2] in _ORDERINGS and not re.match(_NUMBER, "|".join(values)):
            raise UserError(f"--where {text} does not compare with a number; give one, or use = or !=.")
        return cls(match[1].strip(), match[2], values)

    def holds(self, column: pa.Array, is_id: bool, path: str) -> Bools:
        """An empty cell passes no ordering. 5 equals 5.0, but not in a column of ids."""
        text = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
        numeric = pc.match_substring_regex(text, _NUMBER)
        numbers = np.asarray(pc.if_else(numeric, pc.utf8_ltrim(text, "+"), "nan").cast(pa.float64()))
        if self.operator in _ORDERINGS:
            odd = text.filter(pc.invert(pc.or_(numeric, pc.is_in(text, pa.array(["", "nan"])))))
            if len(odd):
                raise UserError(
                    f"{self.column} holds {odd[0].as_py()[:40]!r} in {path}, which is no number; "
                    "correct it, or name it with --null-values."
                )
            return np.asarray(_ORDERINGS[self.operator](numbers, float(self.values[0])))
        equal = np.asarray(pc.is_in(text, pa.array(self.values)))
        if not is_id:
            equal = equal | np.isin(
                numbers, [float(value) for value in self.values if re.match(_NUMBER, value)]
            )
        return ~equal if self.operator == "!=" else equal
