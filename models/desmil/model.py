"""DESMIL (Improving Multi-Interest Network with Stable Learning, 2022). With its weights off, ComiRec-SA."""

from typing import Any

import keras
import tensorflow as tf

from shortlist.models.base import BatchSource, RetrievalModel
from shortlist.models.inputs.data import TrainingData
from shortlist.models.inputs.windows import WindowBatch
from shortlist.models.layers.item_tower import ItemTable

from .config import DESMILConfig
from .encoder import InterestEncoder
from .weighting import BatchWeights, CoordinateWeights


@keras.saving.register_keras_serializable("shortlist")
class DESMIL(RetrievalModel):
    """Several interests per user, trained with sample weights that make the interests less dependent.

    Args:
        item_count: Item indices run from 0 to one less than this.
        event_count: How many weights `weighting="coordinates"` keeps. `fit` sets it from the data.
        **kwargs: `preset`, and the settings of `DESMILConfig`, which docs/desmil.md explains.

    Example:
        >>> model = DESMIL(item_count=5, interests=2)
        >>> _ = model.fit([[0, 1, 2], [1, 2, 3, 4]], epochs=2, verbose=0)
        >>> model.scores(np.array([[0, 1]])).shape
        TensorShape([1, 5])
    """

    config_class = DESMILConfig
    settings: DESMILConfig

    def __init__(self, item_count: int, *, event_count: int = 1, **kwargs: Any) -> None:
        super().__init__(item_count, **kwargs)
        self.event_count = event_count
        self.weighting = self._create_weighting()
        if self.weighting is not None:
            self.keep_recent_weights()

    @classmethod
    def create_encoder(cls, item_count: int, settings: DESMILConfig) -> InterestEncoder:
        return InterestEncoder(item_count, **settings.encoder_arguments)

    def compute_loss(self, batch: WindowBatch, items: ItemTable) -> dict[str, tf.Tensor]:
        # 1. Self-attention gives each history c interests.
        interests = self.encoder.interests(batch.history, items, training=True)

        # 2. The interest nearest to the target is trained, by sampled softmax.
        nearest = tf.argmax(tf.reduce_sum(interests * items.vectors(batch.target)[:, None], axis=2), axis=1)
        chosen = tf.reduce_sum(interests * tf.one_hot(nearest, self.settings.interests)[..., None], axis=1)
        losses = self.softmax_loss(chosen, batch, items)
        if self.weighting is None:
            return {"loss": tf.reduce_mean(losses)}

        # 3. With the interests frozen, the sample weights take a gradient step that lowers the HSIC between
        # the interests.
        weights, hsic = self.weighting(tf.stop_gradient(interests), batch.example)
        self.record_weights(weights)
        if self.settings.shuffle_weights:
            # An ablation. A batch is in random order, so each example gets the weight of an unrelated one.
            weights = tf.roll(weights, 1, 0)

        # 4. With the weights frozen, the model is trained on the weighted loss.
        return {"loss": tf.reduce_mean(tf.stop_gradient(weights) * losses), "hsic": hsic}

    @property
    def term_names(self) -> list[str]:
        return ["loss"] if self.settings.weighting == "off" else ["loss", "hsic"]

    def adapt(self, data: TrainingData) -> BatchSource:
        events = sum(shard.events for shard in data.shards)
        if isinstance(self.weighting, CoordinateWeights) and events != self.event_count:
            self.event_count = events
            self.weighting.start_again(events)
        return super().adapt(data)

    def _create_weighting(self) -> keras.Layer | None:
        config = self.settings
        shared = config.model_dump(include={"hsic_strength", "bandwidth", "weight_step"})
        if config.weighting == "coordinates":
            return CoordinateWeights(self.event_count, **shared, name="weighting")
        if config.weighting == "batch":
            own = config.model_dump(include={"fourier_features", "inner_steps", "kl_strength", "seed"})
            return BatchWeights(config.dim, **shared, **own, name="weighting")
        return None

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"event_count": self.event_count}
