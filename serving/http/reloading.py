"""Background threads that load new releases and changes to the blocklist."""

import gc
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from shortlist.core.errors import Unavailable, UserError
from shortlist.core.manifest import MANIFEST
from shortlist.serving.answers import Request, answer, bought_together, similar
from shortlist.serving.blocklist import WatchedBlocklist, unblocked
from shortlist.serving.encoders.tf_serving import TfServing
from shortlist.serving.release import Release, in_process, live_release, open_release
from shortlist.serving.release_store import ReleaseManifest, newest_first, verified
from shortlist.serving.stamps import Stamp, stamp_of

from .metrics import Metrics

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
_DRAIN_SECONDS = 1
"""After a swap, requests get this long to finish before the old release's memory is collected."""
_RETRY_SECONDS = 30
"""A refused release is tried again after this long, since the cause may be temporary, like low memory."""


@dataclass(frozen=True)
class VerifiedRelease:
    """A release whose checksums have been verified. They hold as long as its files' `stamp` is unchanged."""

    folder: Path
    manifest: ReleaseManifest
    stamp: Stamp


def _folder_stamp(folder: Path) -> Stamp:
    return stamp_of(*sorted(folder.rglob("*")))


def verify_live_release(releases: Path) -> VerifiedRelease:
    """Finds and verifies the live release once, so that the workers need not hash its files again."""
    # The stamps are taken first, so that a file which changes during the hashing is noticed later.
    stamps = {folder.name: _folder_stamp(folder) for folder in newest_first(releases)}
    folder, manifest = live_release(releases)
    return VerifiedRelease(folder, manifest, stamps.get(folder.name, []))


def _warm_up(release: Release) -> None:
    """Makes the first calls, which are slow as they build tables and compile code, and checks the scores."""
    item_id = release.vocabulary.texts[0]
    release.attributes.prepare()
    similar(release, item_id)
    bought_together(release, item_id, max_per={"category": 1} if release.categories.names else None)
    for history, allow in (([], None), ([item_id], None), ([item_id], [item_id])):
        items = answer(release, Request(history=history, allow=allow, keep_seen=True)).items
        if not items or not all(math.isfinite(item.score) for item in items):
            raise UserError("It gives no list, or scores that are NaN or infinite; train again.")


@dataclass
class _FolderState:
    """What is known of a release's folder. It is discarded when the folder's files change."""

    stamp: Stamp
    manifest: ReleaseManifest | None = None
    """Set once the checksums have been verified."""
    retry_at: float = 0.0
    problem: str = ""


class Watcher:
    """Holds the live `release`, with the blocklist applied.

    It is replaced as a whole, so a request that reads it once sees one release and one blocklist.
    """

    def __init__(
        self,
        releases: Path,
        blocklist: Path | None,
        server: TfServing | None,
        metrics: Metrics,
        verified: VerifiedRelease | None = None,
    ) -> None:
        self._releases, self._server, self._metrics = releases, server, metrics
        self._blocklist = WatchedBlocklist(blocklist) if blocklist else None
        self.release: Release | None = None
        self.not_ready: str | None = "No release has been loaded."
        """Why requests cannot be answered, if they cannot."""
        self._lock = threading.Lock()
        self._live: tuple[Path, Stamp] | None = None
        self._folders: dict[Path, _FolderState] = {}
        if verified:
            self._folders[verified.folder] = _FolderState(verified.stamp, verified.manifest)
        self._collect_at = math.inf

    def poll_releases(self) -> None:
        """Swaps to the newest undamaged release whose encoder answers. If none does, the old one stays."""
        if self._collect_at < time.monotonic():
            # A loaded SavedModel has reference cycles, so only a full collection frees an old release.
            self._collect_at = math.inf
            gc.collect()
        folders = newest_first(self._releases)
        for folder in folders:
            if self._live == (folder, stamp_of(folder / MANIFEST)) or self._try_release(folder):
                break
        if not self.release:
            self.not_ready = self._folders[folders[0]].problem if folders else "There is no release."
            return
        self._metrics.update_gauges(self.release)
        try:
            self._check_encoder(self.release.number, self.release.manifest)
        except Unavailable as error:
            if str(error) != self.not_ready:
                logger.warning("Not ready: %s", error)
            self.not_ready = str(error)
        else:
            self.not_ready = None

    def _check_encoder(self, number: int, manifest: ReleaseManifest) -> None:
        if self._server and manifest.history:
            self._server.check(number)

    def _try_release(self, folder: Path) -> bool:
        """Makes this release live if it can be, and otherwise logs why not."""
        # A folder that is still being copied gets a new stamp, and so is tried again without delay.
        stamp, live = _folder_stamp(folder), (folder, stamp_of(folder / MANIFEST))
        if folder not in self._folders or self._folders[folder].stamp != stamp:
            self._folders[folder] = _FolderState(stamp)
        state, waiting = self._folders[folder], False
        if time.monotonic() < state.retry_at:
            return False
        try:
            state.manifest = state.manifest or verified(folder)
            waiting = True  # A failure of the next line only means that TF Serving is not ready yet.
            self._check_encoder(int(folder.name), state.manifest)
            waiting = False
            release = open_release(
                folder, state.manifest, self._server.open_encoder if self._server else in_process
            )
            _warm_up(release)
            self._metrics.swapped(release, folder / MANIFEST)
        except Exception as error:  # Whatever is wrong with it, the old release must go on answering.
            problem = f"{'Waiting for' if waiting else 'Refusing'} release {folder.name}: {error}"
            if problem != state.problem:
                logger.warning("%s", problem)
                self._metrics.refusals.inc(not waiting)
            state.problem, state.retry_at = problem, time.monotonic() + (0 if waiting else _RETRY_SECONDS)
            return False
        self._apply_blocklist(release)
        self._live, self._collect_at = live, time.monotonic() + _DRAIN_SECONDS
        logger.info("Release %d is live", release.number)
        return True

    def _apply_blocklist(self, new: Release | None = None) -> None:
        """Applies the current blocklist to `new` and makes that live; without `new`, to the live release."""
        with self._lock:
            if release := new or self.release:
                lines = self._blocklist.lines if self._blocklist else []
                self.release = release.allowing(unblocked(lines, release.vocabulary))

    def poll_blocklist(self) -> None:
        if self._blocklist and self._blocklist.poll():
            self._apply_blocklist()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Each poll has its own thread, so that a slow load never delays a blocklist."""
        stop = threading.Event()

        def repeat(poll: Callable[[], None]) -> None:
            while not stop.wait(POLL_SECONDS):
                try:
                    poll()
                except Exception as error:  # If the thread died, the service would silently stop updating.
                    logger.warning("A poll failed, and will be repeated: %r", error)

        threads = [
            threading.Thread(target=repeat, args=[poll]) for poll in (self.poll_releases, self.poll_blocklist)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
