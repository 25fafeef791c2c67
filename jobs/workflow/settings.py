"""Resolving a training configuration from a preset, a file and single settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from shortlist.core.errors import UserError
from shortlist.core.text import read_text
from shortlist.jobs.paths import PathLike
from shortlist.models.config import DEFAULT_MODEL, TrainConfig
from shortlist.models.registry import BUILT_IN
from shortlist.models.training.gpu import has_gpu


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
        settings = yaml.load(read_text(Path(path)).replace("\N{NO-BREAK SPACE}", " "), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise UserError(
            f"{path} cannot be read ({' '.join(str(error).split())}); give a YAML or JSON file."
        ) from None
    if not isinstance(settings, dict):
        raise UserError(f"{path} is not a mapping of settings to values; write lines such as 'interests: 4'.")
    return dict(parse_assignments([f"{key}={value}" for key, value in settings.items()]))


def chosen_settings(config: PathLike | None, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """What the user has set, in the file `config` or one by one."""
    return (_read_file(config) if config else {}) | dict(settings or {})


def resolve_config(
    model: str | None,
    preset: str | None,
    config: PathLike | None,
    settings: Mapping[str, Any] | None,
    seed: int | None,
    inherited: TrainConfig | None = None,
) -> TrainConfig:
    """Combines the sources of training settings, and checks the result.

    Later sources win: the preset or the warm start's settings, the file `config`, `settings`, and then
    `model`, `preset` and `seed`. `inherited` is the config of the run to warm-start from.
    """
    named = {"model": model, "preset": preset, "seed": seed}
    chosen = chosen_settings(config, settings) | {
        key: value for key, value in named.items() if value is not None
    }
    if (name := str(chosen.get("model")).lower()) in BUILT_IN:
        chosen["model"] = name
    if inherited and not inherited.is_built_in and "model" not in chosen:
        # Importing a module runs it, so a name that comes from a stored run is never imported unasked.
        raise UserError(
            f"The warm start is a run of the class {inherited.model}; "
            f"add --model {inherited.model} to have that module imported."
        )

    base: dict[str, Any] = {"model": DEFAULT_MODEL}
    if inherited:
        base = {"model": inherited.model, "preset": inherited.preset}
        if all(chosen.get(key, value) == value for key, value in base.items()):
            base = inherited.as_stored() | {"max_steps": None}
    resolved = TrainConfig.from_user(base | chosen)
    has_usual_batch = resolved.preset == "default" and "batch_size" not in base | chosen
    if has_usual_batch and resolved.is_built_in and resolved.learns and has_gpu():
        # The usual batch is for a CPU, and would leave a GPU waiting for its next kernel most of the time.
        resolved = TrainConfig.from_user(base | chosen | {"batch_size": "auto"})
    if inherited and resolved.learns:
        _check_warm_start(resolved.sized_like(inherited), inherited)
    return resolved


def _check_warm_start(config: TrainConfig, inherited: TrainConfig) -> None:
    """Refuses settings under which the stored weights would mean something else."""
    if not inherited.learns:
        raise UserError(f"A {inherited.model} run has no weights to warm-start from; name a model's run.")
    if config.is_joined and inherited.family == "dcrec":  # Only that part is taken over.
        config = config.dcrec_part()
    wanted, stored = (each.settings | {"family": each.family} for each in (config, inherited))
    for key in ("family", *config.model_settings().encoder_settings, "item_optimizer"):
        if wanted[key] != stored.get(key):
            raise UserError(f"A warm start cannot change {key} from {stored.get(key)}; leave it as it is.")
