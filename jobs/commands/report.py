"""`shortlist report`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from shortlist.core.errors import UserError
from shortlist.core.publishing import local_path, write_whole
from shortlist.evaluation.results import Evaluation
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.run_artefact import HISTORY, Run
from shortlist.models.config import BEST

from .evaluate import evaluate_run

if TYPE_CHECKING:
    from shortlist.evaluation.report.page import Training

logger = logging.getLogger(__name__)

REPORT = "report.html"


def report(run: PathLike, out: PathLike | None = None) -> Path:
    """Evaluate a run on its test part, and write the results as one self-contained HTML page.

    Args:
        run: The folder that `train` wrote, from a dataset that holds events out.
        out: The page to write. By default, `report.html` in the run's folder.

    Returns:
        The path of the page.

    Raises:
        UserError: If `run` is no finished run or has no test part, or `out` is no .html file.

    Example:
        >>> webbrowser.open(report("run").resolve().as_uri())
    """
    path = local_path(out) if out else local_path(run) / REPORT
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UserError(f"{path} is not an .html file; give --out one.")
    opened = Run.open(run)
    return write_report(opened, evaluate_run(opened), path)


def write_report(run: Run, evaluation: Evaluation, path: Path) -> Path:
    """`report`, for a run that is already open and evaluated. Returns `path`."""
    from shortlist.evaluation.report.page import render

    training = _training(run) if run.manifest.steps else None
    cases = run.test_cases.with_history()
    page = render(evaluation, run.dataset.manifest, run.retriever(), cases, training, run.config.history)
    write_whole(path, page.encode())
    logger.info("Report: %s", path)
    return path


def _training(run: Run) -> Training:
    from shortlist.evaluation.report.page import Training
    from shortlist.models.training.checkpoints import recent_weights
    from shortlist.models.training.progress import Progress

    checks = Progress.model_validate_json((run.folder / HISTORY).read_bytes()).checks
    return Training(
        steps=[check.step for check in checks],
        terms={name: [check.terms[name] for check in checks] for name in checks[0].terms},
        validation={name: [check.validation[name] for check in checks] for name in checks[0].validation},
        kept_step=run.manifest.steps,
        weights=recent_weights(run.folder / BEST),
    )
