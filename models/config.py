"""Training settings and their presets. Imports no TensorFlow, so that a mistake is reported at once."""

from typing import Any, Literal

from pydantic import Field

from ..core.manifest import Record

Preset = Literal["default", "paper"]
Baseline = Literal["neighbours", "popular", "repeat"]
ModelName = Literal["desmil", "comirec", Baseline]

BASELINES: tuple[Baseline, ...] = ("neighbours", "popular", "repeat")


class TrainConfig(Record):
    """The defaults are the `default` preset of `desmil`. docs/training.md explains each setting."""

    model: ModelName = "desmil"
    preset: Preset = "default"
    seed: int = Field(0, ge=0, lt=2**31)

    # The encoder
    dim: int = Field(64, ge=2)
    interests: int = Field(4, ge=1)
    history: int = Field(20, ge=1)
    attention_width: int = Field(16, ge=1)
    positions_from: Literal["newest", "oldest"] = "newest"
    pool_positions: bool = False
    temperature: float | None = Field(0.15, gt=0)

    # Examples
    batch_size: int = Field(512, ge=2)
    first_target: int = Field(1, ge=1)
    lookahead: int = Field(2, ge=1)
    user_balance: float = Field(0.5, ge=0, le=1)
    history_dropout: float = Field(0.5, ge=0, lt=1)
    negatives: int = Field(512, ge=1)
    negative_sampler: Literal["root-count", "log-uniform"] = "root-count"

    # Optimisers
    item_optimizer: Literal["adagrad", "adam"] = "adagrad"
    item_learning_rate: float = Field(0.03, gt=0)
    bias_learning_rate: float = Field(0.1, ge=0)
    learning_rate: float = Field(0.003, gt=0)
    graph_start: int = Field(6, ge=0)

    # Sample weights
    weighting: Literal["batch", "coordinates", "off"] = "batch"
    hsic_strength: float = Field(1.0, ge=0)
    bandwidth: float = Field(1.0, gt=0)
    weight_step: float = Field(0.5, gt=0)
    fourier_features: int = Field(16, ge=1)
    inner_steps: int = Field(2, ge=1)
    kl_strength: float = Field(1.0, gt=0)

    # Stopping
    validate_every: int | None = Field(None, ge=1)
    patience: int = Field(3, ge=1)
    max_steps: int | None = Field(None, ge=1)
    keep_seen: bool | None = None

    @property
    def learns(self) -> bool:
        return self.model not in BASELINES


ENCODER_SETTINGS = (
    "dim",
    "interests",
    "history",
    "attention_width",
    "positions_from",
    "pool_positions",
    "temperature",
    "item_optimizer",
)
"""A warm start cannot change these, for they decide what the stored weights mean."""

_PAPER = {
    "attention_width": 256,
    "positions_from": "oldest",
    "pool_positions": True,
    "temperature": None,
    "batch_size": 128,
    "first_target": 4,
    "lookahead": 1,
    "user_balance": 1.0,
    "history_dropout": 0.0,
    "negatives": 1280,
    "negative_sampler": "log-uniform",
    "item_optimizer": "adam",
    "item_learning_rate": 0.001,
    "bias_learning_rate": 0.0,
    "learning_rate": 0.001,
    "graph_start": 0,
    "weighting": "coordinates",
    "hsic_strength": 1.0,
    "weight_step": 0.01,
    "validate_every": 1000,
    "patience": 7,
}
_COMIREC = {"weighting": "off", "pool_positions": False}


def preset_settings(model: str, preset: str) -> dict[str, Any]:
    """Where a model's preset departs from the defaults of `TrainConfig`."""
    named = {"model": model, "preset": preset}
    return named | (_PAPER if preset == "paper" else {}) | (_COMIREC if model == "comirec" else {})
