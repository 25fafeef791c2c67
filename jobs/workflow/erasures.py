"""The users whom a job folder has been told to erase, and must go on leaving out."""

import logging
import secrets
from typing import TYPE_CHECKING

from pydantic import Field, ValidationError

from shortlist.core.dataset import DatasetManifest
from shortlist.core.errors import UserError
from shortlist.core.manifest import Record
from shortlist.core.publishing import write_whole

from .job_folder import JobFolder

if TYPE_CHECKING:
    from shortlist.pipelines.drop_lists import Keys

logger = logging.getLogger(__name__)

ERASED = "erased.json"


class _Stored(Record):
    salt: str = Field(pattern="^[0-9a-f]{32}$")
    users: list[list[str]]
    """For each user, salted hashes of the forms that their id may take."""


class ErasedUsers:
    """The erased users of a job folder, kept in `erased.json` as salted hashes of their ids.

    Every later run drops them from its log, with or without `--drop-users`. This class implements the
    `Erasures` protocol of `pipelines.drop_lists`, and `pipelines.stages.dropping` does the dropping.

    Args:
        folder: The job folder, which this job has locked.
        has_list: Whether the job was given `--drop-users`.
    """

    def __init__(self, folder: JobFolder, has_list: bool) -> None:
        self._folder, self._path = folder, folder.path / ERASED
        stored = self._read(has_list) or _Stored(salt=secrets.token_hex(16), users=[])
        self.salt, self.users = stored.salt, stored.users

    def _read(self, has_list: bool) -> _Stored | None:
        remedy = "give --drop-users once more, with every user to erase (an empty file, if there is none)"
        if not self._path.exists():
            if not has_list and self._has_dropped_users():
                raise UserError(
                    f"Users were dropped from {self._folder.path}, but no {ERASED} says who; {remedy}."
                )
            return None
        try:
            return _Stored.model_validate_json(self._path.read_bytes())
        except ValidationError:
            raise UserError(f"{self._path} is damaged; restore it, or delete it and {remedy}.") from None

    def _has_dropped_users(self) -> bool:
        datasets = filter(DatasetManifest.marks, self._folder.datasets)
        return any("listed_user" in DatasetManifest.load(dataset).dropped for dataset in datasets)

    def add(self, users: list[Keys]) -> None:
        """Records users as erased.

        If any is new, the folder's datasets and report are deleted at once, even if the gate later refuses
        this night's release.
        """
        merged = list({keys[0]: keys for keys in [*self.users, *users]}.values())
        if merged == self.users:
            return
        if len(merged) > len(self.users):
            self._folder.delete_histories()
            logger.info("The users to drop are noted in %s, and stay out of every later run", self._path)
        self._folder.mark()
        write_whole(self._path, _Stored(salt=self.salt, users=merged).model_dump_json().encode())
        self.users = merged
