"""Both papers in one retriever: DCRec's encoder and DESMIL's interests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from shortlist.models.base import BatchSource, RetrievalModel
from shortlist.models.dcrec.model import DCRec
from shortlist.models.desmil.model import DESMIL
from shortlist.models.encoder import Encoder
from shortlist.models.inputs.data import TrainingData

from .config import START_WEIGHT, JoinedConfig
from .encoder import JoinedEncoder

_DESMIL_SCOPE = "desmil"
"""Keeps DESMIL's variables apart in a checkpoint. DCRec's have the names that they have in its own runs."""


@dataclass(frozen=True)
class _PairSampler:
    samplers: Sequence[BatchSource]

    def batches(self, first_step: int = 0) -> tf.data.Dataset:
        return tf.data.Dataset.zip(*(sampler.batches(first_step) for sampler in self.samplers))


@keras.saving.register_keras_serializable("shortlist")
class Joined(RetrievalModel):
    """DCRec and DESMIL, whose scores are added with the weight `encoder.desmil_weight`.

    Each part has its own item table, batches and loss, and no gradient passes between them. They then make
    different mistakes, which is why their sum ranks better than either. One step trains both.

    Args:
        item_count: Item indices run from 0 to one less than this.
        event_count: As in `DESMIL`.
        **kwargs: `preset`, and the settings of `JoinedConfig`, which docs/joined.md explains.

    Example:
        >>> model = Joined(item_count=5, interests=2)
        >>> _ = model.fit([[0, 1, 2], [1, 2, 3, 4]], epochs=2, verbose=0)
        >>> model.predict(np.array([[0, 1]]), verbose=0).shape
        (1, 2, 193)
    """

    config_class = JoinedConfig
    settings: JoinedConfig
    encoder: JoinedEncoder

    def __init__(self, item_count: int, *, event_count: int = 1, **kwargs: Any) -> None:
        self._first_event_count = event_count
        super().__init__(item_count, **kwargs)

    def _create_weights(self) -> None:
        self.dcrec = DCRec(self.item_count, **self.settings.dcrec.model_dump())
        with keras.name_scope(_DESMIL_SCOPE):
            self.desmil = DESMIL(
                self.item_count, event_count=self._first_event_count, **self.settings.desmil.model_dump()
            )
        self.encoder = _join(self.dcrec.encoder, self.desmil.encoder, self.settings)

    @classmethod
    def new_encoder(cls, item_count: int, settings: Any) -> JoinedEncoder:
        dcrec = DCRec.new_encoder(item_count, settings.dcrec)
        with keras.name_scope(_DESMIL_SCOPE):
            desmil = DESMIL.new_encoder(item_count, settings.desmil)
        return _join(dcrec, desmil, settings)

    def parts(self) -> list[RetrievalModel]:
        return [self.dcrec, self.desmil]

    def backpropagate(self, batch: tuple[Any, Any]) -> tuple[dict[str, tf.Tensor], list[tf.Tensor]]:
        dcrec_terms, dcrec_gradients = self.dcrec.backpropagate(batch[0])
        desmil_terms, desmil_gradients = self.desmil.backpropagate(batch[1])
        losses = {"dcrec_loss": dcrec_terms["loss"], "desmil_loss": desmil_terms["loss"]}
        terms = dcrec_terms | desmil_terms | losses | {"loss": sum(losses.values())}
        return terms, dcrec_gradients + desmil_gradients

    @property
    def term_names(self) -> list[str]:
        of_parts = [name for part in self.parts() for name in part.term_names if name != "loss"]
        return ["loss", "dcrec_loss", "desmil_loss", *of_parts]

    @property
    def dense_weights(self) -> list[keras.Variable]:
        return self.dcrec.dense_weights + self.desmil.dense_weights

    @property
    def encoders(self) -> list[Encoder]:
        return self.dcrec.encoders + self.desmil.encoders

    def adapt(self, data: TrainingData) -> BatchSource:
        return _PairSampler([part.adapt(data) for part in self.parts()])

    def start_from_graph(self, data: TrainingData) -> None:
        for part in self.parts():
            part.start_from_graph(data)

    def after_steps(self, count: int) -> None:
        self.dcrec.update_average(count, self.steps_taken)

    def refresh_encoder(self) -> None:
        self.dcrec.refresh_encoder()

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"event_count": self.desmil.event_count}


def _join(dcrec: Encoder, desmil: Encoder, settings: JoinedConfig) -> JoinedEncoder:
    weight = START_WEIGHT if settings.desmil_weight is None else settings.desmil_weight
    return JoinedEncoder(dcrec, desmil, weight)
