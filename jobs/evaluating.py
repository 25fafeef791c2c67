"""`shortlist evaluate`."""

import numpy as np

from ..core.errors import UserError
from ..core.manifest import Record
from ..evaluation.metrics import measure
from ..evaluation.sampled import pop100
from ..evaluation.tuning import Tuner
from ..models.config import BASELINES
from ..serving.retriever import Retriever
from .paths import PathLike
from .runs import Run


class Protocol(Record):
    split: str
    part: str = "test"
    negatives: str
    keep_seen: bool
    blend: bool
    simulated: bool
    may_have_seen_held_out: bool


class ColdStart(Record):
    """Cases with no history, which get the popular items. They are no part of the main figures."""

    users: int
    metrics: dict[str, float]


class Evaluation(Record):
    model: str
    protocol: Protocol
    users: int
    cases: int
    metrics: dict[str, float]
    baselines: dict[str, dict[str, float]]
    no_history: ColdStart | None


def evaluate(
    run: PathLike,
    *,
    keep_seen: bool | None = None,
    blend: bool = True,
    negatives: str = "all",
    baselines: bool = True,
) -> Evaluation:
    """Score a run on its dataset's test part, beside the counting baselines tuned on the validation part."""
    if negatives not in ("all", "pop100"):
        raise UserError(f"--negatives {negatives} is unknown; choose all or pop100.")
    return evaluate_run(Run.open(run), keep_seen, blend, negatives, baselines)


def evaluate_run(
    run: Run,
    keep_seen: bool | None = None,
    blend: bool = True,
    negatives: str = "all",
    baselines: bool = True,
) -> Evaluation:
    dataset = run.dataset
    if dataset.manifest.split == "none":
        raise UserError(
            f"{run.folder} trained on every event, so none is left to test; evaluate a held-out run."
        )
    retriever, test = run.retriever(blend=blend), dataset.cases("test")
    cases, cold = test.with_history(), test.without_history()
    keep_seen = run.config.keep_seen if keep_seen is None else keep_seen
    among = pop100(cases, dataset.manifest.items) if negatives == "pop100" else None

    counting = {}
    if baselines:
        tuner = Tuner(run.catalogue, dataset, keep_seen)
        counting = {
            name: measure(Retriever(run.catalogue, tuner.baseline(name)), cases, among=among)
            for name in BASELINES
        }
    protocol = Protocol(
        split=dataset.manifest.split,
        negatives=negatives,
        keep_seen=retriever.blend.keep_seen if keep_seen is None else keep_seen,
        blend=blend,
        simulated=dataset.manifest.simulated,
        may_have_seen_held_out=run.manifest.may_have_seen_held_out,
    )
    return Evaluation(
        model=run.config.model,
        protocol=protocol,
        users=len(np.unique(cases.user_index)),
        cases=len(cases),
        metrics=measure(retriever, cases, keep_seen, among),
        baselines={str(name): metrics for name, metrics in counting.items()},
        no_history=ColdStart(users=len(cold), metrics=measure(retriever, cold)) if len(cold) else None,
    )
