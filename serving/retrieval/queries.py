"""What is asked of the retriever for each of some histories."""

from dataclasses import dataclass

from shortlist.core.arrays import Floats, Ints
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged


@dataclass(frozen=True)
class Queries:
    """Made by `Retriever.queries`."""

    histories: Histories
    """With known items only."""
    excluded: Ragged
    margins: Ints
    """How many extra results each search needs, because some will be excluded or penalised as repeats."""
    interests: Floats | None = None
    """[histories, c, d], once `Retriever.encoded` has computed them."""

    def take(self, rows: Ints) -> Queries:
        interests = None if self.interests is None else self.interests[rows]
        return Queries(self.histories.take(rows), self.excluded.take(rows), self.margins[rows], interests)
