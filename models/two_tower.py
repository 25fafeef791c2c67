"""The two-tower baseline: a pooled history against item vectors, trained by TFRS's retrieval task."""

from typing import Any

import keras
import tensorflow as tf

from shortlist.core.dataset import Dataset

from .base import Learner
from .config import TrainConfig
from .encoder import Encoder
from .inputs.windows import Batch, HistorySampler


@keras.saving.register_keras_serializable("shortlist")
class PooledEncoder(Encoder):
    """The mean of the history's embeddings, through one linear layer that starts as the identity."""

    def __init__(self, items: int, settings: TrainConfig | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(items, settings, **kwargs)
        self.projection = self.add_weight((self.settings.dim,) * 2, "identity", name="projection")

    def pooled(self, embeddings: tf.Tensor, history: tf.Tensor) -> tf.Tensor:
        """[B, d] from `history` [B, L]: rows of `embeddings`, or -1."""
        present = tf.cast(history >= 0, tf.float32)[..., None]
        total = tf.reduce_sum(present * tf.gather(embeddings, tf.maximum(history, 0)), 1)
        return self.normalised(
            tf.matmul(total / tf.maximum(tf.reduce_sum(present, 1), 1), self.projection.value)
        )

    def vectors(self, history: tf.Tensor) -> tf.Tensor:
        return self.pooled(self.embeddings.value, history)[:, None]


class TwoTower(Learner):
    encoder: PooledEncoder

    def __init__(self, dataset: Dataset, config: TrainConfig) -> None:
        from .recommenders import retrieval_task  # Slow to import, and of no use to the encoder.

        encoder = PooledEncoder(dataset.manifest.items, config)
        super().__init__(encoder, ["loss"])
        self.encoder, self.sampler = encoder, HistorySampler(dataset, config)
        counts, task = dataset.vocabulary.counts, retrieval_task()
        # Up to a factor, which the softmax ignores: TFRS clips a chance at one in a million.
        self._chance = tf.constant(counts / counts.max(), tf.float32)
        # The task branches on tensors, so it needs AutoGraph, which Keras 3's `train_step` has off.
        self._task = tf.function(lambda *towers, **options: task(*towers, compute_metrics=False, **options))

    def train_step(self, data: Batch) -> dict[str, tf.Tensor]:
        batch, encoder = Batch(*data), self.encoder
        embeddings, bias = copies = self.item_rows(batch.rows)
        with tf.GradientTape() as tape:
            tape.watch(copies)
            queries = encoder.queries(encoder.pooled(embeddings, batch.history))
            targets = encoder.normalised(tf.gather(embeddings, batch.target))
            total = self._task(
                tf.pad(queries, [[0, 0], [0, 1]], constant_values=1.0),
                tf.concat([targets, tf.gather(bias, batch.target)], 1),
                candidate_sampling_probability=tf.gather(self._chance, tf.gather(batch.rows, batch.target)),
                candidate_ids=batch.target,
            )
            loss = total / batch.target.shape[0]
        self.descend(tape, loss, batch.rows, copies)
        return self.logged({"loss": loss})
