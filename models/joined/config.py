"""The joined model's settings. docs/joined.md explains each."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from shortlist.models.dcrec.config import DCRecConfig
from shortlist.models.desmil.config import DESMILConfig
from shortlist.models.model_config import AUTO, LogSize, Preset, Size

START_WEIGHT = 0.35
"""DESMIL's share of the score during training, and afterwards if there is no validation data."""

_PREFIX = "desmil_"
_PER_PART_SETTINGS = (
    *("dim", "history", "temperature", "batch_size", "lookahead", "negatives", "negative_sampler"),
    *("item_learning_rate", "bias_learning_rate"),
)
"""Both parts have these settings, and do best with different values. DESMIL's take the prefix."""


def _joined_name(desmil_key: str) -> str:
    return _PREFIX + desmil_key if desmil_key in _PER_PART_SETTINGS else desmil_key


_PAPER = (
    {_joined_name(key): value for key, value in DESMILConfig.presets["paper"].items()}
    | DCRecConfig.presets["paper"]
    | {"graph_views": True}
)


class JoinedConfig(DCRecConfig, DESMILConfig):
    """All the settings of both parts. Where `desmil_x` exists, the setting `x` applies to DCRec alone."""

    presets: ClassVar[dict[Preset, dict[str, Any]]] = {"default": {}, "paper": _PAPER}
    validation_cases = DCRecConfig.validation_cases
    encoder_settings = (
        *DCRecConfig.encoder_settings,
        *(name for name in map(_joined_name, DESMILConfig.encoder_settings) if name != "positions_from"),
    )
    search_space = DCRecConfig.search_space | {"interests": [2, 4, 8], "desmil_lookahead": [1, 2, 4]}

    graph_views: bool = False
    desmil_weight: float | None = Field(None, ge=0, le=1)
    """DESMIL's share of the score. `None` leaves it to validation."""

    desmil_dim: Size = AUTO
    desmil_history: Size = AUTO
    desmil_temperature: float | None = Field(0.15, gt=0)
    desmil_batch_size: Size = AUTO
    desmil_lookahead: int = Field(2, ge=1)
    desmil_negatives: Size = AUTO
    desmil_negative_sampler: Literal["root-count", "log-uniform"] = "root-count"
    desmil_item_learning_rate: float = Field(0.03, gt=0)
    desmil_bias_learning_rate: float = Field(0.1, ge=0)

    @model_validator(mode="after")
    def _check_desmil_sizes(self) -> Self:
        if 1 in (self.desmil_dim, self.desmil_batch_size):
            raise ValueError("desmil_dim and desmil_batch_size must be at least 2")
        if self.desmil_history > self.history:
            raise ValueError(f"desmil_history cannot be more than history ({self.history})")
        return self

    @property
    def dcrec(self) -> DCRecConfig:
        return DCRecConfig(**self.model_dump(include=set(DCRecConfig.model_fields)))

    @property
    def desmil(self) -> DESMILConfig:
        return DESMILConfig(**{key: getattr(self, _joined_name(key)) for key in DESMILConfig.model_fields})

    def automatic_values(self, log: LogSize) -> dict[str, Any]:
        """DESMIL has its own default sizes, but is never larger than the other part."""
        values = self.dcrec.automatic_values(log)
        usual = DESMILConfig(batch_size=AUTO).sized_for(log) if self.batch_size == AUTO else DESMILConfig()
        sized = self.model_dump() | values
        return values | {
            _PREFIX + key: sized[_PREFIX + key] or min(getattr(usual, key), sized[key])
            for key in ("dim", "history", "batch_size", "negatives")
        }
