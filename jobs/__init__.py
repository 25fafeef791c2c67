"""The public API: one function for each command.

A function's module is imported when it is first used, and it loads TensorFlow or Beam only when it is called.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shortlist.core.errors import UserError

if TYPE_CHECKING:
    from .commands.compare import compare
    from .commands.evaluate import evaluate
    from .commands.export import export
    from .commands.prepare import prepare
    from .commands.recommend import recommend
    from .commands.releases import releases
    from .commands.report import report
    from .commands.run import run
    from .commands.serve import serve
    from .commands.train import train
    from .commands.tune import tune
    from .commands.update import update

__all__ = [
    "UserError",
    "compare",
    "evaluate",
    "export",
    "prepare",
    "recommend",
    "releases",
    "report",
    "run",
    "serve",
    "train",
    "tune",
    "update",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.commands.{name}"), name)


def __dir__() -> list[str]:
    return __all__
