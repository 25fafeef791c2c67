"""The `tf.data` input pipeline. Batch number `step` depends only on the data, the seed and `step`.

The shards are visited in turn, with one in memory at a time. A visit draws about one example for each target
of the shard. Shards are ranges of a hash of the user, so each is a fair sample of the whole.
"""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Floats, Ints
from shortlist.core.environment import cores
from shortlist.core.ragged import offsets_of
from shortlist.models.dataset import without_autotuning
from shortlist.models.model_config import ModelConfig, NegativesConfig

from .data import TrainingData, steps_per_pass


class Stream(IntEnum):
    """The independent streams of random numbers that a step draws from."""

    OFFSET, ORDER, LOOKAHEAD, DROPOUT, NEGATIVES, WALKS, NORMAL = range(7)


class Events(NamedTuple):
    """A shard's events end to end, with one value per event in each field.

    A moment is a user's events that share a time, such as a basket. Starts and ends are positions in the
    shard, and an end is one past the last event.
    """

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
        opens_moment = (position == start) | (times.values != tf.roll(times.values, 1, 0))
        bounds = tf.concat([position[opens_moment], [tf.size(user)]], 0)
        moment = tf.cumsum(tf.cast(opens_moment, tf.int32))
        item = tf.cast(users["item_index"].values, tf.int32)
        return cls(item, user, start, end, tf.gather(bounds, moment - 1), tf.gather(bounds, moment))


def negative_distribution(counts: Ints, sampler: str) -> Floats:
    """[items] each item's chance of being drawn as a negative, from the items' numbers of events."""
    mass: Floats = np.sqrt(np.maximum(counts, 1))
    if sampler == "log-uniform":
        mass[np.argsort(-counts, kind="stable")] = np.log1p(1 / np.arange(1, len(counts) + 1))
    mass /= mass.sum()
    return mass


def inverse_cdf(cumulative_chance: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """The outcome that each number in [0, 1) stands for. An outcome with no chance is never returned."""
    return tf.searchsorted(cumulative_chance, (1 - uniform) * cumulative_chance[-1], side="left")


class Sampler[Config: ModelConfig](ABC):
    """A model's way of drawing examples from a shard, and of making a batch of them."""

    def __init__(self, data: TrainingData, config: Config) -> None:
        self.data, self.config, self.item_count = data, config, data.item_count
        self._negative_count = 0
        if isinstance(config, NegativesConfig):
            chance = negative_distribution(data.item_events, config.negative_sampler)
            self._negative_count = config.negatives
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
        """The batch of `examples`. `first_event` numbers the shard's first event among all the events."""

    def seed(self, stream: Stream, step: tf.Tensor) -> tf.Tensor:
        return tf.stack([tf.constant(self.config.seed * 8 + stream, tf.int64), step])

    def uniform(self, shape: list[int], stream: Stream, step: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self.seed(stream, step), dtype=tf.float64)

    def negatives(self, step: tf.Tensor) -> tf.Tensor:
        """[N] item indices; none for a model that has no `negatives` setting."""
        if not self._negative_count:
            return tf.zeros([0], tf.int32)
        uniform = self.uniform([self._negative_count], Stream.NEGATIVES, step)
        return inverse_cdf(self._cumulative_chance, uniform)

    def log_q(self, rows: tf.Tensor) -> tf.Tensor:
        """The log of how often each of the items `rows` is expected among the negatives."""
        return tf.gather(self._log_q, tf.maximum(rows, 0)) if self._negative_count else tf.zeros(rows.shape)

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def batches(self, first_step: int = 0) -> tf.data.Dataset:
        """The endless stream of batches from `first_step` on."""
        data, size = self.data, self.config.targets_per_step
        visit_steps = np.array([steps_per_pass([shard], size) for shard in data.shards])
        used = np.flatnonzero(visit_steps)
        step_offsets = offsets_of(visit_steps[used])
        event_offsets = offsets_of(np.array([shard.events for shard in data.shards]))
        pass_steps = int(step_offsets[-1])
        passes_done, step_in_pass = divmod(first_step, pass_steps)
        visits_done = int(np.searchsorted(step_offsets, step_in_pass, "right")) - 1

        def load(number: tf.Tensor, *placement: tf.Tensor) -> tf.data.Dataset:
            return data.read(number).map(lambda users: (self.indexed(Events.of(users)), *placement))

        shards = tf.data.Dataset.from_tensor_slices(
            (used, event_offsets[used], visit_steps[used], step_offsets[:-1])
        )
        if len(used) == 1:
            shards = shards.flat_map(load).cache().repeat()
        else:
            shards = shards.repeat().skip(visits_done).flat_map(load).prefetch(1)

        def visit(number: tf.Tensor, loaded: tuple[Any, ...]) -> tf.data.Dataset:
            shard, first_event, steps, step_offset = loaded
            start = number // len(used) * pass_steps + step_offset
            drawn = tf.reshape(self.examples(shard, steps * size, start), [-1, size])
            numbered = tf.data.Dataset.from_tensor_slices(drawn).enumerate(start)
            return numbered.skip(tf.maximum(first_step - start, 0)).map(
                lambda step, examples: self.batch(shard, examples, first_event, step), _parallel_batches()
            )

        visits = shards.enumerate(passes_done * len(used) + visits_done)
        return without_autotuning(visits.flat_map(visit).prefetch(8))


def _parallel_batches() -> int | None:
    """One thread keeps up with a step on the CPU, but not on a GPU. The order is the same either way."""
    return cores() if tf.config.list_physical_devices("GPU") else None
