import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shortlist.core.ragged import Ragged

ROWS = st.lists(st.lists(st.integers(0, 9), max_size=6), min_size=1, max_size=6)


@given(ROWS, st.integers(1, 7))
def test_operations_match_plain_lists(rows, width):
    ragged = Ragged.from_lists(rows)
    assert ragged.last(width).tolist() == [row[-width:] for row in rows]
    assert ragged.padded(width).tolist() == [([-1] * width + row)[-width:] for row in rows]
    assert ragged.filter(ragged.values > 4).tolist() == [[x for x in row if x > 4] for row in rows]
    assert ragged.take(np.arange(len(rows))[::-1]).tolist() == rows[::-1]
    assert Ragged.stack([ragged, ragged]).tolist() == rows + rows
    assert ragged.matrix(10).toarray().tolist() == [[row.count(x) for x in range(10)] for row in rows]
    assert ragged.tolist() == rows
