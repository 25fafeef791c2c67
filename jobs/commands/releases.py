"""`shortlist releases`."""

import logging
from datetime import UTC, datetime
from pathlib import Path

from shortlist.core.errors import UserError
from shortlist.core.manifest import MANIFEST, Record
from shortlist.core.publishing import local_path
from shortlist.jobs.paths import PathLike
from shortlist.serving.release_store import ReleaseManifest, no_release, numbers, republish, verified

logger = logging.getLogger(__name__)


class Listed(Record):
    number: int
    live: bool = False
    published: datetime | None = None
    manifest: ReleaseManifest | None = None
    damage: str | None = None


def releases(releases: PathLike, *, rollback: bool = False, to: int | None = None) -> list[Listed]:
    """Verify and list the releases, oldest first.

    Args:
        releases: The folder of numbered releases.
        rollback: First publish a copy of the undamaged release before the live one, which makes it live.
        to: Roll back to the release of this number instead.

    Returns:
        For each release, its number, whether it is live, and its manifest or else what is damaged.

    Example:
        [live] = [listed for listed in releases("job/releases") if listed.live]
    """
    folder = local_path(releases)
    listed = [_listed(folder / str(number)) for number in numbers(folder)]
    if not listed:
        raise no_release(folder)
    if rollback or to is not None:
        number = _previous(listed) if to is None else to
        if number not in numbers(folder):
            raise UserError(f"{folder} has no release {number}; choose one that 'shortlist releases' lists.")
        listed.append(_listed(republish(folder, number)))
        logger.info("Published release %d again as %d", number, listed[-1].number)
    live = max((release.number for release in listed if release.manifest), default=None)
    return [release.model_copy(update={"live": release.number == live}) for release in listed]


def _listed(folder: Path) -> Listed:
    try:
        manifest = verified(folder)
    except UserError as error:
        return Listed(number=int(folder.name), damage=str(error))
    published = datetime.fromtimestamp(int((folder / MANIFEST).stat().st_mtime), UTC)
    return Listed(number=int(folder.name), published=published, manifest=manifest)


def _previous(listed: list[Listed]) -> int:
    """The release to roll back to. A copy counts as its original, so a second rollback goes further."""
    originals = {
        release.number: release.manifest.copy_of or release.number for release in listed if release.manifest
    }
    earlier = [number for number in originals if number < originals[max(originals)]]
    if not earlier:
        raise UserError("No undamaged release comes before the live one; export one, or name one with --to.")
    return max(earlier)
