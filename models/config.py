"""What `shortlist train` is asked to do: which model, with which settings, and when to stop."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_serializer, model_validator

from shortlist.core.dataset import DatasetManifest
from shortlist.core.errors import UserError
from shortlist.core.manifest import Record

from .dcrec.config import DCRecConfig
from .format1 import STORED_SETTINGS
from .joined.config import JoinedConfig
from .model_config import AUTO, LogSize, ModelConfig, Preset
from .registry import BASELINES, BUILT_IN, BaselineConfig, entry_of, names_a_class

__all__ = ["BASELINES", "BEST", "CHECKPOINTS", "DEFAULT_MODEL", "LAST", "TrainConfig"]

DEFAULT_MODEL = "joined"
CHECKPOINTS = "checkpoints"
BEST, LAST = f"{CHECKPOINTS}/best.npz", f"{CHECKPOINTS}/last.npz"
_JOINED_ONLY = JoinedConfig.model_fields.keys() - BaselineConfig.model_fields.keys()
_SHAPES = ("dim", "layers", "desmil_dim", "desmil_history")
"""The settings that may be `auto`, and that decide the shapes of weights."""


class TrainConfig(Record):
    """A model's name and the stopping rules, with the model's own settings as extra fields.

    Those are kept as plain values, so that reading a stored run never imports a user's module.
    `model_settings` gives them as the model's typed config.

    Example:
        >>> config = TrainConfig(model="desmil", interests=2, patience=5)
        >>> config.history, config.model_settings().interests
        (20, 2)
    """

    model_config = ConfigDict(extra="allow")

    model: str = DEFAULT_MODEL
    preset: Preset = "default"
    validate_every: int | None = Field(None, ge=1)
    stop_on: Literal["recall", "ndcg"] = "recall"
    patience: int = Field(3, ge=1)
    max_steps: int | None = Field(None, ge=0)
    keep_seen: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _complete_built_in(cls, given: Any) -> Any:
        if not isinstance(given, dict) or names_a_class(given.get("model")):
            return given
        return cls._completed(given)

    @classmethod
    def from_user(cls, values: Mapping[str, Any]) -> Self:
        """Checks settings that a user gave. Unlike reading stored ones, this imports a user's class."""
        return super().from_user(cls._completed(values))

    @classmethod
    def _completed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, checked by the model's config and filled up from its preset."""
        model, preset = given.get("model", DEFAULT_MODEL), given.get("preset", "default")
        entry = entry_of(model)
        config_class = entry.config_class
        if preset not in list(config_class.presets):
            raise UserError(
                f"{model} has no preset {preset!r}; give --preset {' or '.join(config_class.presets)}."
            )
        values = {
            **config_class.presets[preset],
            **config_class.stopping.get(preset, {}),
            **entry.switched_off,
            **given,
        }
        for_training = {key: values.pop(key) for key in cls.model_fields if key in values}
        for key in sorted(values.keys() & STORED_SETTINGS.keys() - config_class.model_fields.keys()):
            # A run's config.json has every model's keys, and may be given back as a config file.
            if not _is_stored_filler(key, values.pop(key)):
                raise UserError(f"{key} is not a setting of {model}; leave it out, or change --model.")
        if config_class is BaselineConfig:
            # One config file serves every baseline, whose stored record has no place for these keys.
            values = {key: value for key, value in values.items() if key not in _JOINED_ONLY}
        settings = config_class.from_user(values).model_dump(mode="json")
        for key, value in entry.switched_off.items():
            if settings[key] != value:
                raise UserError(
                    f"{model} is {entry.family} with {key} off; use --model {entry.family} to set {key}."
                )
        return for_training | settings

    @model_serializer
    def as_stored(self) -> dict[str, Any]:
        """All the settings in one flat record. Runs and releases are recognised by a digest of it."""
        values = {key: getattr(self, key) for key in type(self).model_fields} | self.settings
        return STORED_SETTINGS | values if self.is_built_in else values

    @property
    def settings(self) -> dict[str, Any]:
        """The model's own settings."""
        return dict(self.model_extra or {})

    def model_settings(self) -> ModelConfig:
        """The model's own settings, typed. Imports a user's class."""
        return entry_of(self.model).config_class.model_validate(self.settings)

    @property
    def history(self) -> int:
        return int(self.settings["history"])

    @property
    def learns(self) -> bool:
        return self.model not in BASELINES

    @property
    def is_built_in(self) -> bool:
        return self.model in BUILT_IN

    @property
    def is_joined(self) -> bool:
        return self.model == "joined"

    @property
    def fits_format_1(self) -> bool:
        return self.is_built_in and not self.is_joined

    @property
    def family(self) -> str:
        return BUILT_IN[self.model].family if self.is_built_in else self.model

    def dcrec_part(self) -> TrainConfig:
        """The config that trains only the DCRec part of a joined model."""
        values = self.model_dump()
        kept = {key: values[key] for key in (*TrainConfig.model_fields, *DCRecConfig.model_fields)}
        return TrainConfig(**kept | {"model": "dcrec" if kept["graph_views"] else "sasrec"})

    def sized_like(self, parent: TrainConfig) -> Self:
        """A copy whose `auto` shapes are those of the run that it warm-starts from."""
        automatic = [key for key in _SHAPES if self.settings.get(key) == AUTO]
        return self.model_copy(update={key: parent.settings.get(key, AUTO) for key in automatic})

    def sized_for(self, data: DatasetManifest) -> Self:
        """A copy in which the dataset has decided every `auto` setting."""
        log = LogSize(
            items=data.items, targets=data.training_targets, events_per_user=data.training_events / data.users
        )
        return self.model_copy(update=self.model_settings().automatic_values(log))


def _is_stored_filler(key: str, value: Any) -> bool:
    """Whether `value`, which may be text, is the placeholder stored for a model with no setting `key`.

    See `format1.STORED_SETTINGS`.
    """
    try:
        return bool(getattr(BaselineConfig.model_validate({key: value}), key) == STORED_SETTINGS[key])
    except ValidationError:
        return False
