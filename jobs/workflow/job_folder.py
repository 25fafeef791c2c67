"""The folder of `shortlist run`: what it may replace, what it continues from, and what it prunes."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shortlist.core.dataset import DatasetManifest
from shortlist.core.errors import UserError
from shortlist.core.locking import locked, sweep
from shortlist.core.manifest import MANIFEST, Manifest
from shortlist.core.publishing import STAGING, discard, entries, occupied, write_whole
from shortlist.jobs.commands.train import stored_plan
from shortlist.serving import release_store
from shortlist.serving.release import live_release
from shortlist.serving.release_store import Origin, ReleaseManifest

from .run_artefact import Plan, Run

logger = logging.getLogger(__name__)

KEEP_RELEASES = 5
OWN_STAGING = f"{STAGING}run"
"""Among the releases, other unfinished folders may be those of an `export` that is still at work."""


class JobManifest(Manifest):
    """Marks a folder whose runs `run` made, and so may replace."""

    kind: str = "job"


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @property
    def final(self) -> Path:
        return self.path / "final"

    @property
    def releases(self) -> Path:
        return self.path / "releases"

    @property
    def previous(self) -> Path:
        """The live release's run, from when its place is needed until the next release is published."""
        return self.path / "previous"

    @contextmanager
    def held(self, simulated: bool) -> Iterator[None]:
        """Refuses, before any work, a folder in which `run` would replace what no earlier `run` made."""
        kind, dataset = "the output of 'shortlist run'", self.path / "dataset"
        if not JobManifest.marks(self.path) and entries(self.path, kind) - {"simulated", "dataset"}:
            raise occupied(self.path, kind)
        if simulated and DatasetManifest.marks(dataset) and not DatasetManifest.load(dataset).simulated:
            raise UserError(
                f"No log was given, and {self.path} holds the results of a real one; name the log's files."
            )
        with locked(self.path):
            from shortlist.pipelines import staging

            for stage in (self.path, self.final):
                staging.check_output(str(stage / "dataset"))
                stored_plan(stage / "run")
            stored_plan(self.previous)
            release_store.check_output(self.releases)
            for folder in (self.path, self.final, self.path / "simulated"):
                sweep(folder)
            shutil.rmtree(self.releases / OWN_STAGING, ignore_errors=True)
            yield

    def mark(self) -> None:
        write_whole(self.path / MANIFEST, JobManifest().to_bytes())

    def live(self) -> tuple[Path, ReleaseManifest] | None:
        try:
            return live_release(self.releases)
        except UserError as error:
            if release_store.numbers(self.releases):
                logger.warning("No release is sound, so there is none to compare with: %s", error)
            return None

    def published(self, job: str, live: ReleaseManifest) -> Origin | None:
        """The job's release, if it is live or a rollback withdrew it: that must not come back by itself."""
        manifests = [live]
        for number in reversed(release_store.numbers(self.releases)):
            if manifests[-1].copy_of and ReleaseManifest.marks(folder := self.releases / str(number)):
                manifests.append(ReleaseManifest.load(folder))
        origins = (manifest.origin for manifest in reversed(manifests) if manifest.origin)
        return next((origin for origin in origins if origin.job == job), None)

    def run_of(self, release: ReleaseManifest) -> Run | None:
        for folder in (self.previous, self.final / "run", self.path / "run"):
            with suppress(UserError):
                if (run := Run.open(folder)).short_fingerprint == release.fingerprint:
                    return run
        return None

    def set_aside(self, run: Run) -> Run:
        if run.folder != self.previous:
            discard(self.previous)
            run.folder.rename(self.previous)
        return Run.open(self.previous)

    def make_way(self, folder: Path, plan: Plan, live: ReleaseManifest | None) -> None:
        """Clears a run of another plan away. The live release's is kept, for the job may yet be refused."""
        if stored_plan(folder) in (None, plan):
            return
        with locked(folder):
            if live and (run := self.run_of(live)) and run.folder == folder:
                self.set_aside(run)
            else:
                logger.info("Discarding %s, which is of other data or settings", folder)
                discard(folder)

    def prune(self, live: Path, keep: int) -> None:
        run = self.run_of(ReleaseManifest.load(live))
        if not run or run.folder != self.previous:
            discard(self.previous)
        for folder in release_store.older_than_newest(self.releases, keep):
            logger.info("Pruning %s", folder)
            discard(folder, OWN_STAGING)
