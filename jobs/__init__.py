"""The public API: one function per command. Each loads TensorFlow or Beam only when it is called."""

from ..core.errors import UserError
from .comparing import compare
from .evaluating import evaluate
from .exporting import export
from .preparing import prepare
from .recommending import recommend
from .releasing import releases
from .reporting import report
from .running import run
from .service import serve
from .training import train
from .tuning import tune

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
