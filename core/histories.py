"""Users' histories: the one record that goes from the reader to the encoder and the retriever."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .arrays import Bools, Ints
from .ragged import Ragged


@dataclass(frozen=True)
class Histories(Ragged):
    """A row for each user, holding their events, oldest first, as aligned columns.

    `take`, `last`, `filter`, `known`, `mapped` and `stack` keep the columns aligned.

    Args:
        values: Each event's item index, or -1 for an item outside the vocabulary.
        offsets: User `i` has the events `offsets[i]:offsets[i + 1]`.
        event_type: Each event's type as an integer code, if known.
        time: Each event's time in Unix nanoseconds, if known.

    Example:
        >>> histories = Histories(np.array([4, -1, 7]), np.array([0, 2, 3]), time=np.array([10, 20, 30]))
        >>> known = histories.known()
        >>> known.tolist(), known.time.tolist()
        ([[4], [7]], [10, 30])
    """

    event_type: Ints | None = None
    time: Ints | None = None

    def __post_init__(self) -> None:
        for name, column in self._optional_columns().items():
            if len(column) != len(self.values):
                raise ValueError(f"`{name}` has {len(column)} entries for {len(self.values)} events.")

    def _optional_columns(self) -> dict[str, Ints]:
        columns = {"event_type": self.event_type, "time": self.time}
        return {name: column for name, column in columns.items() if column is not None}

    def _select(self, positions: Ints | Bools, offsets: Ints) -> Self:
        columns = {name: column[positions] for name, column in self._optional_columns().items()}
        return type(self)(self.values[positions], offsets, **columns)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the `parts`, in order, with the columns that every part has."""
        columns = [part._optional_columns() for part in parts]
        shared = set.intersection(*map(set, columns))
        stacked = {name: np.concatenate([part[name] for part in columns]) for name in shared}
        return replace(super().stack(parts), **stacked)
