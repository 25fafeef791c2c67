"""Simulated logs up to the DESMIL paper's Industrial shape.

Usage: python -m benchmarks.scale beam|sizes|models FOLDER [MODEL...].
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.common import header, request_latency, row, timed, timed_process
from shortlist.core.dataset import Dataset
from shortlist.pipelines.simulated import Shop

# After Shortlist, which keeps it quiet.
import tensorflow as tf  # isort: skip

INDUSTRIAL = Shop(users=5_900_000, items=1_200_000, events=104_000_000)


def scaled(events: int) -> Shop:
    share = events / INDUSTRIAL.events
    return Shop(round(share * INDUSTRIAL.users), round(share * INDUSTRIAL.items), events)


def records(paths: list[str]) -> list[bytes]:
    examples = map(tf.train.Example.FromString, tf.data.TFRecordDataset(paths).as_numpy_iterator())
    return sorted(example.SerializeToString(deterministic=True) for example in examples)


def beam(folder: Path) -> None:
    events, _ = scaled(1_000_000).write(folder)
    ours = timed("prepare", events, "--out", folder / "dataset", "--split", "none")
    theirs = timed_process(sys.executable, "-m", "benchmarks.peer_beam", events, folder / "peer")
    dataset = Dataset(str(folder / "dataset"))
    assert records(dataset.record_paths) == records(list(map(str, folder.glob("peer/records*"))))
    for name in ("transition", "co-interaction", "neighbours"):
        pairs, values = zip(*map(json.loads, (folder / "peer" / name).read_text().splitlines()), strict=True)
        graph = dataset.graph(name)
        different = (
            abs(graph - sparse.csr_array((values, np.transpose(pairs)), graph.shape)) > 1e-5 * graph.max()
        )
        print(f"{name}: {different.nnz:,} of {graph.nnz:,} edges differ")
    header("An element for each event", "prepare", "Ratio")
    row(theirs, ours, f"{theirs.seconds / ours.seconds:.1f}x")


def sizes(folder: Path) -> None:
    header("Events", "Users", "Items", "prepare", "Microseconds an event")
    for shop in (scaled(10_000_000), INDUSTRIAL):
        events, _ = shop.write(folder)
        cost = timed("prepare", events, "--out", folder / "dataset")
        data = Dataset(str(folder / "dataset")).manifest
        row(
            f"{data.kept:,}",
            f"{data.users:,}",
            f"{data.items:,}",
            cost,
            f"{1e6 * cost.seconds / data.kept:.2f}",
        )


def models(folder: Path, *names: str) -> None:
    """On the dataset that `sizes` left."""
    header("Model", "train, 2,000 steps")
    for model in names or ("desmil", "dcrec", "sasrec"):
        row(
            model,
            timed(
                "train",
                folder / "dataset",
                "--out",
                folder / model,
                "--model",
                model,
                "--set",
                "max_steps=2000",
            ),
        )
    print("\nexport:", timed("export", folder / model, "--out", folder / "releases", "--allow-held-out"))
    print("One request:", request_latency(folder / "releases", INDUSTRIAL.items))


if __name__ == "__main__":
    {"beam": beam, "sizes": sizes, "models": models}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
