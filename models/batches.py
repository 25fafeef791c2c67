"""The `tf.data` input pipeline. Batch number `step` is a function of the dataset, the seed and `step`.

The shards are visited in turn, one in memory at a time. A visit draws about one example per target of
the shard; as shards are ranges of a hash of the user, each is a fair sample of the whole.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..core.arrays import Floats, Ints
from ..core.dataset import Dataset
from ..core.ragged import offsets_of
from .config import TrainConfig
from .dataset import read_shard
from .rows import touched_rows

# Independent streams of random numbers.
_OFFSET, _ORDER, _LOOKAHEAD, _DROPOUT, _NEGATIVES = range(5)


class Batch(NamedTuple):
    """Items are given as positions in `rows`, so that a step works on a small copy of the item table."""

    rows: tf.Tensor
    """[R] distinct item indices, then -1."""
    history: tf.Tensor
    """[B, L], oldest first, with -1 for no item."""
    target: tf.Tensor
    """[B]"""
    negatives: tf.Tensor
    """[N], shared by the batch."""
    log_q: tf.Tensor
    """[R] the log of how often each row is expected among the negatives."""
    example: tf.Tensor
    """[B] the number of the (user, position) among all training events."""


def steps_per_pass(dataset: Dataset, config: TrainConfig) -> int:
    return int(_visit_steps(dataset, config).sum())


def _visit_steps(dataset: Dataset, config: TrainConfig) -> Ints:
    return np.array([-(-shard.targets // config.batch_size) for shard in dataset.manifest.shards])


def negative_distribution(counts: Ints, sampler: str) -> Floats:
    """`counts` is in descending order, which the log-uniform sampler relies on."""
    mass: Floats = np.sqrt(counts) if sampler == "root-count" else np.log1p(1 / np.arange(1, len(counts) + 1))
    mass /= mass.sum()
    return mass


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def training_batches(dataset: Dataset, config: TrainConfig, first_step: int = 0) -> tf.data.Dataset:
    """The endless stream of batches from `first_step` on."""
    visit_steps = _visit_steps(dataset, config)
    used = np.flatnonzero(visit_steps)
    step_offsets = offsets_of(visit_steps[used])
    event_offsets = offsets_of(np.array([shard.events for shard in dataset.manifest.shards]))
    passes, step_in_pass = divmod(first_step, int(step_offsets[-1]))
    visits = int(np.searchsorted(step_offsets, step_in_pass, "right")) - 1

    listed = (np.array(dataset.record_paths)[used], event_offsets[used], visit_steps[used], step_offsets[:-1])
    shards = tf.data.Dataset.from_tensor_slices(listed)
    if len(used) > 1:
        shards = shards.repeat().skip(visits)
    shards = shards.flat_map(
        lambda path, *place: read_shard(path).map(lambda users: (_Events.of(users, config), *place))
    )
    shards = shards.cache().repeat() if len(used) == 1 else shards.prefetch(1)
    sampler = _Sampler(config, dataset.vocabulary.counts)

    def visit(number: tf.Tensor, shard: tuple[tf.Tensor, ...]) -> tf.data.Dataset:
        events, first_example, steps, step_offset = shard
        start = number // len(used) * int(step_offsets[-1]) + step_offset
        drawn = tf.reshape(
            sampler.examples(events, steps * config.batch_size, start), [-1, config.batch_size]
        )
        numbered = tf.data.Dataset.from_tensor_slices(drawn).enumerate(start)
        return numbered.skip(tf.maximum(first_step - start, 0)).map(
            lambda step, examples: sampler.batch(events, examples, first_example, step)
        )

    return shards.enumerate(passes * len(used) + visits).flat_map(visit).prefetch(8)


class _Events(NamedTuple):
    """A shard's events end to end. Every field has one value per event."""

    item: tf.Tensor
    user_start: tf.Tensor
    user_end: tf.Tensor
    moment_start: tf.Tensor
    cumulative_chance: tf.Tensor

    @classmethod
    def of(cls, users: dict[str, tf.RaggedTensor], config: TrainConfig) -> "_Events":
        times = users["time"].with_row_splits_dtype(tf.int32)
        user = times.value_rowids()
        start, end = tf.gather(times.row_starts(), user), tf.gather(times.row_limits(), user)
        position = tf.range(tf.size(user))
        opens = (position == start) | (times.values != tf.roll(times.values, 1, 0))
        moment_start = tf.gather(position[opens], tf.cumsum(tf.cast(opens, tf.int32)) - 1)

        far_enough = position >= tf.minimum(start + config.first_target, end - 1)
        is_target = tf.cast((moment_start > start) & far_enough, tf.float64)
        user_targets = tf.gather(tf.math.segment_sum(is_target, user), user)
        chance = is_target / tf.maximum(user_targets, 1) ** config.user_balance
        return cls(tf.cast(users["item_index"].values, tf.int32), start, end, moment_start, tf.cumsum(chance))


class _Sampler:
    def __init__(self, config: TrainConfig, counts: Ints) -> None:
        self.config = config
        self.items = len(counts)
        chance = negative_distribution(counts, config.negative_sampler)
        self.cumulative_chance = tf.constant(np.cumsum(chance))
        self.log_q = tf.constant(np.log(chance * config.negatives), tf.float32)

    def _seed(self, stream: int, step: tf.Tensor) -> tf.Tensor:
        return tf.stack([tf.constant(self.config.seed * 8 + stream, tf.int64), step])

    def _uniform(self, shape: list[int], stream: int, step: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._seed(stream, step), dtype=tf.float64)

    def examples(self, events: _Events, count: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """[count] positions by systematic sampling: each is drawn as often as expected, give or take one."""
        marks = (tf.range(count, dtype=tf.float64) + self._uniform([], _OFFSET, step)) / tf.cast(
            count, tf.float64
        )
        drawn = _invert(events.cumulative_chance, marks)
        return tf.random.experimental.stateless_shuffle(drawn, self._seed(_ORDER, step))

    def batch(self, events: _Events, examples: tf.Tensor, first_example: tf.Tensor, step: tf.Tensor) -> Batch:
        config, size = self.config, self.config.batch_size
        # History ends where the example's moment begins, so a basket-mate is never history.
        start, end = (
            tf.gather(bound, examples)[:, None] for bound in (events.user_start, events.moment_start)
        )
        first = end - config.history
        window = (first if config.positions_from == "newest" else tf.maximum(first, start)) + tf.range(
            config.history
        )
        present = (window >= start) & (window < end)
        if config.history_dropout:
            lots = tf.where(present, self._uniform([size, config.history], _DROPOUT, step), -1.0)
            present = lots >= tf.minimum(tf.reduce_max(lots, 1, keepdims=True), config.history_dropout)
        history = tf.where(present, tf.gather(events.item, tf.where(present, window, 0)), -1)

        reach = tf.cast(
            tf.minimum(tf.gather(events.user_end, examples) - examples, config.lookahead), tf.float64
        )
        ahead = tf.cast(reach * self._uniform([size], _LOOKAHEAD, step), tf.int32)
        target = tf.gather(events.item, examples + ahead)
        negatives = _invert(self.cumulative_chance, self._uniform([config.negatives], _NEGATIVES, step))

        rows, (history, target, negatives) = touched_rows(self.items, [history, target, negatives])
        log_q = tf.gather(self.log_q, tf.maximum(rows, 0))
        return Batch(rows, history, target, negatives, log_q, first_example + tf.cast(examples, tf.int64))


def _invert(cumulative_chance: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """The outcome that each number in [0, 1) stands for; never one of no chance."""
    return tf.searchsorted(cumulative_chance, (1 - uniform) * cumulative_chance[-1], side="left")
