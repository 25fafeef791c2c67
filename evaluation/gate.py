"""The release gate decides whether a nightly run may publish its model.

This module has its verdict, and its checks of the new model (the candidate) against the live release.
`gate_log` has its checks of the log.
"""

from dataclasses import replace

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import Cases
from shortlist.core.graphs import DISCOUNT, strongest
from shortlist.core.histories import Histories
from shortlist.core.manifest import Record
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.serving.index.choice import kept_shares
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.retriever import Retriever

from .bootstrap import Bootstrap, Figure
from .metrics import Scorer, scored_lists
from .results import Evaluation

FEWEST_TEST_USERS = 250
"""With fewer test users, only a drop in recall of about a third would be statistically significant."""

_TOLERANCE = 0.05
_LEAST_PAIRS, _LEAST_OVERLAP, _LEAST_SPREAD = 0.35, 0.2, 0.01
_FREQUENT_ITEMS, _LIST_LENGTH = 2_000, 50
_BAD_JOIN = "look for a faulty join, which gives events the wrong items"


class Check(Record):
    name: str
    passed: bool
    finding: str
    """What was measured and, if the check failed, what to do about it."""

    @classmethod
    def of(cls, name: str, passed: bool, finding: str, remedy: str) -> Check:
        return cls(name=name, passed=bool(passed), finding=finding if passed else f"{finding}; {remedy}")


class Gate(Record):
    compared: bool
    """Whether recall was compared with the live release's. That needs enough events that neither saw."""
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def clearly_beats_popular(evaluation: Evaluation) -> bool:
    return evaluation.gains["popular"].figure(evaluation.headline).low > 0


def against_popular(evaluation: Evaluation) -> Check | None:
    metric = evaluation.headline
    gain, theirs = evaluation.gains["popular"].figure(metric), evaluation.baselines["popular"][metric]
    return _not_clearly_worse("popular", metric, gain, theirs, evaluation.users)


def against_strangers(candidate: Retriever, cases: Cases, metric: str) -> Check:
    """A permutation test: users' own histories must predict their events clearly better than others' do.

    That holds even while a short-lived trend lets the popularity baseline win. It fails if a faulty join has
    given events the wrong items.
    """
    mean, source = Bootstrap(cases.user_index).mean, candidate.catalogue.vocabulary
    others = cases.histories.take(np.roll(np.arange(len(cases)), len(cases) // 2))
    own, swapped = (
        mean(metric_by_case(candidate, each, source, metric))
        for each in (cases, replace(cases, histories=others))
    )
    assert own
    assert swapped
    finding = f"{metric} is {own.value:.4f} from users' own histories, and {swapped.value:.4f} from others'"
    return Check.of("histories", (own - swapped).figure.low > 0, finding, _BAD_JOIN)


def against_live(candidate: Retriever, live: Retriever, cases: Cases, metric: str) -> Check | None:
    """`cases` are in the candidate's vocabulary, and neither side has trained on their targets."""
    mean = Bootstrap(cases.user_index).mean
    source = candidate.catalogue.vocabulary
    ours, theirs = (mean(metric_by_case(side, cases, source, metric)) for side in (candidate, live))
    assert ours
    assert theirs
    return _not_clearly_worse("live", metric, (ours - theirs).figure, theirs.value, ours.users)


def metric_by_case(retriever: Retriever, cases: Cases, source: Vocabulary, metric: str) -> Floats:
    """Scores cases whose item indices are those of `source`. An item that the retriever lacks is a miss."""
    indices = _indices(source, retriever.catalogue.vocabulary)
    cases = Cases(cases.user_index, cases.histories.mapped(indices), cases.targets.mapped(indices))
    items, scores = scored_lists(retriever, cases)
    scorer = Scorer(items, cases)
    return scorer.by_case(scorer.ranks(scores))[metric]


def _not_clearly_worse(rival: str, metric: str, gain: Figure, theirs: float, users: int) -> Check | None:
    """Fails if the whole interval of `gain` shows a loss of more than `_TOLERANCE` of the rival's metric.

    It also fails if both sides score zero, unless there are so few users that this may be chance.
    """
    ours = theirs + gain.value
    finding = (
        f"{metric} is {ours:.4f} against {theirs:.4f}; "
        f"the difference lies between {gain.low:+.4f} and {gain.high:+.4f}"
    )
    if not (ours or theirs):
        remedy = "neither side finds any new event, so look for item ids that have changed"
        return Check.of(rival, False, finding, remedy) if users >= FEWEST_TEST_USERS else None
    remedy = "check the newest events, and any setting that has changed"
    return Check.of(rival, gain.high >= -_TOLERANCE * theirs, finding, remedy)


def spread_of_vectors(candidate: Retriever) -> Check | None:
    """Fails if training has collapsed the item vectors into one direction."""
    if not candidate.model or candidate.catalogue.vocabulary.trained <= _LIST_LENGTH:
        return None
    vectors = candidate.model.item_vectors[: candidate.catalogue.vocabulary.trained, :-1]
    directions = vectors[:: 1 + len(vectors) // 10_000]
    directions = directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12)
    spread = float(directions.var(axis=0).sum())
    finding = f"the items' directions have a variance of {spread:.3f}"
    return Check.of("vectors", spread >= _LEAST_SPREAD, finding, "train again with --fresh")


def same_pairs(candidate: Catalogue, live: Catalogue) -> Check:
    """Checks that frequent items' nearest neighbours in the live graph are still close in the new one.

    This catches a log whose item ids are scrambled. Comparing recall would not, because both models score
    equally badly on such a log.
    """
    candidate, live = candidate.without_new_items, live.without_new_items
    to_candidate = _indices(live.vocabulary, candidate.vocabulary)
    frequent = np.flatnonzero(to_candidate[:-1] >= 0)[:_FREQUENT_ITEMS]
    before = _nearest(live, frequent, 1).mapped(to_candidate).known()
    now = _nearest(candidate, to_candidate[frequent], max(3, len(candidate) // 10))
    remain = now.holds(before.padded(1))[before.lengths > 0]
    share = float(remain.mean()) if remain.size else float(len(frequent) > 0)
    finding = f"{share:.0%} of frequent items are still near their nearest neighbour"
    return Check.of("pairs", share >= _LEAST_PAIRS, finding, _BAD_JOIN)


def _nearest(catalogue: Catalogue, items: Ints, count: int) -> Ragged:
    rows = strongest(catalogue.neighbour_counts[items], catalogue.discounts(DISCOUNT), count)
    return Ragged(rows.indices, rows.indptr)


def like_live(candidate: Retriever, live: Retriever, histories: Histories) -> Check:
    """Compares the two sides' lists for `histories`, which are in the candidate's vocabulary."""
    to_live = _indices(candidate.catalogue.vocabulary, live.catalogue.vocabulary)
    ours = to_live[candidate.retrieve(histories, _LIST_LENGTH).item_index]
    theirs = Ragged.from_padded(live.retrieve(histories.mapped(to_live), _LIST_LENGTH).item_index)
    share = float(kept_shares(ours, theirs).mean())
    finding = f"the lists keep {share:.0%} of the live release's top {_LIST_LENGTH}"
    return Check.of("lists", share >= _LEAST_OVERLAP, finding, f"{_BAD_JOIN}, or for a changed setting")


def _indices(source: Vocabulary, destination: Vocabulary) -> Ints:
    """Each item of `source` as an index of `destination`, or -1. One more -1 at the end maps -1 to itself."""
    return np.append(destination.encode(source.item_ids), np.int32(-1))
