"""A simulated log of the DESMIL paper's Books shape: `prepare`, and a step beside a plain Keras one."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import header, row, step_milliseconds, timed
from shortlist.core.dataset import Dataset
from shortlist.models import DESMIL
from shortlist.models.training.loop import compiled_steps
from shortlist.pipelines.simulated import Shop

# After Shortlist, which keeps them quiet.
import keras  # isort: skip
import tensorflow as tf  # isort: skip

# The rarest items are never drawn, so the catalogue is larger than the 368k that the log is to hold.
BOOKS = Shop(users=603_668, items=368_700, events=8_898_041)
BATCH = 1_024


def plain_steps(items: int) -> Callable[[int], None]:
    """The paper's settings on stock Keras layers and Adam, spared the HSIC and an input pipeline."""
    embedding = keras.layers.Embedding(items, 64)
    attention = keras.Sequential([keras.layers.Dense(256, "tanh"), keras.layers.Dense(4)])
    positions, adam = keras.Variable(np.zeros((20, 64), "float32")), keras.optimizers.Adam(1e-3)
    drawn = (items ** np.random.default_rng(0).random((BATCH, 21))).astype(np.int64) - 1
    history, target = tf.constant(drawn[:, :20]), tf.constant(drawn[:, 20])

    @tf.function
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            inputs = embedding(history) + positions
            interests = tf.matmul(tf.nn.softmax(attention(inputs), axis=1), inputs, transpose_a=True)
            nearest = tf.argmax(tf.linalg.matvec(interests, embedding(target)), axis=1)
            chosen = tf.gather(interests, nearest, batch_dims=1)
            table, bias = embedding.embeddings.value, tf.zeros(items)
            loss = tf.reduce_mean(
                tf.nn.sampled_softmax_loss(table, bias, target[:, None], chosen, 10 * BATCH, items)
            )
        variables = [*embedding.trainable_variables, *attention.trainable_variables, positions]
        adam.apply(tape.gradient(loss, variables), variables)
        return loss

    def take_steps(count: int) -> None:
        for _ in range(count):
            step().numpy()

    return take_steps


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        events, _ = BOOKS.write(Path(work))
        cost = timed("prepare", events, "--out", f"{work}/dataset", "--split", "none")
        dataset = Dataset(f"{work}/dataset")
        items = dataset.manifest.items
        print(f"prepare: {BOOKS.events:,} events, {items:,} items, {cost}\n")

        plain = step_milliseconds(plain_steps(items), 40)
        header("Step, batch 1,024", "Milliseconds", "Ratio")
        row("plain Keras, the paper's settings, no HSIC", f"{plain:.1f}", "1.0x")
        for name, settings in {
            "default, HSIC included": {},
            "the same with 1,024 negatives": {"negatives": 1_024},
        }.items():
            model = DESMIL(items, batch_size=BATCH, **settings)
            ours = step_milliseconds(compiled_steps(model, model.batches(dataset)), 1_000)
            row(name, f"{ours:.1f}", f"{plain / ours:.1f}x")


if __name__ == "__main__":
    main()
