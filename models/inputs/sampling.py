"""The `tf.data` input pipeline. Batch number `step` is a function of the dataset, the seed and `step`.

The shards are visited in turn, one in memory at a time. A visit draws about one example per target of
the shard; as shards are ranges of a hash of the user, each is a fair sample of the whole.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import Dataset
from shortlist.core.environment import cores
from shortlist.core.ragged import offsets_of
from shortlist.models.config import TrainConfig
from shortlist.models.dataset import read_shard, untuned

# Independent streams of random numbers.
OFFSET, ORDER, LOOKAHEAD, DROPOUT, NEGATIVES, WALKS, NORMAL = range(7)


class Events(NamedTuple):
    """A shard's events end to end. Every field has one value per event; bounds are positions in them."""

    item: tf.Tensor
    user: tf.Tensor
    user_start: tf.Tensor
    user_end: tf.Tensor
    moment_start: tf.Tensor
    moment_end: tf.Tensor

    @classmethod
    def of(cls, users: dict[str, tf.RaggedTensor]) -> Events:
        times = users["time"].with_row_splits_dtype(tf.int32)
        position = tf.range(tf.size(times.values))
        # Not `value_rowids()`, which builds a matrix of users x the longest history.
        user = tf.searchsorted(times.row_limits(), position, side="right")
        start, end = tf.gather(times.row_starts(), user), tf.gather(times.row_limits(), user)
        opens = (position == start) | (times.values != tf.roll(times.values, 1, 0))
        bounds = tf.concat([position[opens], [tf.size(user)]], 0)
        moment = tf.cumsum(tf.cast(opens, tf.int32))
        item = tf.cast(users["item_index"].values, tf.int32)
        return cls(item, user, start, end, tf.gather(bounds, moment - 1), tf.gather(bounds, moment))


def steps_per_pass(dataset: Dataset, config: TrainConfig) -> int:
    return int(_visit_steps(dataset, config).sum())


def _visit_steps(dataset: Dataset, config: TrainConfig) -> Ints:
    return np.array([-(-shard.targets // config.targets_per_step) for shard in dataset.manifest.shards])


def negative_distribution(counts: Ints, sampler: str) -> Floats:
    """`counts` is in descending order, which the log-uniform sampler relies on."""
    mass: Floats = np.sqrt(counts) if sampler == "root-count" else np.log1p(1 / np.arange(1, len(counts) + 1))
    mass /= mass.sum()
    return mass


def invert(cumulative_chance: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """The outcome that each number in [0, 1) stands for; never one of no chance."""
    return tf.searchsorted(cumulative_chance, (1 - uniform) * cumulative_chance[-1], side="left")


class Sampler(ABC):
    """A model's way of drawing examples from a shard, and of making a batch of them."""

    def __init__(self, dataset: Dataset, config: TrainConfig) -> None:
        self.dataset, self.config, self.items = dataset, config, dataset.manifest.items
        chance = negative_distribution(dataset.vocabulary.counts, config.negative_sampler)
        self._cumulative_chance = tf.constant(np.cumsum(chance))
        self._log_q = tf.constant(np.log(chance * config.negatives), tf.float32)

    @abstractmethod
    def indexed(self, events: Events) -> Any:
        """The shard, with whatever is worth computing once for it."""

    @abstractmethod
    def examples(self, shard: Any, count: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """[count] positions in the shard, for the visit that begins at `step`."""

    @abstractmethod
    def batch(self, shard: Any, examples: tf.Tensor, first_event: tf.Tensor, step: tf.Tensor) -> Any:
        """`first_event` is the number of the shard's first event among all training events."""

    def seed(self, stream: int, step: tf.Tensor) -> tf.Tensor:
        return tf.stack([tf.constant(self.config.seed * 8 + stream, tf.int64), step])

    def uniform(self, shape: list[int], stream: int, step: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self.seed(stream, step), dtype=tf.float64)

    def negatives(self, step: tf.Tensor) -> tf.Tensor:
        return invert(self._cumulative_chance, self.uniform([self.config.negatives], NEGATIVES, step))

    def log_q(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._log_q, tf.maximum(rows, 0))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def batches(self, first_step: int = 0) -> tf.data.Dataset:
        """The endless stream of batches from `first_step` on."""
        dataset, size = self.dataset, self.config.targets_per_step
        visit_steps = _visit_steps(dataset, self.config)
        used = np.flatnonzero(visit_steps)
        step_offsets = offsets_of(visit_steps[used])
        event_offsets = offsets_of(np.array([shard.events for shard in dataset.manifest.shards]))
        passes, step_in_pass = divmod(first_step, int(step_offsets[-1]))
        visits = int(np.searchsorted(step_offsets, step_in_pass, "right")) - 1

        paths = np.array(dataset.record_paths)[used]
        listed = (paths, event_offsets[used], visit_steps[used], step_offsets[:-1])
        shards = tf.data.Dataset.from_tensor_slices(listed)
        if len(used) > 1:
            shards = shards.repeat().skip(visits)
        shards = shards.flat_map(
            lambda path, *place: read_shard(path).map(lambda users: (self.indexed(Events.of(users)), *place))
        )
        shards = shards.cache().repeat() if len(used) == 1 else shards.prefetch(1)

        def visit(number: tf.Tensor, placed: tuple[Any, ...]) -> tf.data.Dataset:
            shard, first_event, steps, step_offset = placed
            start = number // len(used) * int(step_offsets[-1]) + step_offset
            drawn = tf.reshape(self.examples(shard, steps * size, start), [-1, size])
            numbered = tf.data.Dataset.from_tensor_slices(drawn).enumerate(start)
            return numbered.skip(tf.maximum(first_step - start, 0)).map(
                lambda step, examples: self.batch(shard, examples, first_event, step), _parallel_batches()
            )

        return untuned(shards.enumerate(passes * len(used) + visits).flat_map(visit).prefetch(8))


def _parallel_batches() -> int | None:
    """One thread outruns a step on the CPU, but not one on a GPU. The order is the same either way."""
    return cores() if tf.config.list_physical_devices("GPU") else None
