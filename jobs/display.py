"""Results as a terminal shows them."""

import re
import shlex
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from ..core.dataset import Dataset
from ..serving.answers import Request, answer
from ..serving.release import load_release
from .evaluating import Evaluation
from .releasing import Listed

_COLUMNS = ("recall@20", "recall@50", "hr@10", "ndcg@10", "ndcg@50")
_SAMPLE_HISTORY, _SAMPLE_CANDIDATES, _PER_INTEREST = 8, 30, 3


def _printable(text: str) -> str:
    """A title must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def show_evaluation(evaluation: Evaluation) -> None:
    protocol = evaluation.protocol
    notes = [f"{protocol.split} split", f"{evaluation.users:,} users"]
    notes.append(f"seen items {'kept' if protocol.keep_seen else 'dropped'}")
    notes += ["among 100 popular negatives"] * (protocol.negatives == "pop100")
    notes += ["no blend"] * (not protocol.blend) + ["simulated data"] * protocol.simulated
    notes += ["the warm start may have seen these events"] * protocol.may_have_seen_held_out
    print(f"\nTest metrics ({', '.join(notes)})")
    table = Table("", *_COLUMNS, box=box.SIMPLE_HEAD, show_edge=False)
    rows = {evaluation.model: evaluation.metrics}
    rows |= {f"{name} (baseline)": metrics for name, metrics in evaluation.baselines.items()}
    for name, metrics in rows.items():
        table.add_row(name, *(f"{metrics[column]:.4f}" for column in _COLUMNS))
    Console().print(table)
    if cold := evaluation.no_history:
        print(f"Apart: {cold.users:,} users with no history, recall@50 {cold.metrics['recall@50']:.4f}")


def show_sample(dataset: Dataset, releases: Path) -> None:
    """One test user's latest items, and what the release offers them."""
    cases = dataset.cases("test", users=1_000)
    known = cases.histories.known()
    typical = np.abs(known.lengths - _SAMPLE_HISTORY).argmin(axis=0, keepdims=True)
    history = dataset.vocabulary.item_ids.take(known.take(typical).last(_SAMPLE_HISTORY).values).to_pylist()
    release = load_release(releases)

    def describe(item_id: str) -> str:
        [index] = release.vocabulary.lookup([item_id])
        title, category = (release.vocabulary.table[name][index].as_py() for name in ("title", "category"))
        return _printable((title or f"item {item_id}") + (f" [{category}]" if category else ""))

    print("\nA sample user's history, oldest first")
    print(*(f"  {describe(item_id)}" for item_id in history), sep="\n")
    groups = defaultdict(list)
    for rank, item in enumerate(answer(release, Request(history=history, n=_SAMPLE_CANDIDATES)).items, 1):
        group = f"source '{item.source}'" if item.interest is None else f"interest {item.interest}"
        groups[group].append(f"    {rank:>2}. {describe(item.id)}")
    print(f"\nTheir top {_SAMPLE_CANDIDATES} candidates, the first of each group")
    for group, lines in groups.items():
        print(f"  {group} ({len(lines)})", *lines[:_PER_INTEREST], sep="\n")


def show_releases(listed: list[Listed]) -> None:
    names = "Release", "Published", "Model", "Items", "Index", "Recall@50", ""
    table = Table(*names, box=box.SIMPLE_HEAD, show_edge=False)
    for release in listed:
        if not (manifest := release.manifest):
            table.add_row(str(release.number), *[""] * 5, "damaged")
            continue
        notes = ["live"] * release.live + [f"copy of {manifest.copy_of}"] * bool(manifest.copy_of)
        table.add_row(
            str(release.number),
            f"{release.published:%Y-%m-%d %H:%MZ}",
            manifest.model,
            f"{manifest.items:,}",
            manifest.index.kind if manifest.index else "",
            f"{manifest.measured.metrics['recall@50']:.4f}" if manifest.measured else "",
            ", ".join(notes),
        )
    Console().print(table)
    for release in listed:
        if release.damage:
            print(_printable(release.damage))


def show_serve_command(releases: Path) -> None:
    program = Path(sys.argv[0])
    on_path = shutil.which("shortlist")
    name = "shortlist" if on_path and program.exists() and program.samefile(on_path) else str(program)
    print(f"\nServe them with\n  {shlex.join([name.removeprefix(f'{Path.cwd()}/'), 'serve', str(releases)])}")
