"""Keras 3 models that retrieve the next items of a history, and what is needed to write another.

Example:
    >>> from shortlist.models import DESMIL
    >>> model = DESMIL(item_count=5, interests=2)
    >>> _ = model.fit([[0, 1, 2], [1, 2, 3, 4]], epochs=2, verbose=0)
    >>> model.predict(np.array([[0, 1]]), verbose=0).shape
    (1, 2, 65)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shortlist.core.environment import configure_libraries

if TYPE_CHECKING:
    from .base import RetrievalModel
    from .dcrec.model import DCRec
    from .desmil.model import DESMIL
    from .encoder import Encoder
    from .joined.model import Joined
    from .model_config import WindowConfig
    from .two_tower.model import TwoTower

__all__ = ["DESMIL", "DCRec", "Encoder", "Joined", "RetrievalModel", "TwoTower", "WindowConfig"]

_MODULES = {
    "DESMIL": ".desmil.model",
    "DCRec": ".dcrec.model",
    "Encoder": ".encoder",
    "Joined": ".joined.model",
    "RetrievalModel": ".base",
    "TwoTower": ".two_tower.model",
    "WindowConfig": ".model_config",
}

configure_libraries()


def __getattr__(name: str) -> Any:
    """Imports a class when it is first used, so that the command line reads configs without TensorFlow."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
