"""The two-tower baseline: a pooled history against item vectors, trained by TFRS's retrieval task."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shortlist.models.base import BatchSource, RetrievalModel
from shortlist.models.encoder import Encoder
from shortlist.models.inputs.data import TrainingData
from shortlist.models.inputs.windows import WindowBatch
from shortlist.models.layers.item_tower import ItemTable

from .config import TwoTowerConfig


@keras.saving.register_keras_serializable("shortlist")
class PooledEncoder(Encoder):
    """The mean of the history's embeddings, through one linear layer that starts as the identity.

    Its arguments and shapes are those of `Encoder`, with one interest.
    """

    def __init__(self, item_count: int, **kwargs: Any) -> None:
        super().__init__(item_count, **kwargs)
        self.projection = self.add_weight((self.dim, self.dim), "identity", name="projection")
        self.built = True

    def encode(self, embeddings: tf.Tensor, mask: tf.Tensor, training: bool = False) -> tf.Tensor:
        length = tf.reduce_sum(tf.cast(mask, tf.float32), 1, keepdims=True)
        mean = tf.reduce_sum(embeddings, 1) / tf.maximum(length, 1)
        return tf.matmul(mean, self.projection.value)[:, None]


@keras.saving.register_keras_serializable("shortlist")
class TwoTower(RetrievalModel):
    """A softmax over the batch's targets, corrected for how often each item is among them.

    Args:
        item_count: Item indices run from 0 to one less than this.
        **kwargs: The settings of `TwoTowerConfig`, which docs/training.md explains.

    Example:
        >>> _ = TwoTower(item_count=5, dim=8).fit([[0, 1, 2], [1, 2, 3, 4]], verbose=0)
    """

    config_class = TwoTowerConfig

    @classmethod
    def create_encoder(cls, item_count: int, settings: TwoTowerConfig) -> PooledEncoder:
        return PooledEncoder(item_count, **settings.encoder_arguments)

    def compute_loss(self, batch: WindowBatch, items: ItemTable) -> tf.Tensor:
        queries = self.encoder.scaled(self.encoder.interests(batch.history, items)[:, 0])
        total = self._task(
            tf.pad(queries, [[0, 0], [0, 1]], constant_values=1.0),
            tf.concat([items.vectors(batch.target), tf.gather(items.bias, batch.target)], 1),
            candidate_sampling_probability=tf.gather(self._chance, tf.gather(batch.rows, batch.target)),
            candidate_ids=batch.target,
        )
        return total / batch.target.shape[0]

    def adapt(self, data: TrainingData) -> BatchSource:
        from shortlist.models.recommenders import retrieval_task  # Slow to import, and only for training.

        # The logQ correction needs sampling probabilities only up to a constant factor. TFRS clips them at
        # 1e-6, so counts are divided by their maximum, not their sum, to keep rare items above that.
        self._chance = tf.constant(data.item_events / np.max(data.item_events), tf.float32)
        # The task branches on tensors, so it needs AutoGraph, which is off in Keras 3's `train_step`.
        task = retrieval_task()
        self._task = tf.function(lambda *towers, **options: task(*towers, compute_metrics=False, **options))
        return super().adapt(data)
