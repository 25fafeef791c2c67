"""Training the item tower with content: an item's embedding is `id part + content @ projection`.

The split matters only to the gradients. So whenever training pauses, the content part is folded into the
tower's table. Validation, checkpoints and the SavedModel then see one embedding for each item, as they do
without content, and a warm start works whatever has happened to the item file.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Floats, Ints
from shortlist.models.layers.dropout import uniform_draws
from shortlist.models.layers.item_tower import ItemTable, ItemTower
from shortlist.models.model_config import ModelConfig

from .row_optimizers import RowAdam, read_rows

_MOST_ID_DROPOUT, _HALVING_EVENTS = 0.4, 20
"""An item with this many events has its id part dropped half as often as one with none would."""
_RATE_BESIDE_ADAGRAD = 0.025
"""The projection is trained by Adam. Where the ids are too, it takes their learning rate."""
_FITTED_ITEMS, _RIDGE = 50_000, 1.0


@dataclass(frozen=True)
class ItemContent:
    """What the parts of a model share. A training step reads only the rows of its batch."""

    vectors: keras.Variable
    """[items, width]"""
    id_dropout: keras.Variable
    """[items, 1] the chance that a step sees the item by its content alone.

    Without such steps the ids would explain everything, and the projection would learn nothing. A frequent
    item's id holds much that its content lacks, so it is dropped less often.
    """

    @classmethod
    def of(cls, vectors: Floats, item_events: Ints) -> ItemContent:
        chances = _MOST_ID_DROPOUT * _HALVING_EVENTS / (_HALVING_EVENTS + item_events) * vectors.any(axis=1)
        arrays = vectors, chances[:, None]
        return cls(*(keras.Variable(array.astype(np.float32), trainable=False) for array in arrays))


class ContentPart:
    """The projection of content into one model's item embeddings, and its optimiser.

    Args:
        content: The items.
        towers: The tower that is trained, and then any that holds a running average of it.
        settings: The model's.
        number: Which part of a joined model it is for. The parts drop different items.
    """

    def __init__(
        self, content: ItemContent, towers: Sequence[ItemTower], settings: ModelConfig, number: int
    ) -> None:
        self._content, self._towers, self._seed = content, towers, 2 * settings.seed + number
        shape = content.vectors.shape[1], towers[0].dim
        self.projections = [keras.Variable(np.zeros(shape, np.float32)) for _ in towers]
        rate = _RATE_BESIDE_ADAGRAD if settings.item_optimizer == "adagrad" else settings.item_learning_rate
        self._optimizer = RowAdam(shape, rate, name="content_optimizer")
        self._is_folded = True

    @property
    def variables(self) -> list[keras.Variable]:
        """What a checkpoint must hold for training to resume."""
        return [*self.projections, *self._optimizer.weights]

    def added_to(self, items: ItemTable, rows: tf.Tensor) -> ItemTable:
        """The whole embeddings of a batch's `rows`, from a table of their id parts, with id dropout."""
        draws = uniform_draws([self._optimizer.steps.value, self._seed], [rows.shape[0], 1])
        id_part = tf.where(draws >= read_rows(self._content.id_dropout, rows), items.embeddings, 0.0)
        return replace(
            items, embeddings=id_part + read_rows(self._content.vectors, rows) @ self.projections[0].value
        )

    def mixed(self, weights: tf.Tensor, item_index: tf.Tensor) -> tf.Tensor:
        """[B, k, d] the sums of the content parts of `item_index` [B, m] with `weights` [B, k, m]."""
        content = tf.matmul(weights, tf.gather(self._content.vectors.value, item_index))
        return tf.tensordot(content, self.projections[0].value, 1)

    def apply(self, gradient: tf.Tensor) -> None:
        self._optimizer.apply(self.projections[0], tf.range(gradient.shape[0]), gradient)

    def fold(self) -> None:
        """Makes the towers' tables hold whole embeddings."""
        if not self._is_folded:
            self._add_to_towers(1.0)
        self._is_folded = True

    def unfold(self) -> None:
        """Makes them hold the id parts, as a training step expects."""
        if self._is_folded:
            if not self._optimizer.steps.numpy():
                self._explain_embeddings()
            self._add_to_towers(-1.0)
        self._is_folded = False

    def _explain_embeddings(self) -> None:
        """Starts the projection as a ridge regression from the content to the embeddings as they are."""
        sample = slice(None, None, 1 + self._towers[0].item_count // _FITTED_ITEMS)
        content, embeddings = self._content.vectors.value[sample], self._towers[0].embeddings.value[sample]
        for projection in self.projections:
            projection.assign(tf.linalg.lstsq(content, embeddings, _RIDGE))

    def _add_to_towers(self, sign: float) -> None:
        for tower, projection in zip(self._towers, self.projections, strict=True):
            tower.embeddings.value.assign_add(self._content.vectors.value @ (sign * projection.value))
