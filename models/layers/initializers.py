"""Seeded initialisers, so that one seed decides all of a model's initial weights."""

import keras
import numpy as np


def draw_seeds(seed: int, count: int) -> list[int]:
    """`count` unrelated seeds. Asking for more gives the same ones first."""
    rng = np.random.default_rng(seed)
    return [int(rng.integers(2**31)) for _ in range(count)]


def glorot(seed: int, gain: float = 1.0) -> keras.Initializer:
    """Glorot's uniform initialiser, with its range multiplied by `gain`."""
    return keras.initializers.VarianceScaling(gain**2, "fan_avg", "uniform", seed)
