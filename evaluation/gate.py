"""The checks that stand between a new fit and the live release."""

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import Cases
from shortlist.core.graphs import DISCOUNT, strongest
from shortlist.core.histories import Histories
from shortlist.core.manifest import Record
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.serving.index.choice import kept_shares
from shortlist.serving.retrieval.blend import Catalogue
from shortlist.serving.retrieval.retriever import Retriever

from .bootstrap import Bootstrap, Figure
from .metrics import Scorer, scored_lists
from .results import Evaluation

FEWEST_TEST_USERS = 250
"""With fewer, a fit would have to lose a third of its recall before it showed."""

_TOLERANCE = 0.05
_LEAST_ITEMS, _LEAST_PAIRS, _LEAST_OVERLAP, _LEAST_SPREAD = 0.7, 0.35, 0.2, 0.01
_FREQUENT_ITEMS = 2_000


class Check(Record):
    name: str
    passed: bool
    finding: str


class Gate(Record):
    compared: bool
    """Whether enough events were new to both sides to compare their recall."""
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def against_popular(evaluation: Evaluation) -> Check:
    metric = evaluation.headline
    gain = evaluation.gains["popular"].figure(metric)
    return _not_clearly_worse("popular", metric, gain, evaluation.baselines["popular"][metric])


def against_live(candidate: Retriever, live: Retriever, cases: Cases, metric: str) -> Check:
    """`cases` are in the candidate's vocabulary, and neither side has trained on their targets."""

    def by_case(retriever: Retriever, cases: Cases) -> Floats:
        items, scores = scored_lists(retriever, cases)
        scorer = Scorer(items, cases)
        return scorer.by_case(scorer.ranks(scores))[metric]

    mean = Bootstrap(cases.user_index).mean
    ours = mean(by_case(candidate, cases))
    theirs = mean(by_case(live, translated(cases, candidate.catalogue.vocabulary, live.catalogue.vocabulary)))
    assert ours
    assert theirs
    return _not_clearly_worse("live", metric, (ours - theirs).figure, theirs.value)


def _not_clearly_worse(rival: str, metric: str, gain: Figure, theirs: float) -> Check:
    finding = (
        f"{metric} is {theirs + gain.value:.4f} against {theirs:.4f}; "
        f"the difference lies between {gain.low:+.4f} and {gain.high:+.4f}"
    )
    return Check(name=rival, passed=gain.high >= -_TOLERANCE * theirs, finding=finding)


def sanity(candidate: Retriever, live: Retriever) -> list[Check]:
    ours, theirs = len(candidate.catalogue), len(live.catalogue)
    size = f"{ours:,} items, against {theirs:,}"
    checks = [Check(name="catalogue", passed=ours >= _LEAST_ITEMS * theirs, finding=size)]
    if candidate.model and ours > 50:
        checks.append(_spread(candidate.model.item_vectors[:, :-1]))
    return [*checks, _pairs(candidate.catalogue, live.catalogue)]


def _spread(vectors: Floats) -> Check:
    directions = vectors[:: 1 + len(vectors) // 10_000]
    directions = directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12)
    spread = float(directions.var(axis=0).sum())
    finding = f"the items' directions have a variance of {spread:.3f}"
    return Check(name="vectors", passed=spread >= _LEAST_SPREAD, finding=finding)


def _pairs(candidate: Catalogue, live: Catalogue) -> Check:
    """A scrambled log leaves both sides equally bad on its own events, but not with the same neighbours."""
    to_candidate = _indices(live.vocabulary, candidate.vocabulary)
    lenders = np.flatnonzero(to_candidate[:-1] >= 0)[:_FREQUENT_ITEMS]
    before = _nearest(live, lenders, 1).mapped(to_candidate).known()
    now = _nearest(candidate, to_candidate[lenders], max(3, len(candidate) // 10))
    remain = now.holds(before.padded(1))[before.lengths > 0]
    share = float(remain.mean()) if remain.size else float(len(lenders) > 0)
    finding = f"{share:.0%} of frequent items are still near their nearest neighbour"
    return Check(name="pairs", passed=share >= _LEAST_PAIRS, finding=finding)


def _nearest(catalogue: Catalogue, items: Ints, count: int) -> Ragged:
    rows = strongest(catalogue.neighbour_counts[items], catalogue.discounts(DISCOUNT), count)
    return Ragged(rows.indices, rows.indptr)


def like_live(candidate: Retriever, live: Retriever, histories: Histories) -> Check:
    """`histories` are in the candidate's vocabulary."""
    to_live, n = _indices(candidate.catalogue.vocabulary, live.catalogue.vocabulary), 50
    ours = to_live[candidate.retrieve(histories, n).item_index]
    theirs = Ragged.from_padded(live.retrieve(histories.mapped(to_live), n).item_index)
    share = float(kept_shares(ours, theirs).mean())
    finding = f"the lists keep {share:.0%} of the live release's top {n}"
    return Check(name="lists", passed=share >= _LEAST_OVERLAP, finding=finding)


def translated(cases: Cases, source: Vocabulary, destination: Vocabulary) -> Cases:
    indices = _indices(source, destination)
    return Cases(cases.user_index, cases.histories.mapped(indices), cases.targets.mapped(indices))


def _indices(source: Vocabulary, destination: Vocabulary) -> Ints:
    """Each item of `source` as an index of `destination`, or -1. A last -1 answers for index -1."""
    return np.append(destination.encode(source.item_ids), np.int32(-1))
