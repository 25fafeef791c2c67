"""The log of one `shortlist run`: read at most once, for the gate and for every dataset."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from shortlist.core.dataset import Dataset
from shortlist.core.log_summary import LogProfile, Periods
from shortlist.evaluation.gate_log import LiveLog, LogComparison
from shortlist.models.dataset import open_dataset
from shortlist.pipelines.inputs import Inputs
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.prepare import NewEvents, build_dataset, read_log
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.cleaning.survey import Survey
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.summary import summarise


class NightlyLog:
    """The sorted histories are spilled into `scratch`, which the caller deletes.

    `earlier` are the datasets and releases whose encoded texts may be reused.
    """

    def __init__(
        self,
        inputs: Inputs,
        options: PrepareOptions,
        beam_options: Sequence[str],
        scratch: Path,
        min_targets: int,
        earlier: Sequence[Path],
    ) -> None:
        self._inputs, self._options, self._min_targets = inputs, options, min_targets
        self._passes = Passes(str(scratch.absolute()), beam_options)
        self._earlier, self._gave_account = [str(folder.absolute()) for folder in earlier], False

    @cached_property
    def _cleaned(self) -> tuple[Log, Survey]:
        return read_log(self._passes, self._inputs, self._options)

    def profile(self) -> LogProfile | None:
        """`None` for a log with no times."""
        log, survey = self._cleaned
        return LogProfile.of(survey.days, log.dropped) if log.timed else None

    def compared_with(self, live: LiveLog) -> tuple[LogComparison, Periods]:
        log, survey = self._cleaned
        last_time = survey.last_time if log.timed else None
        periods = live.periods(survey.days, last_time)
        return LogComparison(live, summarise(self._passes, log, survey, periods)), periods

    def held_out_dataset(self, folder: Path, new_events: NewEvents | None = None) -> Dataset:
        return self._dataset(folder, self._options, new_events)

    def whole_dataset(self, folder: Path) -> Dataset:
        return self._dataset(folder, self._options.model_copy(update={"split": "none", "cutoff": None}), None)

    def _dataset(self, folder: Path, options: PrepareOptions, new_events: NewEvents | None) -> Dataset:
        build_dataset(
            self._inputs,
            str(folder),
            options,
            self._passes.beam_options,
            shared_log=lambda: self._cleaned[0],
            min_targets=self._min_targets,
            new_events=new_events,
            with_account=not self._gave_account,
            earlier=self._earlier,
        )
        self._gave_account = True
        return open_dataset(folder)
