"""Each default training step on beauty, against the rate at which this machine multiplies large matrices."""

import tempfile
import timeit
from functools import partial

import numpy as np

from benchmarks.common import header, real_log, row, step_milliseconds
from shortlist.jobs import prepare
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models import RetrievalModel
from shortlist.models.dataset import open_dataset
from shortlist.models.training.loop import compiled_steps, create_model

# After Shortlist, which keeps it quiet.
import tensorflow as tf  # isort: skip


def operations(model: RetrievalModel, batches: tf.data.Dataset) -> int:
    """The multiplications and additions in a step's matrix products."""
    step = tf.function(model.train_step, autograph=False).get_concrete_function(batches.element_spec)
    total = 0
    for op in step.graph.get_operations():
        if op.type in ("MatMul", "BatchMatMulV2"):
            transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
            total += 2 * op.outputs[0].shape.num_elements() * op.inputs[0].shape[-2 if transposed else -1]
    return total


def product_rate() -> float:
    """Operations a second in float32, by the quickest of NumPy and XLA on a few sizes."""
    compiled, rates = tf.function(tf.matmul, jit_compile=True, autograph=False), []
    for size in (1_024, 2_048, 3_072):
        array = np.ones((size, size), np.float32)
        for product, matrix in ((np.matmul, array), (compiled, tf.constant(array))):
            seconds = min(timeit.repeat(partial(product, matrix, matrix), number=1, repeat=6))
            rates.append(2 * size**3 / seconds)
    return max(rates)


def main(work: str) -> None:
    peak = product_rate()
    print(f"float32 products: {peak / 1e9:.0f} GFLOP/s\n")
    prepare(real_log("beauty"), work)
    dataset = open_dataset(work)
    header("Model", "Precision", "Milliseconds", "Targets a second", "Share of that rate")
    for name in ("sasrec", "dcrec", "desmil"):
        for precision in ("float32", "bfloat16"):
            config = resolve_config(name, None, None, {"precision": precision}, None).sized_for(
                dataset.manifest
            )
            model = create_model(dataset.manifest.items, config)
            batches = model.batches(dataset)
            seconds = step_milliseconds(compiled_steps(model, batches), 150) / 1e3
            share = operations(model, batches) / seconds / peak
            row(
                name,
                precision,
                f"{1e3 * seconds:.1f}",
                f"{model.settings.targets_per_step / seconds:,.0f}",
                f"{share:.0%}",
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
