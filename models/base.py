"""The base class of models: one training step, into which a model writes its loss."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Protocol

import keras
import tensorflow as tf

from shortlist.core.arrays import Bools

from .encoder import Encoder
from .inputs.data import Trainable, TrainingData, steps_per_pass, training_data
from .inputs.streaming import on_device
from .inputs.windows import WindowSampler
from .layers.initializers import seeded_defaults
from .layers.item_tower import ItemTable
from .layers.precision import operand_type
from .layers.softmax import SoftmaxBatch, sampled_softmax
from .model_config import ExamplesConfig, LogSize, ModelConfig, Preset, WindowConfig
from .training.callbacks import KeepEncoderCurrent
from .training.content import ContentPart, ItemContent
from .training.graph_start import beside_neighbours, smoothed
from .training.row_optimizers import ROW_OPTIMIZERS

RECENT_WEIGHTS = "recent_weights"
_RECENT_EXAMPLES = 4_096
_RECALL_CUTOFF = 10


class BatchSource(Protocol):
    def batches(self, first_step: int = 0) -> tf.data.Dataset:
        """The endless stream of batches from `first_step` on."""


class RetrievalModel(keras.Model):
    """A compiled Keras model that trains an `Encoder`. docs/own-model.md shows how to write one.

    A subclass names its `config_class`, and writes `create_encoder` and `compute_loss`. The item tower is
    updated row by row, by optimisers of its own. The compiled optimiser, Adam, moves all other weights.

    Args:
        item_count: Item indices run from 0 to one less than this.
        preset: Which of the config's presets to start from.
        name: The Keras name.
        **settings: Fields of `config_class`. Sizes left at `auto` get the values for a short log.
    """

    config_class: ClassVar[type[ModelConfig]] = WindowConfig

    def __init__(
        self, item_count: int, *, preset: Preset = "default", name: str | None = None, **settings: Any
    ) -> None:
        super().__init__(name=name or type(self).__name__.lower())
        presets = self.config_class.presets
        if preset not in presets:
            raise ValueError(f"`preset` must be one of {list(presets)}. Received: {preset!r}")
        self.item_count = int(item_count)
        self.settings = self.config_class(**presets[preset] | settings).sized_for(
            LogSize(items=self.item_count)
        )
        self.earlier_steps = 0
        """The steps of the run that this one was warm-started from."""
        self.content: ContentPart | None = None
        """Trains the item tower on the items' content, if the data has any."""
        self._create_weights()
        self.term_means = [keras.metrics.Mean(name=term) for term in self.term_names]
        self.recall = keras.metrics.Mean(name=f"recall_at_{_RECALL_CUTOFF}")
        self.built = True
        self.compile(
            optimizer=keras.optimizers.Adam(self.settings.learning_rate, name="adam"),
            jit_compile=all(layer.supports_jit for layer in self._flatten_layers()),
        )

    def _create_weights(self) -> None:
        self.trained_encoder = self._new_trained_encoder()
        """The encoder that the optimisers move."""
        self.encoder = self.trained_encoder
        """The encoder that is validated, saved and served. A model may derive it from the trained one."""
        config, tower = self.settings, self.trained_encoder.item_tower
        row_optimizer = ROW_OPTIMIZERS[config.item_optimizer]
        self.embedding_optimizer = row_optimizer(
            tower.embeddings.shape, config.item_learning_rate, name="embedding_optimizer"
        )
        self.bias_optimizer = row_optimizer(
            tower.item_bias.shape, config.bias_learning_rate, name="bias_optimizer"
        )

    # What a model writes

    @classmethod
    def create_encoder(cls, item_count: int, settings: Any) -> Encoder:
        """A new encoder, for `settings` of the type `config_class`."""
        raise NotImplementedError(f"{cls.__name__} must define create_encoder(item_count, settings).")

    def compute_loss(self, batch: Any, items: ItemTable) -> tf.Tensor | dict[str, tf.Tensor]:
        """The scalar to minimise, or a dict that holds it as "loss" beside the other `term_names`.

        Args:
            batch: One batch of the model's sampler, by default a `WindowBatch`.
            items: The embeddings of the batch's items. The batch names items by their row in this table.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute_loss(batch, items).")

    @property
    def term_names(self) -> Sequence[str]:
        """The terms of `compute_loss` that are logged."""
        return ["loss"]

    def adapt(self, data: TrainingData) -> BatchSource:
        """Computes any statistics that the model needs from all of `data`, and returns its batch sampler."""
        if not isinstance(self.settings, ExamplesConfig):
            raise TypeError(f"The config_class of {type(self).__name__} must extend WindowConfig.")
        return WindowSampler(data, self.settings)

    def after_steps(self, count: int) -> None:
        """Called every few training steps, with the number taken since the last call."""

    def refresh_encoder(self) -> None:
        """Called before `encoder` is validated or saved, to recompute what it derives from its weights."""

    # Training

    def resume_steps(self) -> None:
        """Must come before `train_step`. With content, `encoder` is then unusable until `pause_steps`."""
        for part in self.parts():
            if part.content:
                part.content.unfold()

    def pause_steps(self) -> None:
        """Makes `encoder` ready to be validated or saved."""
        for part in self.parts():
            if part.content:
                part.content.fold()
        self.refresh_encoder()

    def train_step(self, batch: Any) -> dict[str, tf.Tensor]:
        terms, gradients = self.backpropagate(batch)
        self.optimizer.apply(gradients, self.dense_weights)
        for mean in self.term_means:
            mean.update_state(terms[mean.name])
        return {mean.name: mean.result() for mean in self.term_means}

    def backpropagate(self, batch: Any) -> tuple[dict[str, tf.Tensor], list[tf.Tensor]]:
        """Updates the batch's item rows. Returns the loss's terms, and the gradients of `dense_weights`."""
        tower, content = self.trained_encoder.item_tower, self.content
        items = tower.copy_rows(batch.rows)
        with tf.GradientTape() as tape:
            tape.watch([items.embeddings, items.bias])
            loss = self.compute_loss(batch, content.added_to(items, batch.rows) if content else items)
            terms = loss if isinstance(loss, dict) else {"loss": loss}
            terms["loss"] = sum(self.trained_encoder.losses, terms["loss"])

        weights = [*self.dense_weights, *(content.projections[:1] if content else [])]
        sources = [items.embeddings, items.bias, *(weight.value for weight in weights)]
        gradients = tape.gradient(terms["loss"], sources, unconnected_gradients="zero")
        for_embeddings, for_bias, *for_weights = map(tf.convert_to_tensor, gradients)
        if tower.trainable:
            self.embedding_optimizer.apply(tower.embeddings, batch.rows, for_embeddings)
            self.bias_optimizer.apply(tower.item_bias, batch.rows, for_bias)
        if content:
            content.apply(for_weights.pop())
        return terms, for_weights

    def softmax_loss(
        self, interests: tf.Tensor, batch: SoftmaxBatch, items: ItemTable, excluded: tf.Tensor | bool = False
    ) -> tf.Tensor:
        """[B] the cross-entropy of each target among the batch's negatives, for one interest [B, d] each.

        `excluded` [B, negatives] marks negatives that do not count for an example.
        """
        queries = self.trained_encoder.scaled(interests)
        return sampled_softmax(queries, batch, items, operand_type(self.settings.precision), excluded)

    def prepare_for(self, data: TrainingData) -> BatchSource:
        """Adapts the model to `data` and makes the optimiser's state. Returns the sampler of batches."""
        sampler = self.adapt(data)
        self._take_content(data)
        self.train_function = None  # Retrace: the old graph may hold tensors from an earlier `adapt`.
        if not self.optimizer.built:
            self.optimizer.build(self.dense_weights)
        return sampler

    def _take_content(self, data: TrainingData) -> None:
        vectors = data.content()
        content = None if vectors is None else ItemContent.of(vectors, data.item_events)
        for number, part in enumerate(self.parts()):
            if part.content:
                part.content.fold()
            towers = [encoder.item_tower for encoder in part.encoders]
            part.content = (
                ContentPart(content, towers, part.settings, number)
                if content and towers[0].trainable
                else None
            )

    def batches(self, data: Trainable) -> tf.data.Dataset:
        """Prepares the model for `data`, and returns the endless stream of batches from its next step on."""
        return self.prepare_for(training_data(data, self.item_count)).batches(int(self.optimizer.iterations))

    def start_from_graph(self, data: TrainingData) -> None:
        """Initialises the item embeddings from the item graph, unless they have been trained already."""
        tower, rounds = self.trained_encoder.item_tower, self.settings.graph_start
        if rounds and tower.trainable and self.embedding_optimizer.is_unused:
            tower.transform_embeddings(lambda table: smoothed(table, data.start_graph(), rounds))

    def place_new_items(self, data: TrainingData, new: Bools) -> None:
        """After a warm start, moves the `new` items [items] towards the trained ones that they go with."""
        if self.settings.graph_start and new.any():
            place = partial(beside_neighbours, graph=data.start_graph(), new=new)
            for encoder in self.encoders:
                encoder.item_tower.transform_embeddings(place)

    def fit(
        self,
        x: Trainable | tf.data.Dataset,
        *,
        steps_per_epoch: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains the model. A second call goes on from the first.

        Args:
            x: Each user's item indices, oldest first; or a dataset from `open_dataset`; or `batches(...)`.
            steps_per_epoch: By default, one pass over the data.
            callbacks: Keras callbacks. `encoder` is up to date whenever an epoch ends.
            **kwargs: As in `keras.Model.fit`. `validation_data=(histories, next_items)` adds the metric
                `val_recall_at_10`, where `histories` [users, any length] is padded with -1.

        Example:
            >>> DCRec(item_count=5).fit([[0, 1, 2], [1, 2, 3, 4]], epochs=2, verbose=0).history["loss"]
        """
        if "batch_size" in kwargs:
            raise ValueError(f"Give `batch_size` to {type(self).__name__}(...), and not to fit().")
        if not isinstance(x, tf.data.Dataset):
            data = training_data(x, self.item_count)
            steps_per_epoch = steps_per_epoch or steps_per_pass(data.shards, self.settings.targets_per_step)
            self.start_from_graph(data)
            x = on_device(self.batches(data), self.device_name)
        keeper = KeepEncoderCurrent()
        try:
            return super().fit(
                x,
                steps_per_epoch=steps_per_epoch,
                callbacks=[keeper, callbacks or []],
                **kwargs | {"shuffle": False},  # The sampler shuffles.
            )
        finally:
            keeper.catch_up()

    def train_on_batch(self, batch: Any) -> dict[str, float]:
        """Takes one step on an element of `batches(...)`, and returns the terms of its loss."""
        terms = self.fit(tf.data.Dataset.from_tensors(batch), verbose=0).history
        return {name: values[0] for name, values in terms.items()}

    def parts(self) -> list[RetrievalModel]:
        """The models in this one that have an item tower each."""
        # Not a property, because the list holds `self` and Keras would recurse for ever when loading.
        return [self]

    @property
    def device_name(self) -> str:
        """TensorFlow's name of the device that holds the weights."""
        return str(self.encoder.weights[0].value.device)

    @property
    def steps_taken(self) -> int:
        """The training steps so far, including those of the run that this one was warm-started from."""
        return self.earlier_steps + int(self.optimizer.iterations)

    @property
    def dense_weights(self) -> list[keras.Variable]:
        """What the compiled optimiser moves: every trainable weight outside the item tower."""
        in_tower = {id(weight) for weight in self.trained_encoder.item_tower.weights}
        return [weight for weight in self.trainable_weights if id(weight) not in in_tower]

    @property
    def encoders(self) -> list[Encoder]:
        """The trained encoder, and the served one if that is another."""
        return (
            [self.encoder] if self.encoder is self.trained_encoder else [self.trained_encoder, self.encoder]
        )

    def keep_recent_weights(self) -> None:
        """Adds a variable for the loss weights of the latest examples, which the report plots."""
        none_yet = keras.initializers.Constant(float("nan"))
        self.recent_weights = self.add_weight(
            (_RECENT_EXAMPLES,), none_yet, trainable=False, name=RECENT_WEIGHTS
        )

    def record_weights(self, weights: tf.Tensor) -> None:
        recent = self.recent_weights.value
        recent.assign(tf.concat([weights, recent], 0)[:_RECENT_EXAMPLES])

    # Prediction and validation

    def call(self, history: tf.Tensor) -> tf.Tensor:
        """The served encoder's queries [B, c, d + 1] for item indices [B, any length]."""
        return self.encoder(history)

    def scores(self, history: tf.Tensor) -> tf.Tensor:
        """[B, items] every item's score for item indices [B, any length]."""
        return tf.reduce_max(tf.tensordot(self(history), self.encoder.item_vectors(), [[2], [1]]), axis=1)

    def test_step(self, data: tuple[tf.Tensor, tf.Tensor]) -> dict[str, tf.Tensor]:
        histories, next_items = data
        scores = self.scores(histories)
        is_target = tf.cast(tf.reshape(next_items, [-1, 1]), tf.int32) == tf.range(self.item_count)
        target_score = tf.reduce_max(tf.where(is_target, scores, -float("inf")), 1, keepdims=True)
        # Ties count against the target, or a model that scores all items alike would look perfect.
        rank = tf.math.count_nonzero(~(scores < target_score), 1)
        self.recall.update_state(tf.cast((rank <= _RECALL_CUTOFF) & tf.reduce_any(is_target, 1), tf.float32))
        return {self.recall.name: self.recall.result()}

    @property
    def metrics(self) -> list[keras.Metric]:
        return [*self.term_means, self.recall]

    # Building and saving

    @classmethod
    def new_encoder(cls, item_count: int, settings: ModelConfig) -> Encoder:
        """`create_encoder`, with all its weights made, and decided by the settings' seed."""
        with seeded_defaults(settings.seed):
            encoder = cls.create_encoder(item_count, settings)
            if not encoder.built:
                encoder.build((None, settings.history))
        return encoder

    def _new_trained_encoder(self) -> Encoder:
        return self.new_encoder(self.item_count, self.settings)

    def get_config(self) -> dict[str, Any]:
        return {"item_count": self.item_count, "name": self.name, **self.settings.model_dump(mode="json")}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """As Keras's own, but the optimiser gets no state for the item tower."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.dense_weights)
