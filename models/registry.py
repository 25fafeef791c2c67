"""What each name that `--model` takes stands for: a built-in model, or a user's own `module:Class`."""

import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic import create_model

from shortlist.core.errors import UserError

from .dcrec.config import DCRecConfig
from .desmil.config import DESMILConfig
from .joined.config import JoinedConfig
from .model_config import ModelConfig, Size
from .two_tower.config import TwoTowerConfig

if TYPE_CHECKING:
    from .base import RetrievalModel

type Baseline = Literal["neighbours", "popular", "repeat"]

BASELINES: tuple[Baseline, ...] = ("neighbours", "popular", "repeat")
"""The models that only count events, and so have no weights."""

_DCREC_FIELDS: dict[str, Any] = {
    name: (info.annotation, info)
    for name, info in DCRecConfig.model_fields.items()
    if name not in DESMILConfig.model_fields
}
_DCREC_FIELDS["layers"] = (Size, 1)  # A baseline has no size to choose, so it stores no `auto`.
BaselineConfig = create_model(
    "BaselineConfig",
    __doc__="A baseline accepts every model's settings and reads none, so one config file serves them all.",
    __base__=DESMILConfig,
    **_DCREC_FIELDS,
)


@dataclass(frozen=True)
class Entry:
    family: str
    """The model that this one is a configuration of."""
    config_class: type[ModelConfig]
    class_name: str | None = None
    """The `RetrievalModel`, as `module:Class`. A baseline has none."""
    switched_off: Mapping[str, Any] = field(default_factory=dict)
    """The settings that set it apart from its family, and that therefore cannot be changed."""


_DCREC, _DESMIL = "shortlist.models:DCRec", "shortlist.models:DESMIL"
BUILT_IN: dict[str, Entry] = {
    "joined": Entry("joined", JoinedConfig, "shortlist.models:Joined"),
    "sasrec": Entry("dcrec", DCRecConfig, _DCREC, switched_off={"graph_views": False}),
    "dcrec": Entry("dcrec", DCRecConfig, _DCREC),
    "desmil": Entry("desmil", DESMILConfig, _DESMIL),
    "comirec": Entry("desmil", DESMILConfig, _DESMIL, switched_off={"weighting": "off"}),
    "two-tower": Entry("two-tower", TwoTowerConfig, "shortlist.models:TwoTower"),
    **{str(name): Entry(name, BaselineConfig) for name in BASELINES},
}


def names_a_class(model: object) -> bool:
    """Whether a model's name has the form `module:Class`."""
    return isinstance(model, str) and re.fullmatch(r"\w+(\.\w+)*:\w+", model) is not None


def entry_of(model: str) -> Entry:
    """Looks a model up. For `module:Class` this imports the module, so the name must come from the user."""
    if names_a_class(model):
        return Entry(model, _import_model(model).config_class, model)
    if model not in list(BUILT_IN):
        raise UserError(
            f"There is no model {model!r}; choose one of {', '.join(map(repr, BUILT_IN))}, "
            "or name your own class as module:Class, such as my_models:GRU for one in my_models.py."
        )
    return BUILT_IN[model]


def model_class(model: str) -> type[RetrievalModel]:
    """The class of a model that learns."""
    class_name = entry_of(model).class_name
    assert class_name
    return _import_model(class_name)


def _import_model(name: str) -> type[RetrievalModel]:
    """Imports `module:Class` from Python's path or, failing that, from the current folder."""
    from .base import RetrievalModel

    module, _, class_name = name.partition(":")
    # An installed command does not have the current folder on its path.
    sys.path.append(folder := os.getcwd())
    try:
        found = getattr(pkgutil.resolve_name(f"{module}:"), class_name, None)
    except Exception as error:
        raise UserError(_import_problem(module, error)) from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
    if not (isinstance(found, type) and issubclass(found, RetrievalModel)):
        raise UserError(
            f"The module {module} has no subclass of shortlist.models.RetrievalModel named {class_name}; "
            "check the name after the colon in --model."
        )
    return found


def _import_problem(module: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
        return (
            f"There is no module {module}; name it as you would import it, without '.py', "
            "and install it or run this from the folder that holds it."
        )
    own_lines = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" at line {own_lines[0].lineno} of {own_lines[0].filename}" if own_lines else ""
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return f"Importing {module} failed{place} ({cause}); correct the module, or install what it needs."
