"""One job of `shortlist run`: which stages it needs, in order, and whether it may publish."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from shortlist.core.dataset import MIN_TARGETS, Dataset
from shortlist.core.errors import TooFewEvents, UserError
from shortlist.core.log_summary import LogProfile
from shortlist.core.manifest import Record, digest
from shortlist.core.publishing import discard
from shortlist.evaluation.bootstrap import FEWEST_USERS
from shortlist.evaluation.gate import FEWEST_TEST_USERS, Gate
from shortlist.evaluation.results import Evaluation
from shortlist.jobs.commands.evaluate import evaluate_run
from shortlist.jobs.commands.export import export_run
from shortlist.jobs.commands.report import REPORT, write_report
from shortlist.models.config import TrainConfig
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.readers.times import parse_time
from shortlist.serving.release_store import Origin, is_update, numbers

from .erasures import ErasedUsers
from .job_folder import OWN_STAGING, JobFolder
from .nightly_gate import NightlyGate, Published
from .run_artefact import Run, plan_of
from .training import steps_without_validation, train_run

logger = logging.getLogger(__name__)

MOST_WARM_STARTS = 30
"""The most warm starts in a row. Each trains on the old events again, which would end in overfitting."""
MOST_GATHERED_NIGHTS = 7
"""After this many nights with no comparison of recall, one is made with as few as `FEWEST_USERS` users."""


class Outcome(Record):
    status: Literal["published", "refused", "unchanged"]
    release: Path
    """The one that is live now."""
    warm_start: bool = False
    """Whether training continued from the live release."""
    gate: Gate | None = None
    """`None` for a folder's first release."""
    evaluation: Evaluation | None = None
    """The evaluation of this job's held-out fit, if it made one."""
    seconds: dict[str, float] = {}  # noqa: RUF012  (Pydantic copies defaults)
    """By stage."""


class Job:
    """One night: check the log, fit on held-out data, compare, refit on every event, and export."""

    def __init__(
        self,
        folder: JobFolder,
        patterns: list[str],
        options: PrepareOptions,
        beam_options: Sequence[str],
        config: TrainConfig,
        parent: Run | None,
        refit: bool,
        recall_target: float,
    ) -> None:
        from shortlist.pipelines.inputs import Inputs

        from .nightly_log import NightlyLog

        if simulated := not patterns:
            logger.info(
                "No log was given, so this is a simulated shop: its shoppers and results are not real"
            )
            log, items = folder.simulate()
            patterns, options = [str(log)], options.model_copy(update={"items": str(items)})
        self.folder, self.options = folder, options
        self.config, self.parent, self.recall_target = config, parent, recall_target
        self.refit = refit and options.split != "none"
        self.splits_by_time = options.split in ("auto", "temporal")
        erased = ErasedUsers(folder, has_list=options.drop_users is not None)
        self.inputs = Inputs.find(patterns, options, simulated, str(folder.path), erased)
        min_targets = MIN_TARGETS if config.learns else 0
        self.numbers, self.live = numbers(folder.releases), folder.live()
        earlier = [*folder.datasets, *([self.live.folder] if self.live else [])]
        self.log = NightlyLog(self.inputs, options, beam_options, folder.scratch, min_targets, earlier)
        self.seconds = defaultdict[str, float](float)

    def run(self, fresh: bool, force: bool) -> Outcome:
        origin, live = self._origin(), self.live
        earlier = self.folder.published(origin.job, live.manifest) if live else None
        if live and earlier and not (fresh and earlier.warm_starts):
            logger.info("The log and the options are those of a release that was already published")
            return Outcome(status="unchanged", release=live.folder)

        with self._timed("prepare"):
            profile = self.log.profile()
        if live:
            return self._next_night(live, origin, profile, fresh, force)
        fitted, evaluation = self._held_out_fit(None, None)
        release = self._export(self._refit(fitted), evaluation, origin, profile)
        return Outcome(status="published", release=release, evaluation=evaluation, seconds=self._seconds())

    def _next_night(
        self, live: Published, origin: Origin, profile: LogProfile | None, fresh: bool, force: bool
    ) -> Outcome:
        with self._timed("gate"):
            gate = NightlyGate(live, self.log)
        if not (force or gate.verdict.passed):
            return Outcome(status="refused", release=live.folder, gate=gate.verdict, seconds=self._seconds())

        rival, unseen = live, self._unseen_events(gate.new_after)
        base = None if fresh else self._base(gate, origin, unseen)
        if base and not unseen and (gathered := self._pooled_nights(live)):
            rival, base, unseen = gathered
        if not unseen:
            logger.info("Too few events are new to the live release to compare recall with it tonight")

        fitted, evaluation = self._held_out_fit(base, unseen)
        if evaluation:
            with self._timed("gate"):
                gate.check_recall(fitted, evaluation, rival if unseen else None)
        if force or gate.verdict.passed:
            fitted = self._refit(fitted)
        if gate.verdict.passed:
            with self._timed("gate"):
                gate.check_final_fit(fitted, evaluation, warm_start=base is not None)

        release = live.folder
        if publishes := force or gate.verdict.passed:
            if base and live.manifest.origin:
                origin = origin.model_copy(update={"warm_starts": live.manifest.origin.warm_starts + 1})
            if base and not evaluation and profile and self.refit:
                self.folder.keep_reference(live, base)
            release = self._export(fitted, evaluation, origin, profile)
        return Outcome(
            status="published" if publishes else "refused",
            release=release,
            warm_start=base is not None,
            gate=gate.verdict,
            evaluation=evaluation,
            seconds=self._seconds(),
        )

    def _origin(self) -> Origin:
        settings = self._settings_digest(self.config)
        job = digest(settings, self.inputs.recipe(self.options), self.recall_target)
        return Origin(job=job, settings=settings, warm_starts=0)

    def _settings_digest(self, config: TrainConfig) -> str:
        reading = self.options.without_paths() | {"cutoff": None, "shards": None}
        start, inputs = self.parent.manifest.fingerprint if self.parent else None, self.inputs
        return digest(config.as_stored(), reading, self.refit, start, inputs.dropped_users, inputs.simulated)

    def _unseen_events(
        self, after: int | None, test_users: int = FEWEST_TEST_USERS, all_held_out: bool = False
    ) -> Dataset | None:
        """A dataset that holds out only events later than `after`, if they have enough test users."""
        from shortlist.pipelines.prepare import NewEvents

        if after is not None and self.parent:
            known = self.parent.manifest.trained_through
            after = None if known is None else max(after, known)
        if after is None or not self.splits_by_time:
            return None
        if self.options.cutoff and parse_time(self.options.cutoff, self.options.time_unit) < after:
            return None
        with suppress(TooFewEvents), self._timed("prepare"):
            return self.log.held_out_dataset(
                self.folder.path / "dataset", NewEvents(after, test_users, all_held_out)
            )
        return None

    def _pooled_nights(self, live: Published) -> tuple[Published, Run, Dataset] | None:
        """Pools the events of several small nights into one test set. See `JobFolder.reference`.

        Returns the reference release, its run, and a dataset that holds out all later events. Returns `None`
        if there is no reference, or there are still too few test users.
        """
        if not (reference := self.folder.reference()):
            return None
        release, run = reference
        nights = int(live.folder.name) - int(release.folder.name) + 1
        test_users = FEWEST_USERS if nights >= MOST_GATHERED_NIGHTS else FEWEST_TEST_USERS
        if not (unseen := self._unseen_events(release.trained_through, test_users, all_held_out=True)):
            return None
        logger.info(
            "Testing on the events of %d nights, which release %s never saw", nights, release.folder.name
        )
        return release, run, unseen

    def _base(self, gate: NightlyGate, origin: Origin, unseen: Dataset | None) -> Run | None:
        """The live release's run, if training may continue from it."""
        live = gate.live.manifest
        needs_no_split = self.options.split == "none" or (
            self.refit and self.splits_by_time and not self.options.cutoff
        )
        continuable = [origin.settings]
        # A joined model may warm-start from a run of its DCRec part alone. That needs validation data, to
        # choose the weight of the newly trained DESMIL part.
        if self.config.is_joined and unseen:
            continuable.append(self._settings_digest(self.config.dcrec_part()))
        if not live.origin:
            reason = "the live release was exported by hand"
        elif live.origin.settings not in continuable:
            reason = "the model, the options or the users to drop are not the live release's"
        elif gate.live_learned_other_events:
            reason = "the live release learned from events that are no longer in the log, or are set aside"
        elif live.origin.warm_starts >= MOST_WARM_STARTS:
            reason = f"the last {MOST_WARM_STARTS} releases were warm starts"
        elif not unseen and not needs_no_split:
            reason = "the live release may have trained on the events that this split holds out"
        elif (run := self.folder.run_of(live)) and run.has_weights:
            logger.info("Continuing from %s", gate.live.folder)
            return self.folder.set_aside(run)
        else:
            reason = "the live release's run is gone or damaged"
        logger.info("Training afresh, since %s", reason)
        return None

    def _held_out_fit(self, base: Run | None, unseen: Dataset | None) -> tuple[Run, Evaluation | None]:
        """Trains, evaluates and writes the report. With nothing to test a warm start on, returns `base`."""
        if base and not unseen and self.refit:
            return base, None
        with self._timed("prepare"):
            dataset, config = unseen or self.log.held_out_dataset(self.folder.path / "dataset"), self.config
        learned_through = (
            base.manifest.trained_through if base and base.config.model == config.model else None
        )
        # `base` has already trained on everything before the cutoff, so it is evaluated as it is.
        if unseen and learned_through is not None and learned_through == unseen.manifest.trained_through:
            config = config.model_copy(update={"max_steps": 0})
        report = self.folder.path / REPORT
        report.unlink(missing_ok=True)
        fitted = self._train(self.folder.path, dataset, config, base or self.parent)
        if dataset.manifest.split == "none":
            return fitted, None
        with self._timed("evaluate"):
            evaluation = evaluate_run(fitted)
            write_report(fitted, evaluation, report)
        return fitted, evaluation

    def _refit(self, fitted: Run) -> Run:
        if not self.refit:
            return fitted
        logger.info("Refitting on every event")
        with self._timed("prepare"):
            dataset = self.log.whole_dataset(self.folder.final / "dataset")
        steps = steps_without_validation(dataset, self.config, fitted)
        config = self.config.model_copy(update={"max_steps": min(steps, self.config.max_steps or steps)})
        return self._train(self.folder.final, dataset, config, fitted)

    def _train(self, stage: Path, dataset: Dataset, config: TrainConfig, parent: Run | None) -> Run:
        self.folder.mark()
        live = self.live.manifest if self.live else None
        self.folder.make_way(stage / "run", plan_of(dataset, config, parent), live)
        with self._timed("train"):
            return train_run(dataset, stage / "run", config, parent)

    def _export(
        self, fitted: Run, evaluation: Evaluation | None, origin: Origin, profile: LogProfile | None
    ) -> Path:
        releases = self.folder.releases
        appeared = [releases / str(number) for number in numbers(releases) if number not in self.numbers]
        if not all(map(is_update, appeared)):
            raise UserError(f"A release appeared in {releases} during this job; run it again.")
        if appeared:
            logger.warning(
                "The catalogue was updated during this job, which has the older item file; update again"
            )
        if not self.refit:
            for name in ("run", "dataset"):
                discard(self.folder.final / name)
        with self._timed("export"):
            return export_run(fitted, releases, self.recall_target, evaluation, origin, profile, OWN_STAGING)

    def _seconds(self) -> dict[str, float]:
        return {stage: round(seconds, 2) for stage, seconds in self.seconds.items()}

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds[stage] += time.monotonic() - started
