"""All the metrics of one retriever on the test cases, overall and by slice, and paired differences."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from shortlist.core.arrays import Bools, Ints
from shortlist.core.dataset import Cases, Dataset
from shortlist.core.manifest import Record
from shortlist.serving.retrieval.retriever import Retriever

from .bootstrap import Bootstrap, Estimate, Figure
from .lists import list_metrics
from .metrics import CUTOFFS, Scorer, scored_lists
from .slices import repeats, slices_of

SLICE_METRICS = ("recall@50", "hr@10", "ndcg@10")
OVERALL = ("", "")

type Group = tuple[str, str]
"""A slice's name and one of its groups, such as ("history", "5 to 9")."""


class Slice(Record):
    """The metrics of one group of a slice."""

    group: str
    users: int
    metrics: dict[str, Figure]


class Figures(Record):
    """Metrics with their 95% intervals, as they are reported."""

    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    slices: dict[str, list[Slice]]

    def figure(self, name: str) -> Figure:
        low, high = self.intervals[name]
        return Figure(value=self.metrics[name], low=low, high=high)


@dataclass(frozen=True)
class Assessment:
    """Metrics that still have their resamples, so that a difference of two has a paired interval."""

    estimates: dict[Group, dict[str, Estimate]]

    @staticmethod
    def combined(parts: Sequence[Assessment], combine: Callable[..., Estimate]) -> Assessment:
        """Combines assessments of the same cases, by calling `combine` on their estimates of each metric."""
        return Assessment(
            {
                group: {
                    name: combine(*(part.estimates[group][name] for part in parts))
                    for name in named
                    if all(name in part.estimates[group] for part in parts)
                }
                for group, named in parts[0].estimates.items()
            }
        )

    def __sub__(self, other: Assessment) -> Assessment:
        return Assessment.combined([self, other], Estimate.__sub__)

    @property
    def figures(self) -> Figures:
        overall = {name: estimate.figure for name, estimate in self.estimates[OVERALL].items()}
        slices: dict[str, list[Slice]] = {}
        for (kind, group), named in self.estimates.items():
            if kind:
                metrics = {name: estimate.figure for name, estimate in named.items()}
                slices.setdefault(kind, []).append(
                    Slice(group=group, users=named["hr@10"].users, metrics=metrics)
                )
        return Figures(
            metrics={name: figure.value for name, figure in overall.items()},
            intervals={name: (figure.low, figure.high) for name, figure in overall.items()},
            slices=slices,
        )


@dataclass(frozen=True)
class Assessor:
    """Assesses retrievers on the same cases. They rank all items, or only those in `among` [cases, m]."""

    dataset: Dataset
    cases: Cases
    among: Ints | None = None

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.cases.user_index)

    @cached_property
    def _groups(self) -> dict[Group, Bools]:
        slices = slices_of(self.cases, self.dataset)
        return {
            (kind, name): mask
            for kind, groups in slices.items()
            for name, mask in groups.items()
            if mask.any()
        }

    @cached_property
    def _repeats(self) -> Bools:
        return repeats(self.cases)

    def assess(self, retriever: Retriever, keep_seen: bool | None = None) -> Assessment:
        cases, mean, k = self.cases, self._bootstrap.mean, max(CUTOFFS)
        items, scores = scored_lists(retriever, cases, keep_seen, self.among)
        scorer = Scorer(items, cases)
        ranks = scorer.ranks(scores)

        overall = {name: mean(values) for name, values in scorer.by_case(ranks).items()}
        for name, counted in (("repeats", self._repeats), ("new", ~self._repeats)):
            overall[f"recall_{name}@{k}"] = mean(scorer.by_case(ranks, [k], counted)[f"recall@{k}"])
        overall["ceiling"] = mean(cases.targets.known().lengths / cases.targets.lengths)
        if self.among is None:
            overall |= list_metrics(items[:, :k], cases.shares, self.dataset.full_vocabulary, self._bootstrap)

        estimates = {OVERALL: _defined(overall)}
        for group, counted in self._groups.items():
            by_case = scorer.by_case(ranks, [10, k], counted)
            estimates[group] = _defined({name: mean(by_case[name]) for name in SLICE_METRICS})
        return Assessment(estimates)


def _defined(estimates: Mapping[str, Estimate | None]) -> dict[str, Estimate]:
    return {name: estimate for name, estimate in estimates.items() if estimate}
