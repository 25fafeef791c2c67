"""`shortlist evaluate`."""

import numpy as np

from shortlist.core.errors import UserError
from shortlist.evaluation.assessment import Assessor
from shortlist.evaluation.blend_search import Tuner
from shortlist.evaluation.results import ColdStart, Evaluation, Protocol
from shortlist.evaluation.sampled import pop100
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.models.config import BASELINES
from shortlist.serving.retrieval.retriever import Retriever


def evaluate(
    run: PathLike,
    *,
    keep_seen: bool | None = None,
    blend: bool = True,
    negatives: str = "all",
    baselines: bool = True,
) -> Evaluation:
    """Score a run on its dataset's test part, beside the counting baselines.

    Args:
        run: The folder of a run that was trained with events held out.
        keep_seen: Whether a list may hold items of its history. By default, as the run chose.
        blend: `False` ranks by the model's score alone.
        negatives: "all" ranks every item. "pop100" ranks each target among 100 items sampled by
            popularity, as the DCRec paper does.
        baselines: `False` skips the baselines, which are tuned on the validation part. It is quicker,
            but the result then has no `verdict()`.

    Returns:
        The metrics with their 95% intervals, overall and by slice, and the gain over each baseline.

    Example:
        evaluation = evaluate("job/run")
        print(evaluation.metrics["recall@50"], evaluation.verdict())
    """
    return evaluate_run(Run.open(run), keep_seen, blend, negatives, baselines)


def assessor_of(run: Run, negatives: str = "all") -> Assessor:
    """An assessor for the run's test cases that have a history."""
    if negatives not in ("all", "pop100"):
        raise UserError(f"--negatives {negatives} is unknown; choose all or pop100.")
    if negatives == "pop100" and (split := run.dataset.manifest.split) in ("users", "ood"):
        raise UserError(
            f"--negatives pop100 ranks one next event for each user, but the {split} split holds out many; "
            "leave the option out."
        )
    cases = run.test_cases.with_history()
    return Assessor(run.dataset, cases, pop100(cases, len(run.catalogue)) if negatives == "pop100" else None)


def protocol_of(run: Run, keep_seen: bool | None, blend: bool, negatives: str) -> Protocol:
    """The record of how `run` is tested, for these arguments of `evaluate`."""
    return Protocol(
        split=run.dataset.manifest.split,
        negatives=negatives,
        keep_seen=run.manifest.blend.keep_seen if keep_seen is None else keep_seen,
        blend=blend,
        simulated=run.dataset.manifest.simulated,
        may_have_seen_held_out=run.manifest.may_have_seen_held_out,
    )


def evaluate_run(
    run: Run,
    keep_seen: bool | None = None,
    blend: bool = True,
    negatives: str = "all",
    baselines: bool = True,
) -> Evaluation:
    """`evaluate`, for a run that is already open."""
    assessor, retriever = assessor_of(run, negatives), run.retriever(blend=blend)
    keep_seen = run.config.keep_seen if keep_seen is None else keep_seen
    own, counting = assessor.assess(retriever, keep_seen), {}
    if baselines:
        tuner = Tuner(run.catalogue, run.dataset, keep_seen)
        counting = {
            name: assessor.assess(Retriever(run.catalogue, tuner.baseline(name))) for name in BASELINES
        }
    of_baselines = {str(name): assessment.figures for name, assessment in counting.items()}

    no_history = None
    if len(cold := run.test_cases.without_history()):
        figures = Assessor(run.dataset, cold).assess(retriever).figures
        no_history = ColdStart(users=len(cold), metrics=figures.metrics, intervals=figures.intervals)
    return Evaluation(
        **dict(own.figures),
        model=run.config.model,
        protocol=protocol_of(run, keep_seen, blend, negatives),
        users=len(np.unique(assessor.cases.user_index)),
        cases=len(assessor.cases),
        baselines={name: figures.metrics for name, figures in of_baselines.items()},
        baseline_figures=of_baselines,
        gains={str(name): (own - assessment).figures for name, assessment in counting.items()},
        no_history=no_history,
    )
