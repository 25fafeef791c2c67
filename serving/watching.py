"""Keeping the live release and the blocklist current, from threads beside the requests."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import Unavailable, UserError
from ..core.manifest import MANIFEST
from .answers import Request, answer, similar
from .blocklist import read_blocklist, unblocked
from .metrics import Metrics
from .release import Release, in_process, open_release
from .releases import numbers, verified
from .tf_serving import TfServing

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25

Stamp = list[tuple[int, int, int, int]]


def _stamp(*paths: Path) -> Stamp:
    """Changes whenever one of the files does."""
    stamp = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            stamp.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return stamp


def _warm(release: Release) -> None:
    """The first calls build tables, graphs and compiled loops, which no caller should wait for."""
    item_id = release.vocabulary.texts[0]
    similar(release, item_id)
    for request in (
        Request(history=[]),
        Request(history=[item_id]),
        Request(history=[item_id], allow=[item_id]),
    ):
        answer(release, request)


class Watcher:
    """`release` is replaced whole, so whoever reads it once sees one release and one blocklist."""

    def __init__(
        self, releases: Path, blocklist: Path | None, server: TfServing | None, metrics: Metrics
    ) -> None:
        self._releases, self._blocklist, self._server, self._metrics = releases, blocklist, server, metrics
        self.release: Release | None = None
        self.trouble: str | None = "No release has been loaded."
        """Why requests cannot be answered, if they cannot."""
        self._lock = threading.Lock()
        self._live: tuple[Path, Stamp] | None = None
        self._refused: dict[Path, Stamp] = {}
        self._waiting: tuple[Path, Stamp, Release] | None = None
        self._read = self._last_seen = _stamp(blocklist) if blocklist else []
        self._lines = read_blocklist(blocklist) if blocklist else []

    def poll_releases(self) -> None:
        """Swaps to the highest sound release whose encoder answers. With none, the old one stays."""
        trouble = "No sound release was found."
        for folder in (self._releases / str(number) for number in reversed(numbers(self._releases))):
            try:
                if self._live == (folder, _stamp(folder / MANIFEST)) or self._swap_to(folder):
                    break
            except Unavailable as error:
                trouble = str(error)
        if self.release:
            trouble = self._encoder_trouble(self.release) or ""
            self._metrics.watch(self.release)
        if trouble and trouble != self.trouble:
            logger.warning("Not ready: %s", trouble)
        self.trouble = trouble or None

    def _encoder_trouble(self, release: Release) -> str | None:
        try:
            if self._server and release.manifest.history:
                self._server.check(release.number)
        except Unavailable as error:
            return str(error)
        return None

    def _swap_to(self, folder: Path) -> bool:
        # A folder that is still being copied changes, and is then tried again.
        stamp = _stamp(*sorted(folder.rglob("*")))
        if self._refused.get(folder) == stamp:
            return False
        live = folder, _stamp(folder / MANIFEST)
        try:
            release = self._opened(folder, stamp)
            _warm(release)
        except Unavailable:
            raise
        except Exception as error:  # Whatever is wrong with it, the old release must go on answering.
            logger.warning("Refusing release %s: %s", folder.name, error)
            self._refused[folder] = stamp
            self._metrics.refusals.inc()
            return False
        with self._lock:
            self.release = release.allowing(unblocked(self._lines, release.vocabulary))
        self._live, self._waiting = live, None
        self._metrics.swapped(folder / MANIFEST)
        logger.info("Release %d is live", release.number)
        return True

    def _opened(self, folder: Path, stamp: Stamp) -> Release:
        """Raises `Unavailable` until TF Serving has the version, and reads the files only once meanwhile."""
        if self._waiting and self._waiting[:2] == (folder, stamp):
            release = self._waiting[2]
        elif self._server and self._waiting and int(folder.name) < self._waiting[2].number:
            self._server.check(int(folder.name))
            release = open_release(folder, verified(folder), self._server.open_encoder)
        else:
            open_encoder = self._server.open_encoder if self._server else in_process
            release = open_release(folder, verified(folder), open_encoder)
        if trouble := self._encoder_trouble(release):
            self._waiting = folder, stamp, release
            raise Unavailable(trouble)
        return release

    def poll_blocklist(self) -> None:
        """Reads the file once it has stood still between two polls, so never in the middle of a save."""
        if not self._blocklist:
            return
        before, self._last_seen = self._last_seen, _stamp(self._blocklist)
        if self._last_seen != before or self._last_seen == self._read:
            return
        self._read = self._last_seen
        try:
            lines = read_blocklist(self._blocklist)
        except UserError as error:
            logger.warning("Keeping the last blocklist. %s", error)
            return
        if _stamp(self._blocklist) == self._read:
            with self._lock:
                self._lines = lines
                self.release = self.release and self.release.allowing(
                    unblocked(lines, self.release.vocabulary)
                )
            logger.info("The blocklist now has %d lines", len(lines))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Each poll has its own thread, so that a slow load never delays a blocklist."""
        stop = threading.Event()

        def repeat(poll: Callable[[], None]) -> None:
            while not stop.wait(POLL_SECONDS):
                try:
                    poll()
                except OSError as error:
                    logger.warning("A poll failed, and will be repeated: %s", error)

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
