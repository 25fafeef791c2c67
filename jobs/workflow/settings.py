"""Resolving a training configuration from a preset, a file and single settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from shortlist.core.errors import UserError
from shortlist.jobs.paths import PathLike
from shortlist.models.config import DEFAULT_MODEL, ENCODER_SETTINGS, SWITCHES, TrainConfig, preset_settings


def parse_assignments(assignments: Sequence[str]) -> dict[str, str | None]:
    """`--set KEY=VALUE` options. Values stay text, which the configuration's types then read."""
    settings: dict[str, str | None] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UserError(f"--set {assignment} has no value; write it as --set KEY=VALUE.")
        settings[key] = None if value.lower() in ("null", "none") else value
    return settings


def _read_file(path: PathLike) -> dict[str, Any]:
    try:
        # The base loader leaves values as text, so `off` and `1e-3` mean what they do after --set.
        settings = yaml.load(Path(path).read_bytes(), yaml.BaseLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UserError(
            f"{path} cannot be read ({' '.join(str(error).split())}); give a YAML or JSON file."
        ) from None
    if not isinstance(settings, dict):
        raise UserError(f"{path} is not a mapping of settings to values; write lines such as 'interests: 4'.")
    return dict(parse_assignments([f"{key}={value}" for key, value in settings.items()]))


def chosen_settings(config: PathLike | None, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    return (_read_file(config) if config else {}) | dict(settings or {})


def resolve_config(
    model: str | None,
    preset: str | None,
    config: PathLike | None,
    settings: Mapping[str, Any] | None,
    seed: int | None,
    inherited: TrainConfig | None = None,
) -> TrainConfig:
    """Later sources win: the preset or the warm start's settings, the file, `settings`, the named options."""
    named = {"model": model, "preset": preset, "seed": seed}
    chosen = chosen_settings(config, settings) | {
        key: value for key, value in named.items() if value is not None
    }

    kind = {
        key: chosen.get(key, getattr(inherited or TrainConfig(model=DEFAULT_MODEL), key))
        for key in ("model", "preset")
    }
    base = preset_settings(**kind)
    if inherited and all(getattr(inherited, key) == value for key, value in kind.items()):
        base = inherited.model_dump(exclude={"max_steps"})
    resolved = TrainConfig.from_user(base | chosen)

    for key, value in SWITCHES.get(resolved.model, {}).items():
        if getattr(resolved, key) != value:
            family = resolved.family
            raise UserError(
                f"{resolved.model} is {family} with {key} off; use --model {family} to set {key}."
            )
    for key in sorted(resolved.foreign_settings.intersection(chosen)):
        if resolved.learns and getattr(resolved, key) != getattr(TrainConfig(), key):
            raise UserError(f"{key} is not a setting of {resolved.model}; leave it out, or change --model.")
    if resolved.model == "two-tower" and resolved.preset == "paper":
        raise UserError("two-tower is from no paper; leave out --preset.")
    if inherited and resolved.learns:
        if not inherited.learns:
            raise UserError(f"A {inherited.model} run has no weights to warm-start from; name a model's run.")
        for key in ENCODER_SETTINGS:
            if getattr(resolved.sized_like(inherited), key) != getattr(inherited, key):
                raise UserError(
                    f"A warm start cannot change {key} from {getattr(inherited, key)}; leave it as it is."
                )
    return resolved
