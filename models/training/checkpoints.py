"""A model's variables and the trainer's progress, saved together in one NumPy archive."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.errors import UserError
from shortlist.core.publishing import replacing
from shortlist.models.base import RECENT_WEIGHTS, RetrievalModel
from shortlist.models.encoder import ServedEncoder
from shortlist.models.inputs.data import TrainingData

from .progress import Progress

if TYPE_CHECKING:
    import keras

type Named = dict[str, keras.Variable]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    keyed_by_path: bool = True
    """Built-in models name their layers, so a variable's path is its key. Other variables are numbered,
    because Keras names a layer that has no name after how many the process has made, such as `gru_3`."""

    def save(self, model: RetrievalModel, progress: Progress) -> None:
        arrays = {key: variable.value for key, variable in self._state(model).items()}
        # NumPy converts each variable only as it writes it, so the tables are not all copied at once.
        with replacing(self.path) as partial:
            np.savez(partial, allow_pickle=False, progress=progress.model_dump_json(), **arrays)

    def restore(self, model: RetrievalModel) -> Progress:
        """Loads all that `save` wrote."""
        with _open(self.path) as archive:
            self._load(archive, self._state(model))
            return Progress.model_validate_json(str(archive["progress"]))

    def load_encoder(self, encoder: ServedEncoder) -> None:
        """Loads the served encoder alone."""
        with _open(self.path) as archive:
            self._load(archive, self._named("encoder", encoder.variables))

    def warm_start(self, model: RetrievalModel, data: TrainingData, old_rows: Ints) -> None:
        """Takes over the encoders and the items' optimiser state.

        `old_rows` [items] holds each item's index in the checkpoint, or -1 for a new item.
        """
        for number, part in enumerate(model.parts()):
            # A joined model may start from a run of DCRec alone. Its DESMIL part is then initialised afresh.
            if number and not self._holds(part.encoder):
                part.start_from_graph(data)
            else:
                self._warm_start_part(part, old_rows)
                part.place_new_items(data, old_rows < 0)

    def _holds(self, encoder: ServedEncoder) -> bool:
        with _open(self.path) as archive:
            return any(key in archive for key in self._named("encoder", encoder.variables))

    def _warm_start_part(self, model: RetrievalModel, old_rows: Ints) -> None:
        optimizers = model.embedding_optimizer, model.bias_optimizer
        per_item = [weight for encoder in model.encoders for weight in encoder.item_tower.weights]
        per_item += [weight for optimizer in optimizers for weight in optimizer.per_row]
        whole = [weight for encoder in model.encoders for weight in encoder.shared_weights]
        whole += [weight for optimizer in optimizers for weight in optimizer.weights]
        state, survives = self._state(model), old_rows >= 0
        by_row = _only(state, per_item)
        with _open(self.path) as archive:
            self._load(archive, {key: state[key] for key in _only(state, whole) if key not in by_row})
            for key, variable in by_row.items():
                table = variable.numpy()
                table[survives] = self._read(archive, key, (None, *table.shape[1:]))[old_rows[survives]]
                variable.assign(table)

    def _state(self, model: RetrievalModel) -> Named:
        served = {id(variable) for variable in model.encoder.variables}
        of_content = [
            variable for part in model.parts() if part.content for variable in part.content.variables
        ]
        return {
            **{f"content/{number}": variable for number, variable in enumerate(of_content)},
            **self._named("encoder", model.encoder.variables),
            **self._named("model", [variable for variable in model.variables if id(variable) not in served]),
            **self._named("optimizer", model.optimizer.variables),
        }

    def _named(self, group: str, variables: Iterable[keras.Variable]) -> Named:
        if self.keyed_by_path:
            return {_stored_path(variable.path): variable for variable in variables}
        return {
            f"{group}/{RECENT_WEIGHTS if variable.name == RECENT_WEIGHTS else number}": variable
            for number, variable in enumerate(variables)
        }

    def _load(self, archive: np.lib.npyio.NpzFile, variables: Named) -> None:
        for key, variable in variables.items():
            variable.assign(self._read(archive, key, variable.shape))

    def _read(self, archive: np.lib.npyio.NpzFile, key: str, shape: tuple[int | None, ...]) -> Floats:
        """The array under `key`, which must have `shape`. `None` stands for any size."""
        array: Floats | None = archive.get(key)
        if (
            array is None
            or array.ndim != len(shape)
            or any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
        ):
            raise UserError(
                f"The weights in {self.path} do not fit the model, whose layers have changed since; train "
                "into a new folder with no warm start, or give 'run' the option --fresh."
            )
        return array


def _stored_path(path: str) -> str:
    """Format 1 stores the item tower's tables under the name of the encoder that holds the tower."""
    return path.replace("trained/item_tower/", "trained/network/").replace("item_tower/", "encoder/")


def _only(named: Named, variables: list[keras.Variable]) -> Named:
    wanted = {id(variable) for variable in variables}
    return {key: variable for key, variable in named.items() if id(variable) in wanted}


def _open(path: Path) -> np.lib.npyio.NpzFile:
    try:
        archive: np.lib.npyio.NpzFile = np.load(path)
    except OSError, EOFError, ValueError, BadZipFile:
        raise UserError(
            f"The checkpoint {path} is missing or damaged; train again into a new folder."
        ) from None
    return archive


def recent_weights(path: Path) -> Floats | None:
    """The latest examples' sample weights, or else their conformity weights, if the model has either."""
    with _open(path) as archive:
        weights = next((archive[key] for key in archive.files[::-1] if key.endswith(RECENT_WEIGHTS)), None)
    return None if weights is None else weights[~np.isnan(weights)]
