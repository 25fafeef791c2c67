"""The public API: one function per command. Each loads TensorFlow or Beam only when it is called."""

from shortlist.core.errors import UserError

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
]
