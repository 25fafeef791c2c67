"""The report: one self-contained HTML page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import Cases, DatasetManifest
from shortlist.evaluation.bootstrap import FEWEST_USERS
from shortlist.evaluation.results import SLICE_TITLES, Evaluation
from shortlist.serving.retrieval.interests import items_by_interest
from shortlist.serving.retrieval.kernels.ranking import SOURCES
from shortlist.serving.retrieval.retriever import Retriever

from . import charts

_METRICS = {
    "recall@50": "Share of the next items that the top 50 hold",
    "recall@20": "The same for the top 20",
    "hr@10": "Share of cases with a hit in the top 10",
    "ndcg@10": "Hits in the top 10, counting for more near the top",
    "mrr@50": "One over the rank of the first hit",
    "recall_new@50": "Recall of items that were new to the user",
    "recall_repeats@50": "Recall of items that the user already had",
    "ceiling": "Share of the next items that the catalogue has: the highest possible recall",
    "coverage@50": "Share of the catalogue that is in anyone's list",
    "gini@50": "Concentration of the lists: 0 if all items are listed equally often",
    "popularity@50": "Training events of a listed item, on average",
    "diversity@50": "Share of the pairs of items in a list that differ in category",
}
_SAMPLES, _SHOWN = 4, 10


@dataclass(frozen=True)
class Training:
    steps: Sequence[int]
    terms: Mapping[str, Sequence[float]]
    validation: Mapping[str, Sequence[float]]
    kept_step: int
    weights: Floats | None
    """DESMIL's sample weights or DCRec's conformity weights, of the last examples before the kept step."""


def _samples(retriever: Retriever, cases: Cases, window: int) -> list[dict[str, object]]:
    """A case of each of the first few users. They are a random sample, since users are in hash order."""
    cases = cases.take(np.unique(cases.user_index, return_index=True)[1][:_SAMPLES])
    table, lists = retriever.catalogue.vocabulary.table, retriever.retrieve(cases.histories, _SHOWN)

    def named(items: Sequence[int] | Ints) -> list[str]:
        rows = (table.slice(item, 1).to_pylist()[0] if item >= 0 else None for item in items)
        return [
            (row["title"] or row["item_id"]) if row else "(an item that the catalogue lacks)" for row in rows
        ]

    samples, behind = [], items_by_interest(retriever, cases.histories, window)
    for row, (history, targets) in enumerate(
        zip(cases.histories.tolist(), cases.targets.tolist(), strict=True)
    ):
        items = lists.item_index[row][lists.item_index[row] >= 0]
        interests = [named(group[-_SHOWN:]) for group in behind[row]] if len(behind[row]) > 1 else []
        notes = (
            SOURCES[source] + f", interest {interest}" * bool(interests)
            for source, interest in zip(lists.source[row], lists.interest[row], strict=True)
        )
        candidates = list(zip(named(items), notes, np.isin(items, targets), strict=False))
        targets.sort(key=lambda target: (target not in items, target < 0))
        samples.append(
            {
                "history": named(history[-_SHOWN:]),
                "interests": interests,
                "targets": named(targets[:_SHOWN]),
                "candidates": candidates,
            }
        )
    return samples


def _training_charts(training: Training) -> dict[str, str]:
    losses = {name: values for name, values in training.terms.items() if name != "hsic"}
    hsic = {"HSIC": training.terms["hsic"]} if "hsic" in training.terms else {}
    recall, second = {"recall": training.validation["recall"]}, hsic or {"NDCG": training.validation["ndcg"]}
    drawn = {
        f"Validation recall and {next(iter(second))}": charts.curves(training.steps, recall, second),
        "Loss": charts.curves(training.steps, losses, {}),
    }
    if training.weights is not None:
        drawn["Sample weights" if hsic else "Conformity weights"] = charts.histogram(training.weights)
    return drawn


def render(
    evaluation: Evaluation,
    data: DatasetManifest,
    retriever: Retriever,
    cases: Cases,
    training: Training | None,
    window: int,
) -> str:
    """The page. `window` is how many of a history's latest items the model reads."""
    rival, blend = evaluation.rival, retriever.blend
    meanings = {evaluation.headline: "Share of the next items that a list this long holds"} | _METRICS
    slices = []
    for kind, groups in evaluation.slices.items():
        series = {evaluation.model: groups, rival: evaluation.baseline_figures[rival].slices[kind]}
        rows = zip(*series.values(), evaluation.gains[rival].slices[kind], strict=True)
        slices.append((SLICE_TITLES[kind], charts.slice_bars(series, evaluation.slice_metric), list(rows)))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        data=data,
        blend=blend,
        headline=evaluation.slice_metric,
        fewest_users=FEWEST_USERS,
        metrics={name: meaning for name, meaning in meanings.items() if name in evaluation.metrics},
        slices=slices,
        training=training,
        training_charts=_training_charts(training) if training else {},
        samples=_samples(retriever, cases, window),
    )
