"""Saves each model's compiled step as StableHLO, with its inputs and what five steps give on this CPU.

Usage: python -m benchmarks.gpu_export FOLDER. `gpu_run.py` takes that folder, and needs no TensorFlow.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from shortlist.core.dataset import Dataset
from shortlist.jobs import prepare
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models.training.loop import create_model
from shortlist.pipelines.simulated import Shop

import tensorflow as tf  # isort: skip

SHOP = Shop(users=20_000, items=12_000, events=200_000)
MODELS, SIZES = ("sasrec", "desmil", "dcrec"), (1_024, 4_096, 16_384)
CHECKED_STEPS, CHECKED_VALUES = 5, 20_000


def export(dataset: Dataset, name: str, size: int, folder: Path) -> None:
    config = resolve_config(name, None, None, {"batch_size": size}, None).sized_for(dataset.manifest)
    model = create_model(dataset.manifest.items, config)
    batch, step = (
        next(iter(model.batches(dataset))),
        tf.function(model.train_step, jit_compile=True, autograph=False),
    )
    concrete, program = step.get_concrete_function(batch), step.experimental_get_compiler_ir(batch)
    variables = {id(variable.handle): variable for variable in concrete.variables}

    def arguments() -> list[np.ndarray]:
        captured = (variables.get(id(tensor), tensor) for tensor in concrete.captured_inputs)
        return [np.asarray(tensor) for tensor in (*tf.nest.flatten(batch), *captured)]

    inputs, stem = arguments(), folder / f"{name}-{size}"
    aliases = re.findall(r"\{(\d+)\}: \((\d+),", program(stage="hlo").splitlines()[0])
    stem.with_suffix(".bin").write_bytes(program(stage="stablehlo_serialized"))
    described = {
        "config": config.as_stored(),
        "items": dataset.manifest.items,
        "aliases": [list(map(int, pair)) for pair in aliases],
    }
    stem.with_suffix(".json").write_text(json.dumps(described))
    if size != SIZES[0]:
        # The large tables are those of the first size.
        np.savez_compressed(stem, *(array if array.size < 2**20 else array[:0] for array in inputs))
        return
    for _ in range(CHECKED_STEPS):
        step(batch)
    np.savez_compressed(stem, *inputs)
    np.savez_compressed(f"{stem}-expected", *(array.ravel()[:CHECKED_VALUES] for array in arguments()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        prepare(SHOP.write(Path(work))[0], f"{work}/dataset", split="none")
        Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
        for name in MODELS:
            for size in SIZES:
                export(Dataset(f"{work}/dataset"), name, size, Path(sys.argv[1]))
