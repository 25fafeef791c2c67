"""The public API: one function per command. Each loads TensorFlow or Beam only when it is called."""

from ..core.errors import UserError
from .evaluating import evaluate
from .exporting import export
from .preparing import prepare
from .recommending import recommend
from .releasing import releases
from .running import run
from .service import serve
from .training import train

__all__ = ["UserError", "evaluate", "export", "prepare", "recommend", "releases", "run", "serve", "train"]
