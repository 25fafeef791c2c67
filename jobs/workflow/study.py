"""The folder of `shortlist tune`: a manifest, and Optuna's journal of the trials."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.core.errors import UserError
from shortlist.core.locking import locked
from shortlist.core.manifest import MANIFEST, Manifest
from shortlist.core.publishing import entries, occupied, write_whole
from shortlist.models.config import TrainConfig

if TYPE_CHECKING:
    import optuna

JOURNAL = "trials.log"


class StudyManifest(Manifest):
    kind: str = "study"
    dataset_fingerprint: str
    config: TrainConfig
    """The settings that the search starts from."""
    space: dict[str, list[Any]]


@contextmanager
def open_study(folder: Path, manifest: StudyManifest) -> Iterator[optuna.Study]:
    """Starts or resumes the study in `folder`, which no other job may use until the block ends."""
    if not StudyManifest.marks(folder) and entries(folder, "a study"):
        raise occupied(folder, "a study")
    with locked(folder):
        if StudyManifest.marks(folder) and StudyManifest.load(folder) != manifest:
            raise UserError(
                f"{folder} holds a study of other data or settings; choose another --out, or delete it."
            )
        write_whole(folder / MANIFEST, manifest.to_bytes())
        _repair(folder / JOURNAL)
        yield _load_or_create(folder / JOURNAL)


def _repair(journal: Path) -> None:
    """Removes what a kill or a full disk leaves behind: Optuna's own lock, and a half-written record.

    Each record builds on those before it, so the journal is cut at the first one that is damaged.
    """
    Path(f"{journal}.lock").unlink(missing_ok=True)
    if not journal.exists():
        return
    with journal.open("r+b") as file:
        sound_bytes = 0
        for line in file:
            if not _is_whole_record(line):
                break
            sound_bytes += len(line)
        file.truncate(sound_bytes)


def _is_whole_record(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _load_or_create(journal: Path) -> optuna.Study:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    # Optuna announces every study on stderr. The caller's own verbosity is put back at once.
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(journal))),
            pruner=optuna.pruners.PercentilePruner(75, n_startup_trials=4, n_warmup_steps=2),
            study_name="shortlist",
            direction="maximize",
            load_if_exists=True,
        )
    finally:
        optuna.logging.set_verbosity(verbosity)
