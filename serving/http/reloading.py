"""Keeping the live release and the blocklist current, from threads beside the requests."""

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
from shortlist.serving.answers import Request, answer, similar
from shortlist.serving.blocklist import WatchedBlocklist, unblocked
from shortlist.serving.encoders.tf_serving import TfServing
from shortlist.serving.release import Release, in_process, open_release
from shortlist.serving.release_store import ReleaseManifest, numbers, verified
from shortlist.serving.stamps import Stamp, stamp_of

from .metrics import Metrics

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
_DRAIN_SECONDS = 1
_RETRY_SECONDS = 30
"""A refusal may have had a passing cause, such as a lack of memory."""


def _warm(release: Release) -> None:
    """The first calls build tables, graphs and compiled loops, which no caller should wait for."""
    item_id = release.vocabulary.texts[0]
    similar(release, item_id)
    for history, allow in (([], None), ([item_id], None), ([item_id], [item_id])):
        items = answer(release, Request(history=history, allow=allow, keep_seen=True)).items
        if not items or not all(math.isfinite(item.score) for item in items):
            raise UserError("Its scores are not numbers; train again.")


@dataclass
class _Seen:
    """What is known of a folder, for as long as its files stay as they are."""

    stamp: Stamp
    manifest: ReleaseManifest | None = None
    retry_at: float = 0.0
    complaint: str = ""


class Watcher:
    """`release` is replaced whole, so whoever reads it once sees one release and one blocklist."""

    def __init__(
        self, releases: Path, blocklist: Path | None, server: TfServing | None, metrics: Metrics
    ) -> None:
        self._releases, self._server, self._metrics = releases, server, metrics
        self._blocklist = WatchedBlocklist(blocklist) if blocklist else None
        self.release: Release | None = None
        self.trouble: str | None = "No release has been loaded."
        """Why requests cannot be answered, if they cannot."""
        self._lock = threading.Lock()
        self._live: tuple[Path, Stamp] | None = None
        self._seen: dict[Path, _Seen] = {}
        self._collect_at = math.inf

    def poll_releases(self) -> None:
        """Swaps to the highest sound release whose encoder answers. With none, the old one stays."""
        if self._collect_at < time.monotonic():
            # A SavedModel holds cycles, so an old release would stay until the next full collection.
            self._collect_at = math.inf
            gc.collect()
        folders = [self._releases / str(number) for number in reversed(numbers(self._releases))]
        for folder in folders:
            if self._live == (folder, stamp_of(folder / MANIFEST)) or self._try(folder):
                break
        if not self.release:
            self.trouble = self._seen[folders[0]].complaint if folders else "There is no release."
            return
        self._metrics.watch(self.release)
        try:
            self._check_encoder(self.release.number, self.release.manifest)
        except Unavailable as error:
            if str(error) != self.trouble:
                logger.warning("Not ready: %s", error)
            self.trouble = str(error)
        else:
            self.trouble = None

    def _check_encoder(self, number: int, manifest: ReleaseManifest) -> None:
        if self._server and manifest.history:
            self._server.check(number)

    def _try(self, folder: Path) -> bool:
        # A folder that is still being copied changes, and is then tried again at once.
        stamp, live = stamp_of(*sorted(folder.rglob("*"))), (folder, stamp_of(folder / MANIFEST))
        if folder not in self._seen or self._seen[folder].stamp != stamp:
            self._seen[folder] = _Seen(stamp)
        seen, waiting = self._seen[folder], False
        if time.monotonic() < seen.retry_at:
            return False
        try:
            seen.manifest, waiting = seen.manifest or verified(folder), True
            self._check_encoder(int(folder.name), seen.manifest)
            waiting = False
            release = open_release(
                folder, seen.manifest, self._server.open_encoder if self._server else in_process
            )
            _warm(release)
            self._metrics.swapped(release, folder / MANIFEST)
        except Exception as error:  # Whatever is wrong with it, the old release must go on answering.
            complaint = f"{'Waiting for' if waiting else 'Refusing'} release {folder.name}: {error}"
            if complaint != seen.complaint:
                logger.warning("%s", complaint)
                self._metrics.refusals.inc(not waiting)
            seen.complaint, seen.retry_at = complaint, time.monotonic() + (0 if waiting else _RETRY_SECONDS)
            return False
        self._block(release)
        self._live, self._collect_at = live, time.monotonic() + _DRAIN_SECONDS
        logger.info("Release %d is live", release.number)
        return True

    def _block(self, new: Release | None = None) -> None:
        """Makes `new` live, or keeps the live one, under the blocklist as it is now."""
        with self._lock:
            if release := new or self.release:
                lines = self._blocklist.lines if self._blocklist else []
                self.release = release.allowing(unblocked(lines, release.vocabulary))

    def poll_blocklist(self) -> None:
        if self._blocklist and self._blocklist.poll():
            self._block()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Each poll has its own thread, so that a slow load never delays a blocklist."""
        stop = threading.Event()

        def repeat(poll: Callable[[], None]) -> None:
            while not stop.wait(POLL_SECONDS):
                try:
                    poll()
                except Exception as error:  # A thread that ended would leave the service stale, yet ready.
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
