import numpy as np
import pyarrow as pa
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shortlist.core.histories import Histories
from shortlist.core.ragged import offsets_of
from shortlist.pipelines.stages.examples import serialised_examples

EVENTS = st.lists(st.tuples(st.integers(0, 2**31 - 1), st.integers(-(2**63), 2**63 - 1)), min_size=1)


def by_protobuf(user_id, events):
    message = tf.train.Example()
    message.features.feature["user_id"].bytes_list.value.append(user_id.encode())
    for name, values in zip(("item_index", "time"), zip(*events, strict=True), strict=True):
        message.features.feature[name].int64_list.value.extend(values)
    return message


@settings(deadline=None)
@given(st.dictionaries(st.text(min_size=1), EVENTS, min_size=1))
@example({"a long history": [(127, 128)] * 20_000})
def test_protobuf_reads_the_examples_as_its_own(users):
    items, times = np.array([event for events in users.values() for event in events]).T
    histories = Histories(items, offsets_of(np.array(list(map(len, users.values())))), time=times)
    found = serialised_examples(pa.array(list(users)), histories).to_pylist()
    assert list(map(tf.train.Example.FromString, found)) == [by_protobuf(*user) for user in users.items()]
