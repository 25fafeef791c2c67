"""Seeded initialisers, so that one seed decides all of a model's initial weights."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np


def draw_seeds(seed: int, count: int) -> list[int]:
    """`count` unrelated seeds. Asking for more gives the same ones first."""
    rng = np.random.default_rng(seed)
    return [int(rng.integers(2**31)) for _ in range(count)]


def glorot(seed: int, gain: float = 1.0) -> keras.Initializer:
    """Glorot's uniform initialiser, with its range multiplied by `gain`."""
    return keras.initializers.VarianceScaling(gain**2, "fan_avg", "uniform", seed)


@contextmanager
def seeded_defaults(seed: int) -> Iterator[None]:
    """Seeds Python's `random` within the block, because Keras draws default layer seeds from it."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
