"""Which classes stand behind each model's name."""

from collections.abc import Callable

from shortlist.core.dataset import Dataset

from .base import Learner
from .config import Family, TrainConfig
from .dcrec.encoder import SequenceEncoder
from .dcrec.model import Dcrec
from .desmil.encoder import InterestEncoder
from .desmil.model import Desmil
from .encoder import Encoder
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
