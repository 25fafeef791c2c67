"""The folder of releases: numbers, checksums and publishing."""

import hashlib
import itertools
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from shortlist.core.drafts import new_draft
from shortlist.core.errors import UserError
from shortlist.core.manifest import MANIFEST, Manifest, Record
from shortlist.core.publishing import entries, occupied

from .index.choice import IndexReport
from .retrieval.blend import Blend


class Measured(Record):
    """Test metrics, and which fit they are of."""

    of: str
    split: str
    users: int
    metrics: dict[str, float]


class Origin(Record):
    """What `run` made a release from, as digests."""

    job: str
    """A digest of the log's content and every option."""
    settings: str
    """A digest of what must stay the same for a later job to continue from this one."""
    warm_starts: int
    """How many releases in a row, up to this one, continued from the one before."""


class ReleaseManifest(Manifest):
    """Format 2 adds an item file's new items and attributes. A release without one is written as format 1."""

    newest_format = 2

    kind: str = "release"
    model: str
    blend: Blend
    items: int
    history: int | None
    """How many ids the encoder takes; `None` for a counting baseline."""
    fingerprint: int
    """The run's fingerprint. The encoder returns it with every vector, so a wrong encoder is noticed."""
    index: IndexReport | None = None
    simulated: bool
    trained_through: str | None
    """ISO 8601; `None` for a log with no times."""
    held_out: bool
    """Whether some of the log's events were kept from this release."""
    steps: int
    measured: Measured | None
    origin: Origin | None = None
    copy_of: int | None = None
    """The release that a rollback published again as this one."""
    update_of: int | None = Field(None, exclude_if=lambda number: number is None)
    """The release that `shortlist update` gave another item file, to make this one."""
    checksums: dict[str, str] = {}  # noqa: RUF012  (Pydantic copies defaults)


def numbers(releases: Path) -> list[int]:
    names = entries(releases, "releases") if releases.is_dir() else set()
    return sorted(int(name) for name in names if name.isdecimal() and name == str(int(name)))


def newest_first(releases: Path) -> list[Path]:
    """The numbered folders, sound or not."""
    return [releases / str(number) for number in reversed(numbers(releases))]


def no_release(releases: Path) -> UserError:
    return UserError(
        f"{releases} holds no release; name the folder of numbered releases, such as DIR/releases."
    )


def check_output(releases: Path) -> None:
    """Refuses a folder that holds something, but no release."""
    if entries(releases, "releases") and not any(map(ReleaseManifest.marks, newest_first(releases))):
        raise occupied(releases, "releases")


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path != folder / MANIFEST:
            with path.open("rb") as file:
                checksums[path.relative_to(folder).as_posix()] = hashlib.file_digest(
                    file, "sha256"
                ).hexdigest()
    return checksums


def verified(folder: Path) -> ReleaseManifest:
    try:
        manifest, found = ReleaseManifest.load(folder), _checksums(folder)
    except OSError as error:
        raise UserError(
            f"{error.filename} cannot be read ({error.strerror}); check its permissions."
        ) from None
    for name, checksum in manifest.checksums.items():
        if found.get(name) != checksum:
            raise UserError(
                f"{folder / name} is missing, or is not the file that was exported; export again."
            )
    return manifest


def is_update(folder: Path) -> bool:
    """Whether `shortlist update` published this release."""
    try:
        manifest = ReleaseManifest.load(folder)
    except UserError:
        return False
    return bool(manifest.update_of and not manifest.copy_of)


def older_than_newest(releases: Path, keep: int) -> list[Path]:
    """The releases that come before the newest `keep` sound ones."""
    folders = newest_first(releases)[::-1]
    while len(folders) > keep > 0:
        with suppress(UserError):
            verified(folders.pop())
            keep -= 1
    return [] if keep else [folder for folder in folders if ReleaseManifest.marks(folder)]


def publish(
    releases: Path,
    write: Callable[[Path], ReleaseManifest],
    via: str | None = None,
    before_publishing: Callable[[], None] = lambda: None,
) -> Path:
    """Lets `write` fill a draft, which is named `via` if given, and publishes it under the next number.

    `before_publishing` is called at the last moment, and may raise to prevent it.
    """
    check_output(releases)
    with new_draft(str(releases), via) as draft:
        folder = Path(draft.folder)
        manifest = write(folder).model_copy(update={"checksums": _checksums(folder)})
        before_publishing()
        # Another export may take a number in the meantime.
        free_numbers = itertools.count(max(numbers(releases), default=0) + 1)
        return releases / draft.publish_new(manifest, map(str, free_numbers))


def republish(releases: Path, number: int) -> Path:
    """Publishes a copy of an earlier release under the next number."""
    source = releases / str(number)
    manifest = verified(source)

    def write(folder: Path) -> ReleaseManifest:
        shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        return manifest.model_copy(update={"copy_of": manifest.copy_of or number})

    return publish(releases, write)
