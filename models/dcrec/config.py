"""DCRec's settings. docs/dcrec.md explains each."""

import math
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from shortlist.core.dataset import CO_INTERACTION_KEPT
from shortlist.models.model_config import AUTO, PAPER_BASICS, LogSize, NegativesConfig, Preset, Size

_PAPER = PAPER_BASICS | {
    "dim": 64,
    "history": 50,
    "batch_size": 500,
    "negatives": 1024,
    "layers": 2,
    "ffn_width": 256,
    "norm_first": False,
    "profile": 0.0,
    "input_dropout": 0.5,
    "dropout": 0.5,
    "attention_dropout": 0.5,
    "average_steps": 1,
    "seen_negatives": True,
    "fan_out": 10,
    "train_neighbours": True,
    "contrast_strength": 0.1,
    "contrast_temperature": 1.0,
    "contrast_negatives": 500,
}


class DCRecConfig(NegativesConfig):
    presets: ClassVar[dict[Preset, dict[str, Any]]] = {"default": {}, "paper": _PAPER}
    stopping: ClassVar[dict[Preset, dict[str, Any]]] = {preset: {"stop_on": "ndcg"} for preset in presets}
    encoder_settings = (
        *NegativesConfig.encoder_settings,
        *("layers", "heads", "ffn_width", "norm_first", "profile", "graph_views"),
    )
    search_space = NegativesConfig.search_space | {
        "layers": [1, 2],
        "input_dropout": [0.1, 0.3, 0.5],
        "contrast_strength": [0.005, 0.02, 0.1],
    }

    # Shared settings that have another default here
    dim: Size = AUTO
    history: int = Field(32, ge=1)
    temperature: float | None = Field(0.1, gt=0)
    batch_size: Size = 1024
    lookahead: int = Field(1, ge=1)
    negatives: Size = AUTO
    item_learning_rate: float = Field(0.05, gt=0)
    bias_learning_rate: float = Field(0.05, ge=0)
    learning_rate: float = Field(0.005, gt=0)

    # The Transformer
    layers: Size = AUTO
    heads: int = Field(2, ge=1)
    ffn_width: int = Field(128, ge=1)
    norm_first: bool = True
    profile: float = Field(1.0, ge=0)
    input_dropout: float = Field(0.3, ge=0, lt=1)
    dropout: float = Field(0.2, ge=0, lt=1)
    attention_dropout: float = Field(0.0, ge=0, lt=1)
    average_steps: int = Field(600, ge=1)
    seen_negatives: bool | None = None

    # Graph views
    graph_views: bool = True
    co_neighbours: int = Field(4, ge=1, le=CO_INTERACTION_KEPT)
    fan_out: int = Field(4, ge=1)
    train_neighbours: bool = False
    hide_own_edges: bool = True

    # Contrast
    transition_contrast: bool = True
    co_interaction_contrast: bool = True
    adaptive_weights: bool = True
    contrast_strength: float = Field(0.02, ge=0)
    contrast_temperature: float = Field(0.2, gt=0)
    contrast_negatives: int = Field(128, ge=1)
    conformity_strength: float = Field(0.01, ge=0)
    conformity_mean: float = Field(0.5, gt=0)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        # `auto` becomes 64 or 128.
        if (self.dim or 64) % self.heads:
            raise ValueError(f"dim ({self.dim or 'auto'}) must be a multiple of heads ({self.heads})")
        return self

    @property
    def targets_per_step(self) -> int:
        """`batch_size`, rounded up to a whole number of rows of `history` targets."""
        return math.ceil(self.batch_size / self.history) * self.history

    @property
    def unused_settings(self) -> set[str]:
        return set() if self.graph_views else {"contrast_strength"}

    @property
    def contrasts(self) -> list[str]:
        """The contrastive terms that are on."""
        names = ("transition_contrast", "co_interaction_contrast")
        return [name for name in names if self.graph_views and getattr(self, name)]

    @property
    def weighs_conformity(self) -> bool:
        return bool(self.contrasts) and self.adaptive_weights

    def automatic_values(self, log: LogSize) -> dict[str, Any]:
        values = super().automatic_values(log) | {"layers": self.layers or (2 if log.is_short else 1)}
        if self.seen_negatives is None:
            values["seen_negatives"] = log.events_per_user <= self.history
        return values
