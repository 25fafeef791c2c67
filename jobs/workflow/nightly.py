"""One job of `shortlist run`: which stages it needs, in order, and whether it may publish."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from shortlist.core.dataset import MIN_TARGETS, Dataset
from shortlist.core.errors import TooFewEvents, UserError
from shortlist.core.manifest import Record, digest
from shortlist.core.publishing import discard
from shortlist.evaluation import gate
from shortlist.evaluation.bootstrap import FEWEST_USERS
from shortlist.evaluation.gate import FEWEST_TEST_USERS, Check, Gate
from shortlist.evaluation.results import Evaluation
from shortlist.jobs.commands.evaluate import evaluate_run
from shortlist.jobs.commands.export import export_run
from shortlist.jobs.commands.report import REPORT, write_report
from shortlist.jobs.commands.train import blind_steps, plan_of, train_run
from shortlist.models.config import TrainConfig
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.readers.times import DAY, parse_time
from shortlist.pipelines.simulated import Shop
from shortlist.serving.release import open_release
from shortlist.serving.release_store import Origin, numbers
from shortlist.serving.retrieval.retriever import Retriever

from .job_folder import OWN_STAGING, JobFolder
from .run_artefact import Run

logger = logging.getLogger(__name__)

MOST_WARM_STARTS = 30
"""Each goes over the old events once more, which would overfit them in the end."""
_COMPARED_LISTS = 500


class Outcome(Record):
    status: Literal["published", "refused", "unchanged"]
    release: Path
    """The one that is live now."""
    warm_start: bool = False
    """Whether training continued from the live release."""
    gate: Gate | None = None
    """`None` for a folder's first release."""
    evaluation: Evaluation | None = None
    """Of this job's held-out fit, if it made one."""
    seconds: dict[str, float] = {}  # noqa: RUF012  (Pydantic copies defaults)
    """By stage."""


class Job:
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

        if simulated := not patterns:
            logger.info(
                "No log was given, so this is a simulated shop: its shoppers and results are not real"
            )
            log, items = Shop().write(folder.path / "simulated")
            patterns, options = [str(log)], options.model_copy(update={"items": str(items)})
        self.folder, self.options, self.beam_options = folder, options, beam_options
        self.config, self.parent, self.recall_target = config, parent, recall_target
        self.refit = refit and options.split != "none"
        self.inputs = Inputs.find(patterns, options, simulated)
        self.numbers, live = numbers(folder.releases), folder.live()
        self.live_folder = live[0] if live else folder.releases
        self.live = live[1] if live else None
        self.seconds = defaultdict[str, float](float)

    def run(self, fresh: bool, force: bool) -> Outcome:
        origin = self._origin()
        earlier = self.folder.published(origin.job, self.live) if self.live else None
        if earlier and not (fresh and earlier.warm_starts):
            logger.info("The log and the options are those of a release that was already published")
            return Outcome(status="unchanged", release=self.live_folder)

        unseen = self._unseen_events()
        base = None if fresh else self._base(origin, unseen)
        fitted, evaluation = self._first_fit(base, unseen)
        checks = self._compare(fitted, evaluation, unseen is not None)
        if self.refit and (force or all(check.passed for check in checks)):
            fitted = self._refit(fitted)
        verdict = self._gate(fitted, checks, unseen is not None, base is not None) if self.live else None

        release = self.live_folder
        if publishes := force or not verdict or verdict.passed:
            if numbers(self.folder.releases) != self.numbers:
                raise UserError(
                    f"A release appeared in {self.folder.releases} during this job; run it again."
                )
            if not self.refit:
                for name in ("run", "dataset"):
                    discard(self.folder.final / name)
            if base and self.live and self.live.origin:
                origin = origin.model_copy(update={"warm_starts": self.live.origin.warm_starts + 1})
            with self._timed("export"):
                release = export_run(
                    fitted, self.folder.releases, self.recall_target, evaluation, origin, OWN_STAGING
                )
        return Outcome(
            status="published" if publishes else "refused",
            release=release,
            warm_start=base is not None,
            gate=verdict,
            evaluation=evaluation,
            seconds={stage: round(seconds, 2) for stage, seconds in self.seconds.items()},
        )

    def _origin(self) -> Origin:
        reading = self.options.without_paths() | {"cutoff": None, "shards": None}
        start = self.parent.manifest.fingerprint if self.parent else None
        config, inputs = self.config.as_stored(), self.inputs
        settings = digest(config, reading, self.refit, start, inputs.dropped_users, inputs.simulated)
        job = digest(settings, self.inputs.recipe(self.options), self.recall_target)
        return Origin(job=job, settings=settings, warm_starts=0)

    @cached_property
    def _splits_by_time(self) -> bool:
        return self.options.split in ("auto", "temporal")

    def _unseen_events(self) -> Dataset | None:
        """A dataset that holds out only events which the live release has not trained on, if enough are."""
        if not self.live:
            return None
        through = parse_time(self.live.trained_through) if self.live.trained_through else None
        if through is not None and through > time.time_ns() + DAY:
            logger.warning(
                f"The live release trained on an event dated {self.live.trained_through}, so no event counts "
                "as new to it; remove such rows from the log, and run once with --fresh"
            )
        if through is not None and self.parent:
            known = self.parent.manifest.trained_through
            through = None if known is None else max(through, known)
        cutoff = parse_time(self.options.cutoff, self.options.time_unit) if self.options.cutoff else None
        if self._splits_by_time and through is not None and (cutoff is None or cutoff >= through):
            with suppress(TooFewEvents):
                return self._prepare(self.folder.path, self.options, through)
        logger.info(
            "Too few held-out events are known to be new to the live release to compare recall with it "
            f"({FEWEST_TEST_USERS} test users are needed); the gate falls back on sanity checks"
        )
        return None

    def _base(self, origin: Origin, unseen: Dataset | None) -> Run | None:
        """The live release's run, if training may continue from it."""
        if not self.live:
            return None
        needs_no_split = self.options.split == "none" or (
            self.refit and self._splits_by_time and not self.options.cutoff
        )
        if not self.live.origin:
            reason = "the live release was exported by hand"
        elif self.live.origin.settings != origin.settings:
            reason = "the options or the users to drop are not the live release's"
        elif self.live.origin.warm_starts >= MOST_WARM_STARTS:
            reason = f"the last {MOST_WARM_STARTS} releases were warm starts"
        elif not unseen and not needs_no_split:
            reason = "the live release may have trained on the events that this split holds out"
        elif (run := self.folder.run_of(self.live)) and run.has_weights:
            logger.info("Continuing from %s", self.live_folder)
            return self.folder.set_aside(run)
        else:
            reason = "the live release's run is gone or damaged"
        logger.info("Training afresh, since %s", reason)
        return None

    def _first_fit(self, base: Run | None, unseen: Dataset | None) -> tuple[Run, Evaluation | None]:
        if base and not unseen and self.refit:
            return base, None
        dataset, config = unseen or self._prepare(self.folder.path, self.options), self.config
        if base and unseen and unseen.manifest.trained_through == base.manifest.trained_through:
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
        logger.info("Refitting on every event")
        dataset = self._prepare(
            self.folder.final, self.options.model_copy(update={"split": "none", "cutoff": None})
        )
        steps = blind_steps(dataset, self.config, fitted)
        config = self.config.model_copy(update={"max_steps": min(steps, self.config.max_steps or steps)})
        return self._train(self.folder.final, dataset, config, fitted)

    def _prepare(self, stage: Path, options: PrepareOptions, after: int | None = None) -> Dataset:
        from shortlist.models.dataset import open_dataset
        from shortlist.pipelines.prepare import NewEvents, build_dataset

        with self._timed("prepare"):
            build_dataset(
                self.inputs,
                str(stage / "dataset"),
                options,
                self.beam_options,
                min_targets=MIN_TARGETS if self.config.learns else 0,
                new_events=None if after is None else NewEvents(after, FEWEST_TEST_USERS),
            )
        self.folder.mark()
        return open_dataset(stage / "dataset")

    def _train(self, stage: Path, dataset: Dataset, config: TrainConfig, parent: Run | None) -> Run:
        self.folder.make_way(stage / "run", plan_of(dataset, config, parent), self.live)
        with self._timed("train"):
            return train_run(dataset, stage / "run", config, parent)

    @cached_property
    def _live_retriever(self) -> Retriever:
        """By exact search, as a run's is."""
        assert self.live
        return open_release(self.live_folder, self.live).retriever.with_index(None)

    def _compare(self, fitted: Run, evaluation: Evaluation | None, unseen: bool) -> list[Check]:
        if not self.live or not evaluation:
            return []
        checks = [gate.against_popular(evaluation)] if evaluation.users >= FEWEST_USERS else []
        if unseen:
            with self._timed("gate"):
                cases = fitted.test_cases.with_history()
                checks.append(
                    gate.against_live(fitted.retriever(), self._live_retriever, cases, evaluation.headline)
                )
        return checks

    def _gate(self, fitted: Run, checks: list[Check], compared: bool, warm: bool) -> Gate:
        from shortlist.models.dataset import training_histories

        if all(check.passed for check in checks):
            with self._timed("gate"):
                retrievers = fitted.retriever(), self._live_retriever
                checks = checks + gate.sanity(*retrievers)
                if warm or not compared:
                    checks.append(
                        gate.like_live(*retrievers, training_histories(fitted.dataset, _COMPARED_LISTS))
                    )
        for check in checks:
            logger.info(
                "Gate, %s: %s (%s)", check.name, "passed" if check.passed else "FAILED", check.finding
            )
        return Gate(compared=compared, checks=checks)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds[stage] += time.monotonic() - started
