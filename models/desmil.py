"""DESMIL (Improving Multi-Interest Network with Stable Learning, 2022). With its weights off, ComiRec-SA."""

from typing import Any

import keras
import tensorflow as tf

from .batches import Batch
from .config import TrainConfig
from .encoder import InterestEncoder
from .rows import ROW_OPTIMIZERS, read_rows
from .softmax import sampled_softmax
from .weighting import BatchWeights, CoordinateWeights


class Desmil(keras.Model):
    """The encoder with all that trains it. `train_step` takes a `Batch`."""

    def __init__(self, items: int, events: int, config: TrainConfig, **kwargs: Any) -> None:
        super().__init__(**{"name": "desmil"} | kwargs)
        self.settings = config
        self.encoder = InterestEncoder(items, config)
        self.weighting = None
        if config.weighting == "coordinates":
            self.weighting = CoordinateWeights(events, config, name="weighting")
        elif config.weighting == "batch":
            self.weighting = BatchWeights(config, name="weighting")

        row_optimizer = ROW_OPTIMIZERS[config.item_optimizer]
        self.embedding_optimizer = row_optimizer(
            (items, config.dim), config.item_learning_rate, name="embedding_optimizer"
        )
        self.bias_optimizer = row_optimizer((items, 1), config.bias_learning_rate, name="bias_optimizer")
        self.loss_mean = keras.metrics.Mean(name="loss")
        self.hsic_mean = keras.metrics.Mean(name="hsic")
        self.built = True
        self.compile(optimizer=keras.optimizers.Adam(config.learning_rate, name="adam"), jit_compile=True)
        self.optimizer.build(self.encoder.attention_weights)

    @property
    def metrics(self) -> list[keras.Metric]:
        return [self.loss_mean] if self.weighting is None else [self.loss_mean, self.hsic_mean]

    @property
    def per_item_variables(self) -> list[keras.Variable]:
        """The variables that have one row per item."""
        tables = [self.encoder.embeddings, self.encoder.item_bias]
        return [*tables, *self.embedding_optimizer.per_row, *self.bias_optimizer.per_row]

    def call(self, history: tf.Tensor) -> tf.Tensor:
        return self.encoder(history)

    def train_step(self, data: Batch) -> dict[str, tf.Tensor]:
        batch, encoder = Batch(*data), self.encoder
        embeddings, bias = read_rows(encoder.embeddings, batch.rows), read_rows(encoder.item_bias, batch.rows)

        with tf.GradientTape() as tape:
            tape.watch([embeddings, bias])
            interests = encoder.interests(embeddings, batch.history)
            losses = self.example_losses(interests, embeddings, bias, batch)

            # With the interests frozen, the sample weights step down the HSIC between them...
            weights = 1.0
            if self.weighting is not None:
                with tape.stop_recording():
                    weights, hsic = self.weighting(interests, batch.example)
                    self.hsic_mean.update_state(hsic)

            # ...and with the weights frozen, the model steps down the weighted loss.
            loss = tf.reduce_mean(weights * losses)

        gradients = tape.gradient(loss, [embeddings, bias, *encoder.attention_weights])
        for_embeddings, for_bias, *for_attention = map(tf.convert_to_tensor, gradients)
        self.embedding_optimizer.apply(encoder.embeddings, batch.rows, for_embeddings)
        self.bias_optimizer.apply(encoder.item_bias, batch.rows, for_bias)
        self.optimizer.apply(for_attention, encoder.attention_weights)

        self.loss_mean.update_state(loss)
        return {metric.name: metric.result() for metric in self.metrics}

    def example_losses(
        self, interests: tf.Tensor, embeddings: tf.Tensor, bias: tf.Tensor, batch: Batch
    ) -> tf.Tensor:
        """[B] the sampled softmax loss of the interest that lies nearest to each target."""
        targets = self.encoder.normalised(tf.gather(embeddings, batch.target))
        negatives = self.encoder.normalised(tf.gather(embeddings, batch.negatives))
        nearest = tf.argmax(tf.reduce_sum(interests * targets[:, None], axis=2), axis=1)
        chosen = tf.reduce_sum(interests * tf.one_hot(nearest, self.settings.interests)[..., None], axis=1)
        return sampled_softmax(self.encoder.queries(chosen), targets, negatives, bias[:, 0], batch)
