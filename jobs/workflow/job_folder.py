"""The folder of `shortlist run`: what it may replace, what it continues from, and what it prunes."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shortlist.core.dataset import DatasetManifest
from shortlist.core.errors import UserError
from shortlist.core.locking import locked, sweep
from shortlist.core.manifest import MANIFEST, Manifest
from shortlist.core.publishing import STAGING, discard, entries, occupied, staging_name, write_whole
from shortlist.jobs.commands.report import REPORT
from shortlist.pipelines.simulated import Shop
from shortlist.serving import release_store
from shortlist.serving.release import live_release
from shortlist.serving.release_store import Origin, ReleaseManifest

from .nightly_gate import Published
from .run_artefact import Plan, Run, stored_plan

logger = logging.getLogger(__name__)

KEEP_RELEASES = 5
OWN_STAGING = f"{STAGING}run"
"""The staging name of `run`'s release. Other staging folders may belong to a running `export`."""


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
    def datasets(self) -> tuple[Path, Path]:
        """The held-out fit's and the refit's."""
        return self.path / "dataset", self.final / "dataset"

    @property
    def releases(self) -> Path:
        return self.path / "releases"

    @property
    def previous(self) -> Path:
        """Where the live release's run is kept while tonight's run is trained in its old folder."""
        return self.path / "previous"

    @property
    def scratch(self) -> Path:
        """Holds users' histories while a job runs. The next job sweeps what a killed one left."""
        return self.path / f"{STAGING}log"

    @property
    def _reference(self) -> Path:
        return self.path / "reference"

    @contextmanager
    def held(self, simulated: bool) -> Iterator[None]:
        """Locks the folder. Refuses it if `run` would overwrite files that no earlier `run` wrote."""
        kind, dataset = "the output of 'shortlist run'", self.path / "dataset"
        if not JobManifest.marks(self.path) and entries(self.path, kind) - {"simulated", "dataset"}:
            raise occupied(self.path, kind)
        if simulated and DatasetManifest.marks(dataset) and not DatasetManifest.load(dataset).simulated:
            raise UserError(
                f"No log was given, and {self.path} holds the results of a real one; name the log's files."
            )
        with locked(self.path):
            from shortlist.pipelines import dataset_folder

            stages = [stage / name for stage in (self.path, self.final) for name in ("dataset", "run")]
            for place in (*stages, self.previous):
                if place.is_symlink() and not place.exists():
                    place.unlink()
            for stage in (self.path, self.final):
                dataset_folder.check_output(str(stage / "dataset"))
                stored_plan(stage / "run")
            stored_plan(self.previous)
            if entries(self._reference, kind) and not JobManifest.marks(self._reference):
                raise occupied(self._reference, kind)
            release_store.check_output(self.releases)
            for folder in (self.path, self.final, self.path / "simulated"):
                sweep(folder)
            discard(self.releases / OWN_STAGING, via=OWN_STAGING)
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def mark(self) -> None:
        write_whole(self.path / MANIFEST, JobManifest().to_bytes())

    def delete_histories(self) -> None:
        """Deletes all that shows a user's events: the datasets, even where they are links, and the report."""
        from shortlist.pipelines import dataset_folder

        for dataset in self.datasets:
            dataset_folder.clear(str(dataset))
        # `shortlist report` writes its page into a run's folder.
        for folder in (self.path, self.path / "run", self.previous, self._reference / "run"):
            (folder / REPORT).unlink(missing_ok=True)

    def simulate(self) -> tuple[Path, Path]:
        """Puts the simulated shop's events and item file in `simulated`. Overwrites nothing."""
        folder, written = self.path / "simulated", Shop().write(self.scratch)
        for path in written:
            if (folder / path.name).exists() and not _same_table(path, folder / path.name):
                raise UserError(
                    f"{folder / path.name} is not the simulated shop's, which would replace it; "
                    "name it as the log, or choose another --out."
                )
        events, items = (folder / path.name for path in written)
        for source, destination in zip(written, (events, items), strict=True):
            if not destination.exists() or pq.read_schema(destination) != pq.read_schema(source):
                write_whole(destination, source.read_bytes())
        return events, items

    def live(self) -> Published | None:
        try:
            return Published(*live_release(self.releases))
        except UserError as error:
            if release_store.numbers(self.releases):
                logger.warning("Every release is damaged, so there is none to compare with: %s", error)
            return None

    def reference(self) -> tuple[Published, Run] | None:
        """The reference release and its run, if one is kept.

        A night with too few test users publishes without a comparison of recall. The release from before the
        first such night is kept, so that the events of all nights since can be pooled into one test set.
        """
        with suppress(UserError):
            if (run := Run.open(self._reference / "run")).has_weights:
                return Published(*live_release(self._reference)), run
        return None

    def keep_reference(self, release: Published, run: Run) -> None:
        """Copies a release and its run, unless earlier ones are kept. Pruning leaves the copies alone."""
        if self.reference():
            return
        copy = self.scratch / "reference"
        shutil.copytree(release.folder, copy / release.folder.name)
        shutil.copytree(run.folder, copy / "run")
        write_whole(copy / MANIFEST, JobManifest().to_bytes())
        discard(self._reference)
        copy.rename(self._reference)

    def published(self, job: str, live: ReleaseManifest) -> Origin | None:
        """The `Origin` of a release with the digest `job`, if that release is live or was rolled back.

        The caller then publishes nothing, so that repeating a job does not undo a rollback.
        """
        manifests = [live]
        for folder in release_store.newest_first(self.releases):
            if (manifests[-1].copy_of or manifests[-1].update_of) and ReleaseManifest.marks(folder):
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
        """Moves a run to `previous`. Of a linked run, only the link moves."""
        if run.folder != self.previous:
            discard(self.previous)
            if run.folder.is_symlink():
                self.previous.symlink_to(run.folder.resolve())
                run.folder.unlink()
            else:
                # `final` may be a link to another disk, from which the move is a copy.
                Path(shutil.move(run.folder, self.path / staging_name())).rename(self.previous)
        return Run.open(self.previous)

    def make_way(self, folder: Path, plan: Plan, live: ReleaseManifest | None) -> None:
        """Clears `folder` if it holds a run with another plan.

        The live release's run is moved to `previous` instead of deleted, since the gate may still refuse.
        """
        if stored_plan(folder) in (None, plan):
            return
        with nullcontext() if folder.is_symlink() else locked(folder):
            if live and (run := self.run_of(live)) and run.folder == folder:
                self.set_aside(run)
            else:
                logger.info("Discarding %s, which is of other data or settings", folder)
                discard(folder)

    def prune(self, live: Path, keep: int) -> None:
        """Deletes the runs and releases that the release `live` has made needless."""
        manifest = ReleaseManifest.load(live)
        if manifest.measured or not (manifest.origin and manifest.origin.warm_starts):
            discard(self._reference)
        run = self.run_of(manifest)
        if not run or run.folder != self.previous:
            discard(self.previous)
        for folder in release_store.older_than_newest(self.releases, keep):
            logger.info("Pruning %s", folder)
            discard(folder, OWN_STAGING)


def _same_table(ours: Path, other: Path) -> bool:
    """By content, since a Parquet file's bytes depend on the library that wrote it.

    The item file in a folder of format 1 has only the labels, and no new item.
    """
    try:
        table, found = pq.read_table(ours), pq.read_table(other)
        labels = (
            table.select(["item_id", "title", "category"])[: Shop().items]
            if "title" in table.column_names
            else table
        )
        return bool(found.equals(table) or found.equals(labels))
    except pa.ArrowException, OSError:
        return False
