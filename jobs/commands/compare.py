"""`shortlist compare`."""

import gc

import numpy as np

from shortlist.core.errors import UserError
from shortlist.evaluation.results import Compared, Comparison
from shortlist.jobs.paths import Paths, path_list
from shortlist.jobs.workflow.run_artefact import Run

from .evaluate import assessor_of, protocol_of


def compare(
    runs: Paths, *, keep_seen: bool | None = None, blend: bool = True, negatives: str = "all"
) -> Comparison:
    """Score runs on the same test cases, and give each one's difference from the first.

    Args:
        runs: The folders of two or more runs of one dataset.
        keep_seen: Whether a list may hold items of its history. By default, as each run chose.
        blend: `False` ranks by each model's score alone.
        negatives: "all" ranks every item. "pop100" ranks each target among 100 items sampled by popularity.

    Returns:
        Each run's metrics and, for all but the first, its `difference` with paired 95% intervals.

    Example:
        first, second = compare(["desmil-run", "dcrec-run"]).runs
        print(second.difference.intervals["recall@50"])
    """
    paths = path_list(runs)
    if len(paths) < 2:
        raise UserError("There is nothing to compare; name two or more runs.")
    first, *others = map(Run.open, paths)
    for other in others:
        if other.manifest.plan.dataset_fingerprint != first.manifest.plan.dataset_fingerprint:
            raise UserError(
                f"{other.folder} and {first.folder} have different data or splits, so their figures cannot "
                "be compared; train both on one dataset."
            )
    assessor, compared, assessments = assessor_of(first, negatives), list[Compared](), []
    # Each is opened anew, so that only one model is in memory at a time.
    for run in map(Run.open, paths):
        if compared:
            gc.collect()  # The previous Keras model has reference cycles, so only this frees it.
        assessments.append(assessor.assess(run.retriever(blend=blend), keep_seen))
        compared.append(
            Compared(
                **dict(assessments[-1].figures),
                run=str(run.folder),
                model=run.config.model,
                protocol=protocol_of(run, keep_seen, blend, negatives),
                difference=(assessments[-1] - assessments[0]).figures if compared else None,
            )
        )
    return Comparison(users=len(np.unique(assessor.cases.user_index)), runs=compared)
