"""Choosing the blend, the popularity half-life and the treatment of seen items, on validation cases."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache

import numpy as np

from shortlist.core.arrays import Floats
from shortlist.core.dataset import Dataset
from shortlist.core.vocabulary import HALF_LIVES
from shortlist.serving.retrieval.blend import Blend, Catalogue
from shortlist.serving.retrieval.kernels import MODEL, NEIGHBOURS, REPEAT
from shortlist.serving.retrieval.retriever import Retriever

from .metrics import measure
from .soft_merit import SoftMerit

_FEWEST_CASES, _MOST_CASES, _SCORES = 6_000, 20_000, 400_000_000
_POOL, _HEAVIEST, _LEAST_GAIN = 160, 1e3, 1e-4
_SHAPE = {"decay": (0.35, 0.5, 0.65, 0.8, 0.9, 0.97), "discount": (0.0, 0.2, 0.4, 0.6)}
_WEIGHTS = {
    "neighbours": (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 16.0),
    "successors": (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0),
    "popularity": (0.0, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 16.0),
    "repeats": (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0),
}
_DEMOTIONS = (-4.0, -2.0, -1.0, -0.5)
# In a baseline, a trace of popularity fills the list once its own term has run out.
_BASELINES = {
    "neighbours": {"neighbours": 1.0, "popularity": 1e-4},
    "popular": {"popularity": 1.0},
    "repeat": {"repeats": 1.0, "popularity": 1e-4},
}

type Grid = Mapping[str, Sequence[float | None]]
type Assemble = Callable[[Blend], Retriever]


def untuned(model: str) -> Blend:
    """The blend of a run that has neither validation data nor an earlier run to take one from."""
    return Blend().but(**_BASELINES.get(model, {"neighbours": 1.0}), keep_seen=model == "repeat")


def towards(old: Blend, new: Blend, share: float) -> Blend:
    """`share` of the way from `old` to `new`."""
    nearer = new if share > 0.5 else old
    if old.keep_seen != new.keep_seen:
        return nearer
    moved = {
        name: (1 - share) * getattr(old, name) + share * getattr(new, name)
        for name in (*_WEIGHTS, *_SHAPE, "trend")
    }
    if old.half_life and new.half_life:
        days = old.half_life ** (1 - share) * new.half_life**share
        return nearer.but(**moved, half_life=min(HALF_LIVES, key=lambda near: abs(math.log(near / days))))
    return nearer.but(**moved)


def merit(metrics: Mapping[str, float]) -> float:
    """Recall is the aim; NDCG keeps the head of the list in order, and makes the choice less noisy."""
    return metrics["recall@50"] + metrics["ndcg@50"]


class Tuner:
    def __init__(self, catalogue: Catalogue, dataset: Dataset, keep_seen: bool | None = None) -> None:
        self.catalogue = catalogue
        most = min(max(_SCORES // len(catalogue), _FEWEST_CASES), _MOST_CASES)
        self.cases = dataset.cases("valid", most).with_history().sample(most)
        self._histories = self.cases.histories.known()
        self._choices = [keep_seen] if keep_seen is not None else [False, True][: 1 + self._any_repeat]

    @cached_property
    def _any_repeat(self) -> bool:
        targets, items = self.cases.targets, len(self.catalogue)
        wanted = targets.known().matrix(items)
        return bool(wanted.multiply(self._histories.matrix(items)).nnz)

    def _counting(self, blend: Blend) -> Retriever:
        return Retriever(self.catalogue, blend)

    def _best(self, blends: Sequence[Blend]) -> Blend:
        if len(blends) == 1:
            return blends[0]
        return max(blends, key=lambda blend: merit(measure(self._counting(blend), self.cases)))

    @cached_property
    def _half_life(self) -> int | None:
        popular = untuned("popular").but(keep_seen=self._choices[-1])
        longest_first = [None, *reversed(self.catalogue.vocabulary.half_lives)]
        return self._best([popular.but(half_life=days) for days in longest_first]).half_life

    def baseline(self, name: str) -> Blend:
        blends = [untuned(name).but(half_life=self._half_life, keep_seen=keep) for keep in self._choices]
        if name == "neighbours":
            blends = [self._climb(self._counting, blend, _SHAPE) for blend in blends]
        return self._best(blends)

    @cached_property
    def start(self) -> Blend:
        """Where a model's tuning starts. It settles `keep_seen`, which early stopping needs beforehand."""
        start = Blend(neighbours=1.0, popularity=0.25, half_life=self._half_life)
        blends = [start.but(keep_seen=keep, repeats=2.0 * keep) for keep in self._choices]
        if len(blends) > 1:
            blends = [self._climb(self._counting, blend, _WEIGHTS) for blend in blends]
        return self._best(blends)

    def blend(self, assemble: Assemble | None = None) -> Blend:
        """With no `assemble`, of counting alone. The second climb starts with a better pool."""
        assemble, grid = assemble or self._counting, dict[str, Sequence[float | None]](_WEIGHTS | _SHAPE)
        grid["model"] = (0.25, 0.5, 0.7, 1.4, 2.0)
        if self._any_repeat:  # With none, this would only drop the seen items that a user asked to keep.
            grid["repeats"] = (*_WEIGHTS["repeats"], *_DEMOTIONS)
        if half_lives := self.catalogue.vocabulary.half_lives:
            grid |= {"half_life": half_lives, "trend": (0.0, 0.2, 0.4, 0.6, 0.8)}
        return self._climb(assemble, self._climb(assemble, self.start, grid), grid)

    def _climb(self, assemble: Assemble, blend: Blend, grid: Grid) -> Blend:
        """Coordinate ascent over `grid`, re-ranking a deep list that the retriever gives under `blend`."""
        lists = assemble(blend).retrieve(self._histories, _POOL)
        # No blend changes the figures of the other cases.
        rows = np.flatnonzero(
            self.cases.targets.known().holds(lists.item_index).any(axis=1) & (self._histories.lengths > 0)
        )
        if not len(rows):
            return blend
        items, histories = lists.item_index[rows], self._histories.take(rows)
        soft_merit = SoftMerit(items, self.cases.take(rows), self.cases.shares[rows])
        model = np.where(items >= 0, lists.terms[rows, :, MODEL], -np.inf)
        repeats = self._counting(Blend(repeats=1.0)).terms(histories, items)[..., REPEAT].copy()
        successors = self._counting(Blend(successors=1.0)).terms(histories, items)[..., NEIGHBOURS].copy()

        @cache
        def affinity(decay: float) -> Floats:
            undiscounted = self._counting(Blend(neighbours=1.0, decay=decay, discount=0.0))
            return np.expm1(undiscounted.terms(histories, items)[..., NEIGHBOURS])

        @lru_cache(2)
        def neighbours(decay: float, discount: float) -> Floats:
            return np.log1p(affinity(decay) * self.catalogue.discounts(discount)[items])

        @lru_cache(2)
        def popularity(half_life: int | None, trend: float) -> Floats:
            return self.catalogue.popularity(half_life, trend)[items]

        @cache
        def merit_of(trial: Blend) -> float:
            scores = model + trial.neighbours * neighbours(trial.decay, trial.discount)
            scores += trial.popularity * popularity(trial.half_life, trial.trend) + trial.repeats * repeats
            return soft_merit(scores + trial.successors * successors)

        while True:
            before = blend
            for name, values in grid.items():
                if name != "repeats" or blend.keep_seen:
                    blend = max([blend, *(_moved(blend, name, value) for value in values)], key=merit_of)
            if merit_of(blend) <= (1 + _LEAST_GAIN) * merit_of(before):
                return blend


def _moved(blend: Blend, name: str, value: float | None) -> Blend:
    """The model's weight is always 1, so it rises as all the others fall."""
    if name == "model" and value:
        return blend.but(
            **{name: float(np.clip(getattr(blend, name) / value, -_HEAVIEST, _HEAVIEST)) for name in _WEIGHTS}
        )
    return blend.but(**{name: value})
