"""Serialising histories as `tf.train.Example`s, a whole partition at a time.

Protobuf's own classes take one user at a time and hold the GIL, which is several times slower.
The wire format is described at https://protobuf.dev/programming-guides/encoding/.
"""

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortlist.core.arrays import Ints
from shortlist.core.histories import Histories

_LONGEST_VARINT = 10
_BYTES_LIST, _INT64_LIST = 1, 3
"""The numbers of these fields in `tf.train.Feature`."""


def serialised_examples(user_ids: pa.Array, histories: Histories) -> pa.Array:
    """An example for each user, with the features `item_index`, `time` and `user_id`."""
    assert histories.time is not None
    features = {
        "item_index": _field(_INT64_LIST, _field(1, _packed(histories.values, histories.offsets))),
        "time": _field(_INT64_LIST, _field(1, _packed(histories.time, histories.offsets))),
        "user_id": _field(_BYTES_LIST, _field(1, user_ids.cast(pa.large_binary()))),
    }
    entries = (
        _field(1, _joined(bytes([0x0A, len(name)]) + name.encode(), _field(2, feature)))
        for name, feature in features.items()
    )
    return _field(1, _joined(*entries))


def _field(number: int, contents: pa.Array) -> pa.Array:
    """Each of `contents` as a field of variable length: its tag, its length, and then its bytes."""
    lengths = _packed(pc.binary_length(contents).to_numpy(), np.arange(len(contents) + 1))
    return _joined(bytes([number << 3 | 2]), lengths, contents)


def _joined(*parts: pa.Array | bytes) -> pa.Array:
    *typed, separator = (
        pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else part for part in (*parts, b"")
    )
    return pc.binary_join_element_wise(*typed, separator)


def _packed(values: Ints, offsets: Ints) -> pa.Array:
    """For each row, its values as varints."""
    content = np.empty(_LONGEST_VARINT * len(values), np.uint8)
    starts = _write_varints(values.astype(np.int64).view(np.uint64), content)
    buffers = [None, pa.py_buffer(starts[offsets]), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


@numba.njit(cache=True, nogil=True)
def _write_varints(values: NDArray[np.uint64], content: NDArray[np.uint8]) -> Ints:
    """Writes seven bits to a byte, whose top bit says that more follow. Returns where each value starts."""
    starts, end = np.zeros(len(values) + 1, np.int64), 0
    for index, value in enumerate(values):
        while value > 0x7F:
            content[end] = value & np.uint64(0x7F) | np.uint64(0x80)
            value >>= np.uint64(7)
            end += 1
        content[end] = value
        starts[index + 1] = end = end + 1
    return starts
