"""Choosing the blend, the popularity half-life and the treatment of seen items, on validation cases."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from ..core.arrays import Floats
from ..core.dataset import Dataset
from ..serving.blend import Blend, Catalogue
from ..serving.ranking import MODEL, NEIGHBOURS, POPULAR, REPEAT
from ..serving.retriever import Retriever
from .metrics import Scorer, measure

TUNING_CASES = 6_000

_POOL = 160
_SHAPE = {"decay": (0.5, 0.65, 0.8, 0.9, 0.97), "discount": (0.0, 0.2, 0.4, 0.6)}
_WEIGHTS = {
    "neighbours": (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 16.0),
    "popularity": (0.0, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 16.0),
    "repeats": (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0),
}
# In a baseline, a trace of popularity fills the list once its own term has run out.
_BASELINES = {
    "neighbours": {"neighbours": 1.0, "popularity": 1e-4},
    "popular": {"popularity": 1.0},
    "repeat": {"repeats": 1.0, "popularity": 1e-4},
}

Assemble = Callable[[Blend], Retriever]


def untuned(model: str) -> Blend:
    """The blend of a run that has neither validation data nor an earlier run to take one from."""
    return Blend().but(**_BASELINES.get(model, {"neighbours": 1.0}), keep_seen=model == "repeat")


def merit(metrics: Mapping[str, float]) -> float:
    """Recall is the aim; NDCG keeps the head of the list in order, and makes the choice less noisy."""
    return metrics["recall@50"] + metrics["ndcg@50"] / 3


class Tuner:
    def __init__(self, catalogue: Catalogue, dataset: Dataset, keep_seen: bool | None = None) -> None:
        self.catalogue = catalogue
        self.cases = dataset.cases("valid", TUNING_CASES).with_history().sample(TUNING_CASES)
        self._histories = self.cases.histories.known()
        self._choices = [keep_seen] if keep_seen is not None else [False, True][: 1 + self._any_repeat()]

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

    def blend(self, assemble: Assemble) -> Blend:
        """The second climb draws its pool from near the first one's answer."""
        grid = _WEIGHTS | _SHAPE
        return self._climb(assemble, self._climb(assemble, self.start, grid), grid)

    def _climb(self, assemble: Assemble, blend: Blend, grid: Mapping[str, Sequence[float]]) -> Blend:
        """Coordinate ascent over `grid`, re-ranking a deep list that the retriever gives under `blend`."""
        histories, retriever = self._histories, assemble(blend)
        items = retriever.retrieve(histories, _POOL).item_index
        scorer, cold = Scorer(items, self.cases), (histories.lengths == 0)[:, None]
        unit = blend.but(neighbours=1.0, popularity=1.0, repeats=1.0)
        terms = np.moveaxis(assemble(unit).terms(histories, items), 2, 0).copy()
        model = np.where(items >= 0, terms[MODEL], -np.inf)

        @cache
        def affinity(decay: float) -> Floats:
            undiscounted = self._counting(unit.but(decay=decay, discount=0.0, repeats=0.0))
            return np.expm1(undiscounted.terms(histories, items)[..., NEIGHBOURS])

        @cache
        def neighbours(decay: float, discount: float) -> Floats:
            return np.log1p(affinity(decay) * self.catalogue.discounts(discount)[items])

        @cache
        def merit_of(trial: Blend) -> float:
            scores = model + trial.neighbours * neighbours(trial.decay, trial.discount)
            scores += np.where(cold, 1, np.float32(trial.popularity)) * terms[POPULAR]
            return merit(scorer.metrics(scores + trial.repeats * terms[REPEAT], [50]))

        while True:
            before = blend
            for name, values in grid.items():
                if name != "repeats" or blend.keep_seen:
                    blend = max([blend, *(blend.but(**{name: value}) for value in values)], key=merit_of)
            if blend == before:
                return blend
