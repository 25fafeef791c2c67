"""Results as a terminal shows them."""

import shlex
import shutil
import sys
import textwrap
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from shortlist.core.dataset import Dataset
from shortlist.evaluation.assessment import SLICE_METRICS
from shortlist.evaluation.bootstrap import Figure
from shortlist.evaluation.results import HEADLINE, SLICE_TITLES, Comparison, Evaluation
from shortlist.jobs.commands.releases import Listed
from shortlist.jobs.workflow.nightly import Outcome

from .sample import show_sample
from .terminal import printable

_COLUMNS = ("recall@20", "recall@50", "hr@10", "ndcg@10", "ndcg@50")


def _table(*names: str) -> Table:
    return Table(*names, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)


def _print(table: Table) -> None:
    """Prints at the table's full width, so that a narrow terminal or a pipe truncates no figure."""
    Console(width=1_000, markup=False, emoji=False, highlight=False).print(table)


def _interval(figure: Figure, sign: str = "") -> str:
    return f"{figure.value:{sign}.4f} ({figure.low:{sign}.4f}, {figure.high:{sign}.4f})"


def show_evaluation(evaluation: Evaluation) -> None:
    print(f"\nTest metrics ({evaluation.users:,} users, {', '.join(evaluation.protocol.notes)})")
    columns = sorted({*_COLUMNS, evaluation.headline}, key=lambda name: (name[0] != "r", len(name), name))
    table = _table("", *columns)
    rows = {evaluation.model: evaluation.metrics}
    rows |= {f"{name} (baseline)": metrics for name, metrics in evaluation.baselines.items()}
    for name, metrics in rows.items():
        table.add_row(name, *(f"{metrics[column]:.4f}" for column in columns))
    _print(table)
    if cold := evaluation.no_history:
        recall = cold.metrics["recall@50"]
        print(f"Not counted above: {cold.users:,} users with no history, recall@50 {recall:.4f}")
    print(f"\n{textwrap.fill(evaluation.verdict(), 100)}")


def show_slices(evaluation: Evaluation) -> None:
    metric = evaluation.slice_metric
    for kind, groups in evaluation.slices.items():
        table = _table(
            SLICE_TITLES[kind], "Users", f"{metric} (95% interval)", f"Gain over {evaluation.rival}"
        )
        for own, gain in zip(groups, evaluation.gains[evaluation.rival].slices[kind], strict=True):
            figures = _interval(own.metrics[metric]), _interval(gain.metrics[metric], "+")
            table.add_row(own.group, f"{own.users:,}", *figures)
        print()
        _print(table)


def show_comparison(comparison: Comparison) -> None:
    print(
        f"Test metrics of {comparison.users:,} users, with 95% intervals; differences are from the first run"
    )
    table = _table("Run", "Model", *SLICE_METRICS, "")
    for run in comparison.runs:
        figures = (_interval(run.figure(name)) for name in SLICE_METRICS)
        table.add_row(printable(run.run), run.model, *figures, ", ".join(run.protocol.notes))
        if run.difference:
            table.add_row(
                "", "difference", *(_interval(run.difference.figure(name), "+") for name in SLICE_METRICS)
            )
    _print(table)

    first, *others = comparison.runs
    for kind, groups in first.slices.items():
        names = (f"{printable(run.run)}, difference" for run in others)
        table = _table(SLICE_TITLES[kind], "Users", f"{printable(first.run)}, {HEADLINE}", *names)
        for at, own in enumerate(groups):
            gains = (run.difference.slices[kind][at].metrics[HEADLINE] for run in others if run.difference)
            table.add_row(
                own.group,
                f"{own.users:,}",
                _interval(own.metrics[HEADLINE]),
                *(_interval(gain, "+") for gain in gains),
            )
        print()
        _print(table)


def show_outcome(outcome: Outcome) -> None:
    releases = outcome.release.parent
    if outcome.evaluation:
        show_evaluation(outcome.evaluation)
    if outcome.gate and outcome.status == "refused":
        failed = (f"  {check.name}: {check.finding}" for check in outcome.gate.checks if not check.passed)
        print(f"\nThe gate refused this night, so {outcome.release} stays live.", *failed, sep="\n")
        print("Check the log; if the change is meant, run again with --force.")
        return
    if outcome.evaluation:
        show_sample(Dataset(str(releases.parent / "dataset")), releases)
    _show_serve_command(outcome.release)


def show_releases(listed: list[Listed]) -> None:
    table = _table("Release", "Published", "Model", "Items", "Index", "Recall@50", "")
    for release in listed:
        if not (manifest := release.manifest):
            table.add_row(str(release.number), *[""] * 5, "damaged")
            continue
        notes = ["live"] * release.live + [f"copy of {manifest.copy_of}"] * bool(manifest.copy_of)
        notes += [f"update of {manifest.update_of}"] * bool(manifest.update_of and not manifest.copy_of)
        table.add_row(
            str(release.number),
            f"{release.published:%Y-%m-%d %H:%MZ}",
            manifest.model,
            f"{manifest.items:,}",
            manifest.index.kind if manifest.index else "",
            f"{manifest.measured.metrics['recall@50']:.4f}" if manifest.measured else "",
            ", ".join(notes),
        )
    _print(table)
    for release in listed:
        if release.damage:
            print(printable(release.damage))


def _show_serve_command(release: Path) -> None:
    program = Path(sys.argv[0])
    on_path = shutil.which("shortlist")
    name = "shortlist" if on_path and program.exists() and program.samefile(on_path) else str(program)
    command = shlex.join([name.removeprefix(f"{Path.cwd()}/"), "serve", str(release.parent)])
    print(f"\nRelease {release.name} is live. Serve it with\n  {command}")
