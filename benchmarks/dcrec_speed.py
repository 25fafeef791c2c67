"""Targets a second, input pipeline included: beside RecTools' SASRec, and at ten times the catalogue.

Usage: python -m benchmarks.dcrec_speed PEER_PYTHON, an interpreter that has rectools[torch].
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import header, real_log, rectools, row, step_milliseconds, timed
from shortlist.jobs import prepare
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models.dataset import open_dataset
from shortlist.models.training.loop import compiled_steps, create_model
from shortlist.pipelines.simulated import Shop


def measure(dataset: Path, model: str, **settings: int) -> tuple[float, float]:
    """Milliseconds a step, and targets a second."""
    data = open_dataset(dataset)
    config = resolve_config(model, None, None, settings, None).sized_for(data.manifest)
    built = create_model(data.manifest.items, config)
    milliseconds = step_milliseconds(compiled_steps(built, built.batches(data)), 150)
    return milliseconds, 1e3 * built.settings.targets_per_step / milliseconds


def main(python: str, work: Path) -> None:
    for log in ("beauty", "dcrec-beauty"):
        prepare(real_log(log), work / log, split="leave-one-out", valid_users=0.05)
    cost = timed(
        "train", work / "dcrec-beauty", "--out", work / "run", "--model", "dcrec", "--set", "max_steps=500"
    )
    rate = measure(work / "dcrec-beauty", "dcrec")[1]
    print(f"dcrec on dcrec-beauty: {rate:,.0f} targets a second; `train` peaks at {cost.gigabytes:.2f} GB\n")

    header("beauty", "RecTools SASRec", "dcrec", "sasrec")
    for shape in ({"dim": 128, "layers": 1}, {"dim": 64, "layers": 2}):
        theirs = rectools(python, "train", real_log("beauty"), **shape)
        ours = (measure(work / "beauty", model, **shape)[1] for model in ("dcrec", "sasrec"))
        row(shape, f"{theirs:,.0f}", *(f"{rate:,.0f} ({rate / theirs:.0f}x)" for rate in ours))

    print()
    header("Simulated items", "Milliseconds a step")
    for items in (40_000, 400_000):
        events, _ = Shop(users=items, items=items, events=8 * items).write(work)
        made = prepare(events, work / "shop", split="none")
        row(f"{made.items:,}", f"{measure(work / 'shop', 'dcrec')[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
