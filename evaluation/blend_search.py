"""Choosing the blend, the popularity half-life and the treatment of seen items, on validation cases."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import Dataset
from shortlist.core.histories import Histories
from shortlist.core.vocabulary import HALF_LIVES
from shortlist.serving.retrieval.blend import TERM_NAMES, TERMS, Blend
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.features import FeatureTable
from shortlist.serving.retrieval.retriever import Retriever

from .metrics import measure
from .smooth_objective import SmoothObjective

type Grid = Mapping[str, Sequence[float | None]]
"""The values to try for some fields of `Blend`. The key "model" stands for the weight of the model."""
type MakeRetriever = Callable[[Blend], Retriever]
type MakeMixedRetriever = Callable[[Blend, float], Retriever]

_FEWEST_CASES, _MOST_CASES, _SCORE_BUDGET = 6_000, 20_000, 400_000_000
"""Exact search scores every item for every case, so a larger catalogue is tuned on fewer cases."""
_CANDIDATES = 160
"""Candidates retrieved per case. They are retrieved once, and every trial blend only reorders them."""
_LARGEST_WEIGHT = 1e3
_TOLERANCE = 1e-4
"""The search ends after a round that improves the objective by less than this share."""

_WEIGHT_GRID = {term.weight: term.grid for term in TERMS if term.grid}
_NEIGHBOUR_GRID = {"decay": (0.35, 0.5, 0.65, 0.8, 0.9, 0.97), "discount": (0.0, 0.2, 0.4, 0.6)}
_MODEL_WEIGHTS = (0.25, 0.5, 0.7, 1.4, 2.0)
_NEGATIVE_REPEAT_WEIGHTS = (-4.0, -2.0, -1.0, -0.5)
_MIXTURE_WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_TRENDS = (0.0, 0.2, 0.4, 0.6, 0.8)

# In a baseline, a tiny weight on popularity fills the list once the main term has run out of items.
_BASELINES = {
    "neighbours": Blend(neighbours=1.0, popularity=1e-4),
    "popular": Blend(popularity=1.0),
    "repeat": Blend(repeats=1.0, popularity=1e-4, keep_seen=True),
}


def default_blend(model: str) -> Blend:
    """The blend of a run that has neither validation data nor an earlier run to take one from."""
    return _BASELINES.get(model, Blend(neighbours=1.0))


def interpolate(old: Blend, new: Blend, share: float) -> Blend:
    """The blend that lies `share` of the way from `old` to `new`.

    If one keeps seen items and the other drops them, nothing lies between, and the nearer one is returned.
    """
    nearer = new if share > 0.5 else old
    if old.keep_seen != new.keep_seen:
        return nearer
    numbers = [name for name, field in Blend.model_fields.items() if field.annotation is float]
    between = nearer.replace(
        **{name: (1 - share) * getattr(old, name) + share * getattr(new, name) for name in numbers}
    )
    if old.half_life and new.half_life:
        # Counts are stored for a few half-lives only, so take the nearest of those on a log scale.
        days = old.half_life ** (1 - share) * new.half_life**share
        return between.replace(half_life=min(HALF_LIVES, key=lambda stored: abs(math.log(stored / days))))
    return between


def objective(metrics: Mapping[str, float]) -> float:
    """What tuning maximises. Recall is the aim; NDCG orders the top of the list, and lessens the noise."""
    return metrics["recall@50"] + metrics["ndcg@50"]


class Tuner:
    """Chooses blends on a sample of a dataset's validation cases, for the trained items alone.

    Args:
        catalogue: The dataset's items and graphs.
        dataset: One with a validation part.
        keep_seen: Whether lists may hold seen items; `None` to choose that too.
    """

    def __init__(self, catalogue: Catalogue, dataset: Dataset, keep_seen: bool | None = None) -> None:
        self.full_catalogue, self.catalogue = catalogue, catalogue.without_new_items
        count = min(max(_SCORE_BUDGET // len(self.catalogue), _FEWEST_CASES), _MOST_CASES)
        self.full_cases = dataset.cases("valid", count).with_history().sample(count)
        self.cases = self.full_cases.within(len(self.catalogue))
        self._histories = self.cases.histories.known()
        if keep_seen is None:
            self._keep_seen_choices = [False, True] if self._has_repeats else [False]
        else:
            self._keep_seen_choices = [keep_seen]

    def baseline(self, name: str) -> Blend:
        """The best settings for one counting baseline."""
        blend = default_blend(name).replace(half_life=self._half_life)
        blends = [blend.replace(keep_seen=keep) for keep in self._keep_seen_choices]
        if name == "neighbours":
            blends = [self._ascend(self._without_model, blend, _NEIGHBOUR_GRID) for blend in blends]
        return self._best(blends)

    @cached_property
    def start(self) -> Blend:
        """Where a model's tuning starts. It settles `keep_seen`, which early stopping needs beforehand."""
        start = Blend(neighbours=1.0, popularity=0.25, half_life=self._half_life)
        blends = [start.replace(keep_seen=keep, repeats=2.0 * keep) for keep in self._keep_seen_choices]
        if len(blends) > 1:
            blends = [self._ascend(self._without_model, blend, _WEIGHT_GRID) for blend in blends]
        return self._best(blends)

    def blend(self, make_retriever: MakeRetriever | None = None) -> Blend:
        """The best blend for the model that `make_retriever` ranks with; by default, for counting alone."""
        make_retriever, blend = make_retriever or self._without_model, self.start
        # The second search reorders better candidates: those that the first one's blend retrieves.
        for _ in range(2):
            blend = self._ascend(make_retriever, blend, self._grid)
        return blend

    def blend_and_mixture(self, make_retriever: MakeMixedRetriever, share: float) -> tuple[Blend, float]:
        """Like `blend`, for the joined model, whose score is a weighted mean of two models' scores.

        Also returns the best weight of the second model. The search for it starts from `share`.
        """
        blend = self.start
        if candidates := self._candidates(make_retriever(blend, share)):
            blend = candidates.ascend(blend, self._grid)
            first, second = (candidates.scores(make_retriever(blend, alone)) for alone in (0.0, 1.0))
            share = max(
                _MIXTURE_WEIGHTS, key=lambda trial: candidates.objective((1 - trial) * first + trial * second)
            )
        return self._ascend(lambda trial: make_retriever(trial, share), blend, self._grid), share

    @cached_property
    def _grid(self) -> Grid:
        grid: dict[str, Sequence[float | None]] = {**_WEIGHT_GRID, **_NEIGHBOUR_GRID, "model": _MODEL_WEIGHTS}
        # With no repeats among the targets, a negative weight would bury the seen items that were to be kept.
        if self._has_repeats:
            grid["repeats"] = (*grid["repeats"], *_NEGATIVE_REPEAT_WEIGHTS)
        if half_lives := self.catalogue.vocabulary.half_lives:
            grid |= {"half_life": half_lives, "trend": _TRENDS}
        return grid

    @cached_property
    def _has_repeats(self) -> bool:
        """Whether any target is in its case's history."""
        targets, items = self.cases.targets.known(), len(self.catalogue)
        return bool(targets.matrix(items).multiply(self._histories.matrix(items)).nnz)

    @cached_property
    def _half_life(self) -> int | None:
        """The best one for ranking by popularity alone."""
        popular = default_blend("popular").replace(keep_seen=self._keep_seen_choices[-1])
        longest_first = [None, *reversed(self.catalogue.vocabulary.half_lives)]
        return self._best([popular.replace(half_life=days) for days in longest_first]).half_life

    def _without_model(self, blend: Blend) -> Retriever:
        return Retriever(self.catalogue, blend)

    def _best(self, blends: Sequence[Blend]) -> Blend:
        """The first of the blends that do best without a model."""
        if len(blends) == 1:
            return blends[0]
        return max(blends, key=lambda blend: objective(measure(self._without_model(blend), self.cases)))

    def _ascend(self, make_retriever: MakeRetriever, blend: Blend, grid: Grid) -> Blend:
        """Coordinate ascent over `grid`, from `blend` and on the candidates that `blend` retrieves."""
        candidates = self._candidates(make_retriever(blend))
        return candidates.ascend(blend, grid) if candidates else blend

    def _candidates(self, retriever: Retriever) -> _Candidates | None:
        lists = retriever.retrieve(self._histories, _CANDIDATES)
        # No blend changes the result of a case that has no target among its candidates, or no known history.
        has_target = self.cases.targets.known().holds(lists.item_index).any(axis=1)
        rows = np.flatnonzero(has_target & (self._histories.lengths > 0))
        if not len(rows):
            return None
        items, model_scores = lists.item_index[rows], lists.terms[rows, :, TERM_NAMES.index("model")]
        histories = self._histories.take(rows)
        return _Candidates(
            histories,
            items,
            FeatureTable(self.catalogue, histories, items, model_scores),
            SmoothObjective(items, self.cases.take(rows), self.cases.shares[rows]),
        )


@dataclass(frozen=True)
class _Candidates:
    """The retrieved `items` [cases, m] of the cases that have a target among them."""

    histories: Histories
    items: Ints
    features: FeatureTable
    objective: SmoothObjective

    def scores(self, retriever: Retriever) -> Floats:
        return retriever.scores(self.histories, self.items)

    def ascend(self, blend: Blend, grid: Grid) -> Blend:
        @cache
        def value_of(trial: Blend) -> float:
            return self.objective(trial.scores(self.features))

        while True:
            before = blend
            for name, values in grid.items():
                if name != "repeats" or blend.keep_seen:
                    blend = max([blend, *(_with_value(blend, name, value) for value in values)], key=value_of)
            if value_of(blend) <= (1 + _TOLERANCE) * value_of(before):
                return blend


def _with_value(blend: Blend, name: str, value: float | None) -> Blend:
    if name != "model" or not value:
        return blend.replace(**{name: value})
    # The model's weight is always 1. Dividing the other weights by `value` ranks as multiplying it would.
    scaled = np.clip(np.array([*blend.weights.values()]) / value, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    return blend.replace(**dict(zip(blend.weights, scaled.tolist(), strict=True)))
