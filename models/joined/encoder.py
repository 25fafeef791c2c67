"""The joined encoder: two encoders whose weighted scores add up in one inner product."""

from typing import Any, Self

import keras
import tensorflow as tf

from shortlist.models.encoder import Encoder, ServedEncoder


@keras.saving.register_keras_serializable("shortlist")
class JoinedEncoder(ServedEncoder):
    """Scores an item by (1 - w) times DCRec's score plus w times DESMIL's.

        query k = [(1 - w) h,  w m_k,  1]                  h is DCRec's vector, m_k an interest
        item    = [v,          u,      (1 - w) a + w b]    each part's item vector, and their biases

    Only the middle term differs between a history's queries. So the best of the c inner products is exactly
    that weighted sum, and one index of the item vectors serves both parts.

    Args:
        dcrec: An encoder with one query for each history.
        desmil: An encoder with c, which reads no more of the history than `dcrec`.
        desmil_weight: The first value of w. It is kept in the variable of that name, and is not trained.

    Input shape: as for `Encoder`. Output shape: [B, c, both parts' widths + 1].
    """

    def __init__(self, dcrec: Encoder, desmil: Encoder, desmil_weight: float, **kwargs: Any) -> None:
        super().__init__(**{"name": "joined_encoder"} | kwargs)
        self.dcrec, self.desmil, self.history_length = dcrec, desmil, dcrec.history_length
        self.desmil_weight = self.add_weight(
            (), keras.initializers.Constant(desmil_weight), trainable=False, name="desmil_weight"
        )
        self.built = True

    def call(self, history: tf.Tensor) -> tf.Tensor:
        return self._joined(self.dcrec.call(history), self.desmil.call(history))

    def serve(self, history: tf.Tensor) -> tf.Tensor:
        return self._joined(self.dcrec.serve(history), self.desmil.serve(history))

    def _joined(self, h: tf.Tensor, m: tf.Tensor) -> tf.Tensor:
        w, h = self.desmil_weight.value, tf.tile(h, [1, m.shape[1], 1])
        return tf.concat([(1 - w) * h[..., :-1], w * m[..., :-1], m[..., -1:]], axis=2)

    def item_vectors(self) -> tf.Tensor:
        w, v, u = self.desmil_weight.value, self.dcrec.item_vectors(), self.desmil.item_vectors()
        return tf.concat([v[:, :-1], u[:, :-1], (1 - w) * v[:, -1:] + w * u[:, -1:]], axis=1)

    def get_config(self) -> dict[str, Any]:
        parts = keras.saving.serialize_keras_object({"dcrec": self.dcrec, "desmil": self.desmil})
        return {"name": self.name, "desmil_weight": float(self.desmil_weight), **parts}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
