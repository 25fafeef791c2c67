"""The settings that every model has. Each model extends them in a `config.py` beside its code.

No config imports TensorFlow, so a mistaken setting is reported at once. docs/training.md explains each one.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from shortlist.core.manifest import Record

type Preset = Literal["default", "paper"]

AUTO = 0
"""How the value `auto` of a size is stored, until `ModelConfig.sized_for` has chosen the size."""

type Size = Annotated[int, BeforeValidator(lambda value: AUTO if value == "auto" else value), Field(ge=0)]

_LARGE_CATALOGUE_ITEMS = 500_000
_SHORT_LOG_TARGETS = 300_000

PAPER_BASICS = {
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
"""What both papers do: dot products, Adam throughout, no item bias and a random start."""


class LogSize(Record):
    """What `auto` settings follow. The defaults stand for a short log."""

    items: int
    targets: int = 0
    events_per_user: float = 0

    @property
    def is_short(self) -> bool:
        """More negatives and a second layer rank better but take longer, which only a short log affords."""
        return self.targets < _SHORT_LOG_TARGETS

    @property
    def batch_growth(self) -> int:
        """What `batch_size=auto` multiplies the default by. A pass still has about 1,000 steps or more."""
        return max(factor for factor in (1, 2, 4, 8) if factor == 1 or self.targets >= factor * 1_000_000)


class ModelConfig(Record):
    """The settings of a model's encoder, examples and optimisers."""

    presets: ClassVar[dict[Preset, dict[str, Any]]] = {"default": {}}
    """For each preset, the settings that differ from the fields' defaults."""
    stopping: ClassVar[dict[Preset, dict[str, Any]]] = {}
    """For each preset, the stopping rules of `shortlist train` that differ from `TrainConfig`'s."""
    validation_cases: ClassVar[int] = 6_000
    """The most cases that `shortlist train` scores at each check."""
    encoder_settings: ClassVar[tuple[str, ...]] = ("dim", "history", "positions_from", "temperature")
    """The settings that decide what the encoder's weights mean, so that a warm start cannot change them."""
    search_space: ClassVar[dict[str, list[Any]]] = {
        "dim": [32, 64, 128],
        "temperature": [0.05, 0.07, 0.1, 0.15, 0.2],
        "lookahead": [1, 2, 4],
        "item_learning_rate": [0.01, 0.03, 0.1],
    }
    """The values that `shortlist tune` tries."""

    seed: int = Field(0, ge=0, lt=2**31)

    # The encoder
    dim: Size = 64
    history: int = Field(20, ge=1)
    positions_from: Literal["newest", "oldest"] = "newest"
    temperature: float | None = Field(0.15, gt=0)

    # Examples
    batch_size: Size = 512
    lookahead: int = Field(2, ge=1)

    # Optimisers
    item_optimizer: Literal["adagrad", "adam"] = "adagrad"
    item_learning_rate: float = Field(0.03, gt=0)
    bias_learning_rate: float = Field(0.1, ge=0)
    learning_rate: float = Field(0.003, gt=0)
    graph_start: int = Field(6, ge=0)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for key in ("dim", "batch_size"):
            if getattr(self, key) == 1:
                raise ValueError(f"{key} must be at least 2")
        return self

    @property
    def encoder_arguments(self) -> dict[str, Any]:
        """The seed and the `encoder_settings`, as keyword arguments of the model's encoder."""
        return self.model_dump(include={"seed", *self.encoder_settings})

    @property
    def targets_per_step(self) -> int:
        return self.batch_size

    @property
    def unused_settings(self) -> set[str]:
        """The keys of `search_space` that have no effect, because their part of the model is off."""
        return set()

    def automatic_values(self, log: LogSize) -> dict[str, Any]:
        """The values of the settings that were left for the log to decide."""
        values = {
            "dim": 64 if log.items > _LARGE_CATALOGUE_ITEMS else 128,
            "batch_size": type(self).model_fields["batch_size"].default * log.batch_growth,
        }
        return {key: value for key, value in values.items() if getattr(self, key) == AUTO}

    def sized_for(self, log: LogSize) -> Self:
        """A copy in which no setting is `auto`."""
        return self.model_copy(update=self.automatic_values(log))


class NegativesConfig(ModelConfig):
    """Adds the settings of a sampled softmax, whose negatives are shared by the batch."""

    negatives: Size = 512
    negative_sampler: Literal["root-count", "log-uniform"] = "root-count"

    def automatic_values(self, log: LogSize) -> dict[str, Any]:
        about_the_catalogue = 2 ** (log.items // 2).bit_length()
        negatives = self.negatives or min(4_096 if log.is_short else 1_024, about_the_catalogue)
        return super().automatic_values(log) | {"negatives": negatives}


class ExamplesConfig(ModelConfig):
    """Adds the settings of examples that pair one window of history with one target."""

    search_space = ModelConfig.search_space | {"history": [10, 20, 50], "history_dropout": [0.0, 0.25, 0.5]}

    first_target: int = Field(1, ge=1)
    user_balance: float = Field(0.5, ge=0, le=1)
    history_dropout: float = Field(0.5, ge=0, lt=1)


class WindowConfig(ExamplesConfig, NegativesConfig):
    """The settings of a model that trains a sampled softmax on windows of history.

    Extend it for a model of your own. Each new field becomes a `--set` key.

    Example:
        >>> class GRUConfig(WindowConfig):
        ...     units: int = 64
    """
