"""Which of the gate's checks one `shortlist run` applies, and against which release."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from shortlist.core.log_summary import LATEST, LogProfile
from shortlist.evaluation import gate
from shortlist.evaluation.bootstrap import FEWEST_USERS
from shortlist.evaluation.gate import Check, Gate
from shortlist.evaluation.gate_log import LiveLog
from shortlist.evaluation.results import Evaluation
from shortlist.pipelines.readers.times import parse_time
from shortlist.serving.release import open_release
from shortlist.serving.release_store import ReleaseManifest
from shortlist.serving.retrieval.retriever import Retriever

from .run_artefact import Run

if TYPE_CHECKING:
    from .nightly_log import NightlyLog

logger = logging.getLogger(__name__)

_COMPARED_LISTS = 500
_SOME_JUNK, _MUCH_JUNK = 1.02, 1.2
"""Thresholds on `LogComparison.live_surplus`.

Above the first, training starts afresh. Above the second, a new model that clearly beats popularity need not
resemble the live one.
"""


@dataclass(frozen=True)
class Published:
    """A release that a new fit can be compared with."""

    folder: Path
    manifest: ReleaseManifest

    @property
    def trained_through(self) -> int | None:
        return parse_time(self.manifest.trained_through) if self.manifest.trained_through else None

    @cached_property
    def retriever(self) -> Retriever:
        """With exact search, as a run has."""
        return open_release(self.folder, self.manifest).retriever.with_index(None)


class NightlyGate:
    """Collects one night's checks. The constructor checks the log, and the methods check the models."""

    def __init__(self, live: Published, log: NightlyLog) -> None:
        self.live = live
        live_log = LiveLog(
            live.retriever.catalogue.without_new_items, live.trained_through, LogProfile.read(live.folder)
        )
        self._logs, periods = log.compared_with(live_log)
        self.new_after = None if periods.known_through == LATEST else periods.known_through
        """The events after this time are new to the live release. `None` if either log has no times."""
        self._checks: list[Check] = []
        self._add(*self._logs.checks())

    @property
    def verdict(self) -> Gate:
        return Gate(compared=any(check.name == "live" for check in self._checks), checks=self._checks)

    @property
    def live_learned_other_events(self) -> bool:
        """Whether the live release was trained on events that tonight's log lacks or sets aside."""
        return self._logs.ends_before_live or self._logs.live_surplus > _SOME_JUNK

    def check_recall(self, fitted: Run, evaluation: Evaluation, rival: Published | None) -> None:
        """`rival` must not have trained on the test events of `fitted`."""
        popular = gate.against_popular(evaluation) if evaluation.users >= FEWEST_USERS else None
        if not rival:
            self._add(popular)
            return
        candidate, cases, metric = fitted.retriever(), fitted.test_cases.with_history(), evaluation.headline
        if popular and not popular.passed:
            # During a short-lived trend, popularity beats the live release too, so refusing would gain
            # nothing. The failure is waived if the model still makes use of users' histories.
            histories = gate.against_strangers(candidate, cases, metric)
            self._add(None if histories.passed else popular, histories)
        else:
            self._add(popular)
        self._add(gate.against_live(candidate, rival.retriever, cases, metric))

    def check_final_fit(self, fitted: Run, evaluation: Evaluation | None, warm_start: bool) -> None:
        from shortlist.models.dataset import training_histories

        candidate, live = fitted.retriever(), self.live.retriever
        self._add(gate.spread_of_vectors(candidate))
        # If the live release was trained on much junk that has since been removed, the new model is expected
        # to differ from it. The similarity checks are skipped, provided that it beats popularity.
        if self._logs.live_surplus > _MUCH_JUNK and evaluation and gate.clearly_beats_popular(evaluation):
            return
        self._add(gate.same_pairs(candidate.catalogue, live.catalogue))
        if warm_start or not self.verdict.compared:
            self._add(gate.like_live(candidate, live, training_histories(fitted.dataset, _COMPARED_LISTS)))

    def _add(self, *checks: Check | None) -> None:
        for check in filter(None, checks):
            logger.info(
                "Gate, %s: %s (%s)", check.name, "passed" if check.passed else "FAILED", check.finding
            )
            self._checks.append(check)
