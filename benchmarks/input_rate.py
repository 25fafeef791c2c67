"""The targets a second that each model's input pipeline delivers to a step that does nothing.

Usage: python -m benchmarks.input_rate [FOLDER]. The folder keeps the datasets for the next time.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import header, real_log, row
from shortlist.core.dataset import Dataset
from shortlist.core.environment import claim_process
from shortlist.jobs import prepare
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models.dataset import open_dataset
from shortlist.models.training.callbacks import STEPS_PER_UPDATE
from shortlist.models.training.loop import compiled_steps, create_model
from shortlist.pipelines.simulated import Shop

MODELS = ("joined", "sasrec", "dcrec", "desmil", "two-tower")
LARGE = Shop(users=200_000, items=200_000, events=3_000_000)
LARGE_SHARDS = 3
TARGETS = 6_000_000
"""Over two passes of the large log, so that reading its shards counts."""


def targets_per_second(dataset: Dataset, name: str) -> float:
    """Through the trainer's own loop, at the model's default settings."""
    config = resolve_config(name, None, None, {}, None).sized_for(dataset.manifest)
    model = create_model(dataset.manifest.items, config)
    model.train_step, model.after_steps, model.jit_compile = lambda batch: {}, lambda count: None, False
    take_steps = compiled_steps(model, model.batches(dataset))
    take_steps(STEPS_PER_UPDATE)
    per_call = STEPS_PER_UPDATE * model.settings.targets_per_step
    started, calls = time.monotonic(), TARGETS // per_call
    for _ in range(calls):
        take_steps(STEPS_PER_UPDATE)
    return calls * per_call / (time.monotonic() - started)


def main(work: Path) -> None:
    claim_process()
    if not (work / "simulated").exists():
        prepare(real_log("beauty"), work / "beauty", split="none")
        prepare(LARGE.write(work)[0], work / "simulated", split="none", shards=LARGE_SHARDS)
    header("Log", *(f"`{name}`" for name in MODELS))
    for log in ("beauty", "simulated"):
        dataset = open_dataset(work / log)
        size = f"{log}: {dataset.manifest.items:,} items, {dataset.manifest.training_events:,} events"
        row(size, *(f"{targets_per_second(dataset, name) / 1e6:.1f}M" for name in MODELS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path([*sys.argv, scratch][1]))
