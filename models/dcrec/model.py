"""DCRec (Debiased Contrastive Learning for Sequential Recommendation, 2023). With no graph views, SASRec."""

from typing import NamedTuple

import keras
import tensorflow as tf

from shortlist.core.dataset import Dataset
from shortlist.models.base import Learner
from shortlist.models.config import TrainConfig
from shortlist.models.inputs.packing import PackedBatch, PackedSampler
from shortlist.models.layers.dropout import Dropout
from shortlist.models.layers.softmax import sampled_softmax
from shortlist.models.layers.transformer import sight

from .conformity import ONE_ITEM_WEIGHT, channels, conformity_weights, divergence, info_nce
from .encoder import SequenceEncoder
from .propagation import HOP_SHARES, item_graphs


class Views(NamedTuple):
    """Of the item at each position; all are [B, d]."""

    transition: tf.Tensor
    without_own: tf.Tensor
    """The transition view once the user's own edges are taken out."""
    outer: tf.Tensor
    """The mean transition view of the items that other users have next to it; zero if there is none."""
    co_interaction: tf.Tensor


def seen_negatives(batch: PackedBatch) -> tf.Tensor:
    """[B, N] the negatives that are in a position's history, unless its target is too.

    The blend decides what a repeat is worth, so the model need not learn to hold seen items down.
    """
    (rows, length), (_, visible) = batch.history.shape, sight(batch.position)
    repeated = visible & (batch.history[:, None] == tf.reshape(batch.target, [rows, length, 1]))
    visible &= ~tf.reduce_any(repeated, 2, keepdims=True)
    drawn = batch.history[..., None] == batch.negatives
    return tf.reshape(tf.cast(visible, tf.float32) @ tf.cast(drawn, tf.float32) > 0, [rows * length, -1])


class Dcrec(Learner):
    """`encoder` is a running average of `network`, with exact graph views in place of sampled ones."""

    network: SequenceEncoder
    encoder: SequenceEncoder

    def __init__(self, dataset: Dataset, config: TrainConfig) -> None:
        with keras.name_scope("trained"):
            network = SequenceEncoder(dataset.manifest.items, config, served=False, name="network")
        super().__init__(network, ["loss", *config.dcrec_terms])
        self.encoder = SequenceEncoder(dataset.manifest.items, config)
        self.graphs = item_graphs(dataset, config.co_neighbours) if config.graph_views else ()
        self.sampler = PackedSampler(dataset, config, self.graphs)
        if "conformity_kl" in config.dcrec_terms:
            self.keep_recent_weights()
        self._average = tf.function(self._move_average, autograph=False, jit_compile=True)

    def train_step(self, data: PackedBatch) -> dict[str, tf.Tensor]:
        batch = PackedBatch(*data)
        copies = self.item_rows(batch.rows)
        with tf.GradientTape() as tape:
            tape.watch(copies)
            terms = self.losses_of(batch, *copies)
        self.descend(tape, terms["loss"], batch.rows, copies)
        return self.logged(terms)

    def losses_of(self, batch: PackedBatch, embeddings: tf.Tensor, bias: tf.Tensor) -> dict[str, tf.Tensor]:
        config, network, drop, terms = self.settings, self.network, Dropout(batch.dropout_seed), {}
        # Eq. 1 to 4
        inputs = tf.gather(embeddings, batch.history)
        h = network.transformer.states(inputs, batch.position, drop)
        h = p = tf.reshape(h, [-1, config.dim])

        if config.graph_views:
            # Eq. 5 and 6. The user's own edges lead to the target, which no served history can do.
            views = self.views(batch, inputs, embeddings)
            x, z = views.without_own if config.hide_own_edges else views.transition, views.co_interaction

            # Eq. 7 and 8
            omega = psi = ONE_ITEM_WEIGHT
            if "conformity_kl" in config.dcrec_terms:
                omega = self.conformity(batch, views)
                self.note_weights(omega)
                psi = tf.reduce_max(omega) - omega
                terms["conformity_kl"] = divergence(omega, batch.normal, config.conformity_mean)

            # Eq. 9 and 10
            among = tf.reshape(batch.history, [-1]), config.contrast_negatives, config.contrast_temperature
            if config.transition_contrast:
                terms["transition_contrast"] = tf.reduce_mean(omega * info_nce(h, x, *among))
            if config.co_interaction_contrast:
                terms["co_interaction_contrast"] = tf.reduce_mean(psi * info_nce(x, z, *among))

            # Eq. 11
            p = network.fusion.call([h, drop(x, config.input_dropout), drop(z, config.input_dropout)])

        # Eq. 12
        targets, negatives = (
            network.normalised(tf.gather(embeddings, items)) for items in (batch.target, batch.negatives)
        )
        queries = network.queries(network.normalised(p))
        spared = False if config.seen_negatives else seen_negatives(batch)
        losses = sampled_softmax(queries, targets, negatives, bias[:, 0], batch, self.operands, spared)
        terms["recommendation"] = tf.reduce_mean(losses)

        # Eq. 13
        contrast = terms.get("transition_contrast", 0.0) + terms.get("co_interaction_contrast", 0.0)
        regularisers = config.contrast_strength * contrast + config.conformity_strength * terms.get(
            "conformity_kl", 0.0
        )
        return terms | {"loss": terms["recommendation"] + regularisers}

    def views(self, batch: PackedBatch, inputs: tf.Tensor, embeddings: tf.Tensor) -> Views:
        """`inputs` are the embeddings of the items at the positions."""
        network, own = self.network, HOP_SHARES[0] * tf.reshape(inputs, [-1, self.settings.dim])
        table = embeddings if self.settings.train_neighbours else tf.stop_gradient(network.embeddings.value)
        (whole, without_own, outer), [co_interaction] = (
            tf.unstack(tf.matmul(weights, tf.gather(table, items)), axis=1)
            for items, weights in batch.mixtures
        )
        has_outer = tf.reduce_any(batch.mixtures[0].weights[:, 2] > 0, 1, keepdims=True)
        return Views(
            network.transition_norm.call(own + whole),
            network.transition_norm.call(own + without_own),
            tf.where(has_outer, network.transition_norm.call(outer), 0.0),
            network.co_interaction_norm.call(own + co_interaction),
        )

    def conformity(self, batch: PackedBatch, views: Views) -> tf.Tensor:
        """[B] omega. The inner neighbour of a prefix's last item is the item before it."""
        inner = tf.roll(views.transition, 1, 0)
        mixed = channels(views.transition, views.without_own, inner, views.outer)
        return conformity_weights(mixed, tf.reshape(batch.position, [-1]) > 0, self.settings.conformity_mean)

    def after_steps(self, count: int, step: int) -> None:
        # Early on the average looks less far back, or it would cling to the initial weights.
        span = min(self.settings.average_steps, (self.earlier_steps + step) // 4)
        self._average(tf.constant(count / max(span, count)))

    def _move_average(self, share: tf.Tensor) -> None:
        for average, now in zip(self.encoder.trainable_weights, self.network.trainable_weights, strict=True):
            average.value.assign_add(share * (now.value - average.value))

    def before_check(self) -> None:
        for number, graph in enumerate(self.graphs):
            # A few columns at a time, since a large table leaves no room for copies of it.
            for at in range(0, self.settings.dim, 16):
                embeddings = self.encoder.embeddings.value[:, at : at + 16].numpy()
                self.encoder.propagated.value[:, number, at : at + 16].assign(graph.propagated(embeddings))
