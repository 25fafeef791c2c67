"""Training settings and their presets. Imports no TensorFlow, so that a mistake is reported at once."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from shortlist.core.dataset import CO_INTERACTION_KEPT, DatasetManifest
from shortlist.core.manifest import Record

type Preset = Literal["default", "paper"]
type Baseline = Literal["neighbours", "popular", "repeat"]
type Family = Literal["desmil", "dcrec", "two-tower"]
type ModelName = Literal[
    "desmil", "dcrec", "two-tower", "comirec", "sasrec", "neighbours", "popular", "repeat"
]

DEFAULT_MODEL: ModelName = "sasrec"
AUTO = 0
_LARGE_CATALOGUE, _SHORT_LOG = 500_000, 300_000
CHECKPOINTS = "checkpoints"
BEST, LAST = f"{CHECKPOINTS}/best.npz", f"{CHECKPOINTS}/last.npz"
BASELINES: tuple[Baseline, ...] = ("neighbours", "popular", "repeat")
_FAMILIES: dict[str, Family] = {"dcrec": "dcrec", "sasrec": "dcrec", "two-tower": "two-tower"}

type Size = Annotated[int, BeforeValidator(lambda value: AUTO if value == "auto" else value), Field(ge=0)]


class _Shared(Record):
    model: ModelName = "desmil"
    preset: Preset = "default"
    seed: int = Field(0, ge=0, lt=2**31)

    # The encoder
    dim: Size = 64
    history: int = Field(20, ge=1)
    positions_from: Literal["newest", "oldest"] = "newest"
    temperature: float | None = Field(0.15, gt=0)

    # Examples
    batch_size: int = Field(512, ge=2)
    lookahead: int = Field(2, ge=1)
    negatives: Size = 512
    negative_sampler: Literal["root-count", "log-uniform"] = "root-count"

    # Optimisers
    item_optimizer: Literal["adagrad", "adam"] = "adagrad"
    item_learning_rate: float = Field(0.03, gt=0)
    bias_learning_rate: float = Field(0.1, ge=0)
    learning_rate: float = Field(0.003, gt=0)
    graph_start: int = Field(6, ge=0)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    # Stopping
    validate_every: int | None = Field(None, ge=1)
    stop_on: Literal["recall", "ndcg"] = "recall"
    patience: int = Field(3, ge=1)
    max_steps: int | None = Field(None, ge=0)
    keep_seen: bool | None = None


class _Histories(Record):
    """Of the models that draw one history for each target."""

    first_target: int = Field(1, ge=1)
    user_balance: float = Field(0.5, ge=0, le=1)
    history_dropout: float = Field(0.5, ge=0, lt=1)


class _Desmil(Record):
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


class _Dcrec(Record):
    # The Transformer
    layers: Size = 1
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


class TrainConfig(_Dcrec, _Desmil, _Histories, _Shared):
    """The shared defaults are `desmil`'s; `preset_settings` has the rest. docs/training.md explains each."""

    @model_validator(mode="after")
    def _dim_fits(self) -> Self:
        if self.dim == 1:
            raise ValueError("dim must be at least 2")
        if self.family == "dcrec" and (self.dim or 64) % self.heads:
            raise ValueError(f"dim ({self.dim or 'auto'}) must be a multiple of heads ({self.heads})")
        return self

    def sized_like(self, parent: TrainConfig) -> Self:
        """A warm start's weights settle the encoder's size."""
        return self._settled(dim=parent.dim, layers=parent.layers)

    def sized_for(self, data: DatasetManifest) -> Self:
        # More negatives and a second layer rank better and cost time, which a short log can spare.
        short = data.training_targets < _SHORT_LOG
        sized = self._settled(
            dim=64 if data.items > _LARGE_CATALOGUE else 128,
            layers=2 if short else 1,
            negatives=min(4_096 if short else 1_024, 2 ** (data.items // 2).bit_length()),
        )
        if self.family != "dcrec" or self.seen_negatives is not None:
            return sized
        short_histories = data.training_events <= self.history * data.users
        return sized.model_copy(update={"seen_negatives": short_histories})

    def _settled(self, **sizes: int) -> Self:
        return self.model_copy(
            update={key: size for key, size in sizes.items() if getattr(self, key) == AUTO}
        )

    def as_stored(self) -> dict[str, Any]:
        """Every key, in format 1's order. A stored release knows its settings by a digest of this."""
        return self.model_dump()

    @property
    def learns(self) -> bool:
        return self.model not in BASELINES

    @property
    def family(self) -> Family:
        return _FAMILIES.get(self.model, "desmil")

    @property
    def foreign_settings(self) -> set[str]:
        """The settings that mean nothing to this model."""
        return {
            "desmil": {*_Dcrec.model_fields},
            "dcrec": {*_Desmil.model_fields, *_Histories.model_fields},
            "two-tower": {*_Desmil.model_fields, *_Dcrec.model_fields, "negatives", "negative_sampler"},
        }[self.family]

    @property
    def idle_settings(self) -> set[str]:
        """The searched settings that belong to a part which is off."""
        off = {"hsic_strength": self.weighting == "off", "contrast_strength": not self.graph_views}
        return {key for key, is_off in off.items() if is_off}

    @property
    def targets_per_step(self) -> int:
        """DCRec's batch is a whole number of rows."""
        if self.family == "dcrec":
            return -(-self.batch_size // self.history) * self.history
        return self.batch_size

    @property
    def dcrec_terms(self) -> list[str]:
        """The terms of eq. 13 that are on, where there is more than the loss itself."""
        if not self.graph_views:
            return []
        contrasts = [
            name for name in ("transition_contrast", "co_interaction_contrast") if getattr(self, name)
        ]
        return [
            "recommendation",
            *contrasts,
            *(["conformity_kl"] if contrasts and self.adaptive_weights else []),
        ]


ENCODER_SETTINGS = (
    *("family", "dim", "history", "positions_from", "temperature", "item_optimizer"),
    *("interests", "attention_width", "pool_positions"),
    *("layers", "heads", "ffn_width", "norm_first", "profile", "graph_views"),
)
"""A warm start cannot change these, for they decide what the stored weights mean."""

_PAPER = {
    "positions_from": "oldest",
    "temperature": None,
    "lookahead": 1,
    "item_optimizer": "adam",
    "item_learning_rate": 0.001,
    "bias_learning_rate": 0.0,
    "learning_rate": 0.001,
    "graph_start": 0,
    "precision": "float32",
}
_PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("desmil", "paper"): _PAPER
    | {
        "attention_width": 256,
        "pool_positions": True,
        "batch_size": 128,
        "first_target": 4,
        "user_balance": 1.0,
        "history_dropout": 0.0,
        "negatives": 1280,
        "negative_sampler": "log-uniform",
        "weighting": "coordinates",
        "hsic_strength": 1.0,
        "bandwidth": 1.0,
        "weight_step": 0.01,
        "validate_every": 1000,
        "patience": 7,
    },
    ("dcrec", "default"): {
        "dim": AUTO,
        "layers": AUTO,
        "history": 32,
        "temperature": 0.1,
        "batch_size": 1024,
        "lookahead": 1,
        "negatives": AUTO,
        "item_learning_rate": 0.05,
        "bias_learning_rate": 0.05,
        "learning_rate": 0.005,
        "stop_on": "ndcg",
    },
    ("dcrec", "paper"): _PAPER
    | {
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
        "stop_on": "ndcg",
    },
}
_COMMON_SPACE: dict[str, list[Any]] = {
    "dim": [32, 64, 128],
    "temperature": [0.05, 0.07, 0.1, 0.15, 0.2],
    "lookahead": [1, 2, 4],
    "item_learning_rate": [0.01, 0.03, 0.1],
}
_HISTORY_SPACE: dict[str, list[Any]] = _COMMON_SPACE | {
    "history": [10, 20, 50],
    "history_dropout": [0.0, 0.25, 0.5],
}
SEARCH_SPACES: dict[Family, dict[str, list[Any]]] = {
    "desmil": _HISTORY_SPACE | {"interests": [2, 4, 8], "hsic_strength": [1.0, 10.0, 30.0]},
    "dcrec": _COMMON_SPACE
    | {"layers": [1, 2], "input_dropout": [0.1, 0.3, 0.5], "contrast_strength": [0.005, 0.02, 0.1]},
    "two-tower": _HISTORY_SPACE | {"batch_size": [256, 512, 2048]},
}
"""What `tune` tries."""
SWITCHES: dict[str, dict[str, Any]] = {"comirec": {"weighting": "off"}, "sasrec": {"graph_views": False}}
"""The models that are another with a part off."""


def preset_settings(model: str, preset: str) -> dict[str, Any]:
    """Where a model's preset departs from the defaults of `TrainConfig`."""
    settings = {"model": model, "preset": preset} | _PRESETS.get((_FAMILIES.get(model, "desmil"), preset), {})
    return settings | SWITCHES.get(model, {}) | ({"pool_positions": False} if model == "comirec" else {})
