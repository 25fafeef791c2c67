"""DCRec (Debiased Contrastive Learning for Sequential Recommendation, 2023). With no graph views, SASRec."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from shortlist.models.base import RetrievalModel
from shortlist.models.inputs.data import TrainingData
from shortlist.models.layers.dropout import Dropout
from shortlist.models.layers.item_tower import ItemTable

from .config import DCRecConfig
from .conformity import NEUTRAL_WEIGHT, conformity, conformity_weights, divergence, info_nce
from .encoder import SequenceEncoder
from .packing import PackedBatch, PackedSampler, negatives_in_history
from .propagation import HOP_SHARES, ItemGraph, item_graphs
from .walks import Mixture


class Views(NamedTuple):
    """The graph views of the item at each position. All are [B, d]."""

    transition: tf.Tensor
    without_own: tf.Tensor
    """The transition view once the user's own edges are taken out."""
    outer: tf.Tensor
    """The mean transition view of the items that other users have next to it; zero if there is none."""
    co_interaction: tf.Tensor


@keras.saving.register_keras_serializable("shortlist")
class DCRec(RetrievalModel):
    """A Transformer, contrasted and fused with two graph views of the last item.

    The served `encoder` is a running average of `trained_encoder`, with exact views in place of sampled ones.

    Args:
        item_count: Item indices run from 0 to one less than this.
        **kwargs: `preset`, and the settings of `DCRecConfig`, which docs/dcrec.md explains.

    Example:
        >>> sasrec = DCRec(item_count=5, graph_views=False)
        >>> _ = sasrec.fit([[0, 1, 2], [1, 2, 3, 4]], epochs=2, verbose=0)
        >>> sasrec.scores(np.array([[0, 1]])).shape
        TensorShape([1, 5])
    """

    config_class = DCRecConfig
    settings: DCRecConfig
    trained_encoder: SequenceEncoder
    encoder: SequenceEncoder

    def __init__(self, item_count: int, **kwargs: Any) -> None:
        super().__init__(item_count, **kwargs)
        self.encoder = self.create_encoder(self.item_count, self.settings)
        self.encoder.trainable = False
        self.graphs: tuple[ItemGraph, ...] = ()
        if self.settings.weighs_conformity:
            self.keep_recent_weights()
        self._compile_average()

    @classmethod
    def create_encoder(cls, item_count: int, settings: DCRecConfig, **kwargs: Any) -> SequenceEncoder:
        rates = settings.model_dump(include={"input_dropout", "dropout", "attention_dropout"})
        return SequenceEncoder(item_count, **settings.encoder_arguments, **rates, **kwargs)

    def _new_trained_encoder(self) -> SequenceEncoder:
        # The scope keeps its variables' paths, which name them in a checkpoint, apart from the average's.
        with keras.name_scope("trained"):
            return self.create_encoder(self.item_count, self.settings, stores_views=False, name="network")

    def compute_loss(self, batch: PackedBatch, items: ItemTable) -> dict[str, tf.Tensor]:
        config, encoder, drop = self.settings, self.trained_encoder, Dropout(batch.dropout_seed)
        terms = {}

        # Eq. 1 to 4: the Transformer's state h of each prefix. Without views, it is the preference p too.
        embeddings = items.embed(batch.history)
        h = p = tf.reshape(encoder.transformer(embeddings, batch.position, drop=drop), [-1, config.dim])

        if config.graph_views:
            # Eq. 5 and 6: the last item's views x and z. The user's own edges would leak the training target,
            # which cannot happen at serving time, so by default they are hidden.
            views = self._views(batch, embeddings, items)
            x, z = views.without_own if config.hide_own_edges else views.transition, views.co_interaction

            # Eq. 7 and 8: the conformity weight omega, and its opposite psi.
            omega = psi = NEUTRAL_WEIGHT
            if config.weighs_conformity:
                omega = self._conformity_weights(batch, views)
                self.record_weights(omega)
                psi = tf.reduce_max(omega) - omega
                terms["conformity_kl"] = divergence(omega, batch.normal, config.conformity_mean)

            # Eq. 9 and 10: the two weighted contrastive losses.
            among = tf.reshape(batch.history, [-1]), config.contrast_negatives, config.contrast_temperature
            if config.transition_contrast:
                terms["transition_contrast"] = tf.reduce_mean(omega * info_nce(h, x, *among))
            if config.co_interaction_contrast:
                terms["co_interaction_contrast"] = tf.reduce_mean(psi * info_nce(x, z, *among))

            # Eq. 11: attention fuses the state and the views.
            p = encoder.fusion([h, drop(x, config.input_dropout), drop(z, config.input_dropout)])

        # Eq. 12: the cross-entropy of the next item.
        excluded = False if config.seen_negatives else negatives_in_history(batch)
        terms["recommendation"] = tf.reduce_mean(
            self.softmax_loss(items.normalised(p), batch, items, excluded)
        )

        # Eq. 13: the joint loss.
        contrast = config.contrast_strength * sum(terms[name] for name in config.contrasts)
        conformity_kl = config.conformity_strength * terms.get("conformity_kl", 0.0)
        return terms | {"loss": terms["recommendation"] + (contrast + conformity_kl)}

    def _views(self, batch: PackedBatch, embeddings: tf.Tensor, items: ItemTable) -> Views:
        """Eq. 6, estimated from the batch's random walks. `embeddings` [S, L, d] are the positions' own."""
        encoder, own = self.trained_encoder, HOP_SHARES[0] * tf.reshape(embeddings, [-1, self.settings.dim])

        def mixed(mixture: Mixture) -> tf.Tensor:
            if self.settings.train_neighbours:
                return tf.matmul(mixture.weights, items.embed(mixture.items))
            sums = tf.matmul(mixture.weights, encoder.item_tower.whole_table().embed(mixture.items))
            return tf.stop_gradient(
                sums + self.content.mixed(mixture.weights, mixture.items) if self.content else sums
            )

        (whole, without_own, outer), [co_interaction] = (
            tf.unstack(mixed(mixture), axis=1) for mixture in batch.mixtures
        )
        has_outer = tf.reduce_any(batch.mixtures[0].weights[:, 2] > 0, 1, keepdims=True)
        return Views(
            encoder.transition_norm(own + whole),
            encoder.transition_norm(own + without_own),
            tf.where(has_outer, encoder.transition_norm(outer), 0.0),
            encoder.co_interaction_norm(own + co_interaction),
        )

    def _conformity_weights(self, batch: PackedBatch, views: Views) -> tf.Tensor:
        """[B] omega (eq. 7). The inner neighbour of a prefix's last item is the item before it."""
        inner, has_past = tf.roll(views.transition, 1, 0), tf.reshape(batch.position, [-1]) > 0
        mean_cosine = conformity(views.transition, views.without_own, inner, views.outer)
        return conformity_weights(mean_cosine, has_past, self.settings.conformity_mean)

    @property
    def term_names(self) -> list[str]:
        config = self.settings
        if not config.graph_views:
            return ["loss"]
        divergences = ["conformity_kl"] if config.weighs_conformity else []
        return ["loss", "recommendation", *config.contrasts, *divergences]

    def adapt(self, data: TrainingData) -> PackedSampler:
        self._compile_average()  # Other data brings another content projection.
        if self.settings.graph_views:
            self.graphs = item_graphs(data, self.settings.co_neighbours)
        return PackedSampler(data, self.settings, self.graphs)

    def after_steps(self, count: int) -> None:
        self.update_average(count, self.steps_taken)

    def update_average(self, count: int, steps_taken: int) -> None:
        """Moves the served encoder, a running average, towards the trained one, after `count` more steps."""
        # Early in training the averaging window is shorter, or the average would stay near the initial
        # weights.
        span = min(self.settings.average_steps, steps_taken // 4)
        self._move_average(tf.constant(count / max(span, count)))

    def _compile_average(self) -> None:
        self._move_average = tf.function(self._move_towards_trained, autograph=False, jit_compile=True)

    def _move_towards_trained(self, share: tf.Tensor) -> None:
        averaged, trained = (
            [*encoder.item_tower.weights, *encoder.shared_weights]
            for encoder in (self.encoder, self.trained_encoder)
        )
        if self.content:
            trained, averaged = (
                [*trained, self.content.projections[0]],
                [*averaged, self.content.projections[1]],
            )
        for average, current in zip(averaged, trained, strict=True):
            average.value.assign_add(share * (current.value - average.value))

    def refresh_encoder(self) -> None:
        if self.graphs:
            self.encoder.propagate(self.graphs)
