"""DESMIL (Improving Multi-Interest Network with Stable Learning, 2022). With its weights off, ComiRec-SA."""

import tensorflow as tf

from shortlist.core.dataset import Dataset
from shortlist.models.base import Learner
from shortlist.models.config import TrainConfig
from shortlist.models.inputs.windows import Batch, HistorySampler
from shortlist.models.layers.softmax import sampled_softmax

from .encoder import InterestEncoder
from .weighting import BatchWeights, CoordinateWeights


class Desmil(Learner):
    encoder: InterestEncoder

    def __init__(self, dataset: Dataset, config: TrainConfig) -> None:
        encoder = InterestEncoder(dataset.manifest.items, config)
        super().__init__(encoder, ["loss"] if config.weighting == "off" else ["loss", "hsic"])
        self.encoder, self.sampler = encoder, HistorySampler(dataset, config)
        self.weighting = None
        if config.weighting == "coordinates":
            self.weighting = CoordinateWeights(dataset.manifest.training_events, config, name="weighting")
        elif config.weighting == "batch":
            self.weighting = BatchWeights(config, name="weighting")
        if self.weighting is not None:
            self.keep_recent_weights()

    def train_step(self, data: Batch) -> dict[str, tf.Tensor]:
        batch, terms = Batch(*data), {}
        embeddings, bias = copies = self.item_rows(batch.rows)

        with tf.GradientTape() as tape:
            tape.watch(copies)
            interests = self.encoder.interests(embeddings, batch.history)
            losses = self.example_losses(interests, embeddings, bias, batch)

            # With the interests frozen, the sample weights step down the HSIC between them...
            weights = 1.0
            if self.weighting is not None:
                with tape.stop_recording():
                    weights, terms["hsic"] = self.weighting(interests, batch.example)
                    self.note_weights(weights)
                    if self.settings.shuffle_weights:
                        # A batch is in random order, so each example gets a stranger's weight.
                        weights = tf.roll(weights, 1, 0)

            # ...and with the weights frozen, the model steps down the weighted loss.
            terms["loss"] = tf.reduce_mean(weights * losses)

        self.descend(tape, terms["loss"], batch.rows, copies)
        return self.logged(terms)

    def example_losses(
        self, interests: tf.Tensor, embeddings: tf.Tensor, bias: tf.Tensor, batch: Batch
    ) -> tf.Tensor:
        """[B] the sampled softmax loss of the interest that lies nearest to each target."""
        targets = self.encoder.normalised(tf.gather(embeddings, batch.target))
        negatives = self.encoder.normalised(tf.gather(embeddings, batch.negatives))
        nearest = tf.argmax(tf.reduce_sum(interests * targets[:, None], axis=2), axis=1)
        chosen = tf.reduce_sum(interests * tf.one_hot(nearest, self.settings.interests)[..., None], axis=1)
        return sampled_softmax(
            self.encoder.queries(chosen), targets, negatives, bias[:, 0], batch, self.operands
        )
