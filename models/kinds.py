"""Which classes stand behind each model's name."""

from collections.abc import Callable

from ..core.dataset import Dataset
from .config import Family, TrainConfig
from .dcrec import Dcrec
from .desmil import Desmil
from .encoder import Encoder
from .interests import InterestEncoder
from .learner import Learner
from .sequence import SequenceEncoder
from .two_tower import PooledEncoder, TwoTower

LEARNERS: dict[Family, Callable[[Dataset, TrainConfig], Learner]] = {
    "desmil": Desmil,
    "dcrec": Dcrec,
    "two-tower": TwoTower,
}
ENCODERS: dict[Family, type[Encoder]] = {
    "desmil": InterestEncoder,
    "dcrec": SequenceEncoder,
    "two-tower": PooledEncoder,
}
