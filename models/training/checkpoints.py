"""A model's variables and the trainer's progress, saved together in one NumPy archive."""

from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile

import keras
import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.errors import UserError
from shortlist.core.manifest import Record
from shortlist.core.publishing import replacing
from shortlist.models.base import RECENT_WEIGHTS, Learner

_CLEAR_GAIN, _NOISE = 0.005, 0.01


class Check(Record):
    """The state of training at one validation."""

    step: int
    seconds: float
    terms: dict[str, float]
    """The mean of each term of the loss since the check before."""
    validation: dict[str, float]
    """`recall` and `ndcg`, if there are validation cases."""


class Progress(Record):
    stop_on: str
    checks: list[Check]

    @property
    def step(self) -> int:
        return self.checks[-1].step if self.checks else 0

    @property
    def best(self) -> Check:
        """The last check that was within noise of the highest score until then."""
        scores = np.array([check.validation.get(self.stop_on, 0.0) for check in self.checks])
        return self.checks[int(np.flatnonzero(scores >= (1 - _NOISE) * np.maximum.accumulate(scores))[-1])]

    def stale_checks(self, since: int) -> int:
        """How many of the latest checks, from step `since` on, have brought no clear gain."""
        stale, bar = 0, -1.0
        for check in self.checks:
            score = check.validation.get(self.stop_on)
            if score is None or score > bar:
                stale, bar = 0, (score or 0.0) * (1 + _CLEAR_GAIN)
            elif check.step >= since:
                stale += 1
        return stale


def _state(model: Learner) -> list[keras.Variable]:
    return [*model.weights, *model.optimizer.variables]


def _key(variable: keras.Variable) -> str:
    return str(variable.path)


def save(path: Path, model: Learner, progress: Progress) -> None:
    arrays = {_key(variable): variable.value for variable in _state(model)}
    # NumPy converts each variable only as it writes it.
    with replacing(path) as partial:
        np.savez(partial, allow_pickle=False, progress=progress.model_dump_json(), **arrays)


def _open(path: Path) -> np.lib.npyio.NpzFile:
    try:
        archive: np.lib.npyio.NpzFile = np.load(path)
    except OSError, EOFError, ValueError, BadZipFile:
        raise UserError(
            f"The checkpoint {path} is missing or damaged; train again into a new folder."
        ) from None
    return archive


def load_variables(path: Path, variables: Iterable[keras.Variable]) -> None:
    with _open(path) as archive:
        for variable in variables:
            variable.assign(archive[_key(variable)])


def recent_weights(path: Path) -> Floats | None:
    """The sample or conformity weights of the latest examples, if the model has any."""
    with _open(path) as archive:
        weights = next((archive[key] for key in archive if key.endswith(RECENT_WEIGHTS)), None)
    return None if weights is None else weights[~np.isnan(weights)]


def restore(path: Path, model: Learner) -> Progress:
    load_variables(path, _state(model))
    with _open(path) as archive:
        return Progress.model_validate_json(str(archive["progress"]))


def warm_start(path: Path, model: Learner, old_rows: Ints) -> None:
    """Takes over the encoder and the items' optimiser state. `old_rows` is -1 for a new item."""
    by_item = {_key(variable) for variable in model.per_item_variables}
    kept = [weight for encoder in model.encoders for weight in encoder.shared_weights]
    kept += [*model.embedding_optimizer.weights, *model.bias_optimizer.weights]
    load_variables(path, [variable for variable in kept if _key(variable) not in by_item])
    survivors = old_rows >= 0
    with _open(path) as archive:
        for variable in model.per_item_variables:
            table = variable.numpy()
            table[survivors] = archive[_key(variable)][old_rows[survivors]]
            variable.assign(table)
