"""What every model has beside its encoder: optimisers, logged terms and an input pipeline."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from .encoder import Encoder
from .inputs.sampling import Sampler
from .layers.precision import operand_type
from .training.row_optimizers import ROW_OPTIMIZERS, read_rows

RECENT_WEIGHTS, _RECENT = "recent_weights", 4_096


class Learner(keras.Model):
    """A subclass adds a `train_step`, which takes the batches of its `sampler`."""

    encoder: Encoder
    """What is validated and served."""
    sampler: Sampler
    earlier_steps = 0
    """Those of the run that it was warm-started from."""

    def __init__(self, network: Encoder, terms: Sequence[str]) -> None:
        """`network` is the encoder that the optimisers move."""
        super().__init__(name=network.settings.model)
        self.network, self.settings = network, network.settings
        config, row_optimizer = self.settings, ROW_OPTIMIZERS[self.settings.item_optimizer]
        self.embedding_optimizer = row_optimizer(
            network.embeddings.shape, config.item_learning_rate, name="embedding_optimizer"
        )
        self.bias_optimizer = row_optimizer(
            network.item_bias.shape, config.bias_learning_rate, name="bias_optimizer"
        )
        self.operands = operand_type(config)
        self.means = [keras.metrics.Mean(name=term) for term in terms]
        self.built = True
        self.compile(optimizer=keras.optimizers.Adam(config.learning_rate, name="adam"), jit_compile=True)
        self.optimizer.build(network.shared_weights)

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self.means)

    @property
    def encoders(self) -> list[Encoder]:
        return [self.network] if self.encoder is self.network else [self.network, self.encoder]

    @property
    def per_item_variables(self) -> list[keras.Variable]:
        """The learned variables that have one row per item."""
        tables = [table for encoder in self.encoders for table in (encoder.embeddings, encoder.item_bias)]
        return [*tables, *self.embedding_optimizer.per_row, *self.bias_optimizer.per_row]

    def call(self, history: tf.Tensor) -> tf.Tensor:
        return self.encoder(history)

    def item_rows(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """Copies of these rows of the embeddings and of the bias, for a tape to watch."""
        return [read_rows(self.network.embeddings, rows), read_rows(self.network.item_bias, rows)]

    def descend(
        self, tape: tf.GradientTape, loss: tf.Tensor, rows: tf.Tensor, copies: list[tf.Tensor]
    ) -> None:
        shared = self.network.shared_weights
        gradients = tape.gradient(loss, [*copies, *(w.value for w in shared)], unconnected_gradients="zero")
        for_embeddings, for_bias, *for_shared = map(tf.convert_to_tensor, gradients)
        self.embedding_optimizer.apply(self.network.embeddings, rows, for_embeddings)
        self.bias_optimizer.apply(self.network.item_bias, rows, for_bias)
        self.optimizer.apply(for_shared, shared)

    def logged(self, terms: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        for mean in self.means:
            mean.update_state(terms[mean.name])
        return {mean.name: mean.result() for mean in self.means}

    def keep_recent_weights(self) -> None:
        """Has checkpoints hold the latest examples' weights, for the report. NaN stands for none yet."""
        unset = keras.initializers.Constant(float("nan"))
        self.recent_weights = self.add_weight((_RECENT,), unset, trainable=False, name=RECENT_WEIGHTS)

    def note_weights(self, weights: tf.Tensor) -> None:
        self.recent_weights.value.assign(tf.concat([weights, self.recent_weights.value], 0)[:_RECENT])

    def after_steps(self, count: int, step: int) -> None:
        """Called every few steps, when `count` more have brought training to `step`."""

    def before_check(self) -> None:
        """Brings `encoder` up to date."""
