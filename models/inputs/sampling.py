"""The input pipeline. Batch number `step` depends only on the data, the seed and `step`.

The shards are visited in turn, with a few in memory at a time. A visit draws about one example for each
target of the shard. Shards are ranges of a hash of the user, so each is a fair sample of the whole.

Making one batch at a time would spend most of the time on calls. So threads make chunks of consecutive
batches with NumPy, ahead of the training step, and `tf.data` hands them out one by one.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from enum import IntEnum
from functools import lru_cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Floats, Ints
from shortlist.core.environment import cores
from shortlist.core.ragged import Ragged, offsets_of
from shortlist.models.dataset import without_autotuning
from shortlist.models.model_config import ModelConfig, NegativesConfig
from shortlist.models.training import row_optimizers

from .alias import AliasTable
from .data import TrainingData, steps_per_pass
from .events import Events
from .rows import touched_rows
from .streaming import chunk_dataset

_CHUNK_TARGETS, _MOST_CHUNK_STEPS = 32_768, 64
"""A chunk's size. It decides which random numbers a batch gets, so it must be the same on every machine."""
_MOST_THREADS = 8


class _Stream(IntEnum):
    """The independent streams of random numbers."""

    EXAMPLES, BATCHES = range(2)


class _Visit(NamedTuple):
    shard: int
    first_step: int
    steps: int


class _Chunk(NamedTuple):
    shard: Any
    examples: Ints
    """[steps, B]"""
    first_event: int
    first_step: int


def negative_distribution(counts: Ints, sampler: str) -> Floats:
    """[items] each item's chance of being drawn as a negative, from the items' numbers of events."""
    mass: Floats = np.sqrt(np.maximum(counts, 1))
    if sampler == "log-uniform":
        mass[np.argsort(-counts, kind="stable")] = np.log1p(1 / np.arange(1, len(counts) + 1))
    mass /= mass.sum()
    return mass


class Sampler[Config: ModelConfig](ABC):
    """A model's way of drawing examples from a shard, and of making batches of them.

    A subclass's methods are called from several threads, and so change no state.
    """

    def __init__(self, data: TrainingData, config: Config) -> None:
        self.data, self.config, self.item_count = data, config, data.item_count
        self._is_small = self.item_count <= row_optimizers.SMALL_TABLE
        self._negative_count, self._log_q = 0, np.zeros(self.item_count, np.float32)
        if isinstance(config, NegativesConfig):
            chance = negative_distribution(data.item_events, config.negative_sampler)
            self._negative_count = config.negatives
            self._negatives = AliasTable.of(chance)
            self._log_q = np.log(chance * config.negatives).astype(np.float32)

    # What a subclass writes

    @abstractmethod
    def indexed(self, events: Events) -> Any:
        """The shard, with whatever is worth computing once for it."""

    @abstractmethod
    def examples(self, shard: Any, count: int, rng: np.random.Generator) -> Ints:
        """[count] positions in the shard, for one visit."""

    @abstractmethod
    def chunk(self, shard: Any, examples: Ints, first_event: int, rng: np.random.Generator) -> Any:
        """The K batches of `examples` [K, B], as one batch record whose arrays have a leading axis of K.

        `first_event` numbers the shard's first event among all the events.
        """

    # What it may use

    def negatives(self, steps: int, rng: np.random.Generator) -> Ints:
        """[K, N] item indices; none for a model that has no `negatives` setting."""
        if not self._negative_count:
            return np.zeros((steps, 0), np.int32)
        return self._negatives.draw((steps, self._negative_count), rng)

    def renamed(self, indices: Sequence[Ints]) -> tuple[Ints, Floats, Sequence[Ints]]:
        """The batches' `rows` and `log_q`, and the item indices `indices` [K, ...] as places in `rows`."""
        if self._is_small:
            # Every batch lists the whole catalogue. `batches` adds that list, so that it is never copied.
            nothing = np.zeros((len(indices[0]), 0), np.int32)
            return nothing, nothing.astype(np.float32), indices
        rows, places = touched_rows(self.item_count, indices)
        # Most of a wide batch's list is padding, whose value nothing reads.
        log_q, used = np.zeros(rows.shape, np.float32), np.count_nonzero(rows.max(axis=0) >= 0)
        log_q[:, :used] = self._log_q.take(rows[:, :used], mode="clip")
        return rows, log_q, places

    # The stream

    def batches(self, first_step: int = 0) -> tf.data.Dataset:
        """The endless stream of batches from `first_step` on."""
        batches = chunk_dataset(self._chunks, first_step, self._sample_chunk()).unbatch()
        if self._is_small:
            whole = {"rows": tf.range(self.item_count), "log_q": tf.constant(self._log_q)}
            keep_whole = tf.autograph.experimental.do_not_convert(lambda batch: batch._replace(**whole))
            batches = batches.map(keep_whole)
        return without_autotuning(batches)

    def _sample_chunk(self) -> Any:
        """One batch from a user with two events, which has the types and shapes of every other."""
        shard = self.indexed(Events.of(Ragged.from_lists([[0, 0]]), np.arange(2)))
        rng = np.random.default_rng(0)
        return self.chunk(shard, self.examples(shard, self.config.targets_per_step, rng)[None], 0, rng)

    def _chunks(self, first_step: int) -> Iterator[Any]:
        def make(chunk: _Chunk) -> Any:
            rng = self._rng(_Stream.BATCHES, chunk.first_step)
            whole = self.chunk(chunk.shard, chunk.examples, chunk.first_event, rng)
            done = max(first_step - chunk.first_step, 0)
            return tf.nest.map_structure(lambda part: np.ascontiguousarray(part[done:]), whole)

        threads = min(cores(), _MOST_THREADS)
        pool = ThreadPoolExecutor(threads, "sampler")
        try:
            yield from pool.map(make, self._planned_chunks(first_step, pool), buffersize=threads)
        finally:
            # With no wait, because the garbage collector may close this from one of the pool's own threads.
            pool.shutdown(wait=False, cancel_futures=True)

    def _planned_chunks(self, first_step: int, pool: Executor) -> Iterator[_Chunk]:
        """The examples of each chunk, from the one that holds `first_step`. The next shard is read ahead."""
        size = self.config.targets_per_step
        chunk_steps = min(max(_CHUNK_TARGETS // size, 1), _MOST_CHUNK_STEPS)
        first_events = offsets_of(np.array([shard.events for shard in self.data.shards]))
        load = lru_cache(1)(lambda number: self.indexed(self.data.read(number)))
        loading = threading.Lock()  # Or the first two visits to a dataset's only shard would both read it.

        def draw(visit: _Visit) -> tuple[_Visit, Any, Ints]:
            with loading:
                shard = load(visit.shard)
            rng = self._rng(_Stream.EXAMPLES, visit.first_step)
            return visit, shard, self.examples(shard, visit.steps * size, rng).reshape(-1, size)

        for visit, shard, examples in pool.map(draw, self._visits(first_step), buffersize=1):
            for at in range(0, visit.steps, chunk_steps):
                part, step = examples[at : at + chunk_steps], visit.first_step + at
                if step + len(part) > first_step:
                    yield _Chunk(shard, part, int(first_events[visit.shard]), step)

    def _visits(self, first_step: int) -> Iterator[_Visit]:
        """From the one that holds `first_step` on."""
        lengths = [steps_per_pass([shard], self.config.targets_per_step) for shard in self.data.shards]
        step = first_step - first_step % sum(lengths)
        for shard, steps in cycle(enumerate(lengths)):
            if steps and step + steps > first_step:
                yield _Visit(shard, step, steps)
            step += steps

    def _rng(self, stream: _Stream, step: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, stream, step])
