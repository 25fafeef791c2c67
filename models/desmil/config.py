"""DESMIL's settings. docs/desmil.md explains each."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from shortlist.models.model_config import PAPER_BASICS, Preset, WindowConfig

_PAPER = PAPER_BASICS | {
    "interests": 2,
    "attention_width": 256,
    "batch_size": 128,
    "first_target": 4,
    "user_balance": 1.0,
    "history_dropout": 0.0,
    "negatives": 1280,
    "negative_sampler": "log-uniform",
    "weighting": "coordinates",
    "hsic_strength": 1.0,
    # The paper gives neither of these. With them most weights stay from 0.8 to 1, as in its histogram.
    "bandwidth": 4.0,
    "weight_step": 50.0,
}


class DESMILConfig(WindowConfig):
    presets: ClassVar[dict[Preset, dict[str, Any]]] = {"default": {}, "paper": _PAPER}
    stopping: ClassVar[dict[Preset, dict[str, Any]]] = {"paper": {"validate_every": 1000, "patience": 7}}
    validation_cases = 3_000  # Each case searches once per interest.
    encoder_settings = (*WindowConfig.encoder_settings, "interests", "attention_width", "pool_positions")
    search_space = WindowConfig.search_space | {"interests": [2, 4, 8], "hsic_strength": [1.0, 10.0, 30.0]}

    # The encoder
    interests: int = Field(4, ge=1)
    attention_width: int = Field(16, ge=1)
    pool_positions: bool = False

    # Sample weights
    weighting: Literal["batch", "coordinates", "off"] = "batch"
    shuffle_weights: bool = False
    hsic_strength: float = Field(10.0, ge=0)
    bandwidth: float = Field(2.0, gt=0)
    weight_step: float = Field(0.5, gt=0)
    fourier_features: int = Field(16, ge=1)
    inner_steps: int = Field(2, ge=1)
    kl_strength: float = Field(1.0, gt=0)

    @property
    def unused_settings(self) -> set[str]:
        return {"hsic_strength"} if self.weighting == "off" else set()
