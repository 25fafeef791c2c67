"""Reading and updating only the rows of an item table that a batch touches.

Keras's optimisers update a whole table, and are wrong on a sparse gradient that names a row twice. Here
the input pipeline makes the rows distinct, and a step differentiates a copy of those rows alone.
"""

from typing import Any

import keras
import tensorflow as tf

SMALL_TABLE = 1 << 15
"""A table of up to this many rows is updated whole, which is no slower and gives standard dense Adam."""
_DAMPING = 1e-7
"""Adagrad's epsilon. Without it, a row's first gradient would move it by a full step, however tiny."""


def read_rows(table: keras.Variable, rows: tf.Tensor) -> tf.Tensor:
    if table.shape[0] <= SMALL_TABLE:
        return tf.identity(table.value)
    return tf.gather(table.value, tf.maximum(rows, 0))


def add_to_rows(table: keras.Variable, rows: tf.Tensor, change: tf.Tensor) -> None:
    if table.shape[0] <= SMALL_TABLE:
        table.value.assign_add(change)
    else:
        table.value.scatter_nd_add(tf.maximum(rows, 0)[:, None], tf.where(rows[:, None] >= 0, change, 0.0))


class RowOptimizer(keras.layers.Layer):
    """Updates some rows of a table. It is a layer only so that Keras saves its state with the model.

    Args:
        shape: The table's, [items, width].
        learning_rate: The step size.
    """

    squares: keras.Variable
    per_row: list[keras.Variable]
    """The state that has a row for each item."""

    def __init__(self, shape: tuple[int, int], learning_rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.learning_rate = learning_rate
        self.add_state(shape)
        self.built = True

    def add_state(self, shape: tuple[int, int]) -> None:
        raise NotImplementedError

    def apply(self, table: keras.Variable, rows: tf.Tensor, gradient: tf.Tensor) -> None:
        """Steps the `rows` [R] of `table` down `gradient` [R, width]. `rows` is a batch's own."""
        raise NotImplementedError

    @property
    def is_unused(self) -> bool:
        """Whether no row has had a gradient yet."""
        return not tf.reduce_max(self.squares.value)


class RowAdagrad(RowOptimizer):
    """Adagrad with one accumulator per row: the running sum of the row's mean squared gradient."""

    def add_state(self, shape: tuple[int, int]) -> None:
        self.squares = self.add_weight((shape[0], 1), "zeros", trainable=False, name="squares")
        self.per_row = [self.squares]

    def apply(self, table: keras.Variable, rows: tf.Tensor, gradient: tf.Tensor) -> None:
        add_to_rows(self.squares, rows, tf.reduce_mean(tf.square(gradient), 1, keepdims=True))
        scale = self.learning_rate * tf.math.rsqrt(read_rows(self.squares, rows) + _DAMPING)
        add_to_rows(table, rows, -scale * gradient)


class RowAdam(RowOptimizer):
    """Adam. In a large table, the moments of a row do not decay while no batch touches it."""

    def add_state(self, shape: tuple[int, int]) -> None:
        self.steps = self.add_weight((), "zeros", trainable=False, name="steps")
        self.mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
        self.squares = self.add_weight(shape, "zeros", trainable=False, name="squares")
        self.per_row = [self.mean, self.squares]

    def apply(self, table: keras.Variable, rows: tf.Tensor, gradient: tf.Tensor) -> None:
        steps = self.steps.value.assign_add(1.0)
        add_to_rows(self.mean, rows, 0.1 * (gradient - read_rows(self.mean, rows)))
        add_to_rows(self.squares, rows, 0.001 * (tf.square(gradient) - read_rows(self.squares, rows)))
        rate = self.learning_rate * tf.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
        change = -rate * read_rows(self.mean, rows) / (tf.sqrt(read_rows(self.squares, rows)) + 1e-8)
        add_to_rows(table, rows, change)


ROW_OPTIMIZERS: dict[str, type[RowOptimizer]] = {"adagrad": RowAdagrad, "adam": RowAdam}
