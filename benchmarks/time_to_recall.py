"""How soon default DESMIL, without the blend, reaches the best validation recall of torch-rechub's ComiRec.

Usage: python -m benchmarks.time_to_recall PEER_PYTHON, an interpreter that has torch-rechub.
Both clocks count training only, not validation; ours includes building and compiling the model.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import header, real_log, row
from shortlist.core.dataset import Cases, Dataset
from shortlist.core.ragged import Ragged
from shortlist.evaluation.metrics import Scorer, measure
from shortlist.jobs import prepare
from shortlist.jobs.workflow.run_artefact import catalogue_of, exact_retriever
from shortlist.models import DESMIL
from shortlist.models.dataset import read_shard
from shortlist.models.inputs.data import PreparedData
from shortlist.models.live import LiveEncoder
from shortlist.models.training.loop import compiled_steps
from shortlist.serving.retrieval.blend import Blend

PEERS = {
    "its example's settings": {"dim": 16, "history": 50, "negatives": 3, "sharpen": 1.0},
    # The library takes a temperature but never applies it, which holds it back.
    "strengthened": {"dim": 64, "history": 20, "negatives": 20, "sharpen": 10.0},
}
PATIENCE, MAX_EPOCHS = 3, 30


def write_peer_input(dataset: Dataset, cases: Cases, work: str) -> None:
    [path] = dataset.record_paths
    users, _ = read_shard(path)
    starts = users.offsets[users.rows]
    at = np.flatnonzero(np.arange(len(starts)) > starts)
    np.savez(
        f"{work}/peer-input.npz",
        histories=Ragged.from_spans(users.values, starts[at], at).padded(50),
        targets=users.values[at],
        valid=cases.histories.padded(50),
        counts=dataset.vocabulary.counts,
    )


def peer_best(python: str, settings: dict[str, float], cases: Cases, work: str) -> tuple[float, float, int]:
    """The peer's best recall, and the seconds and epochs that it took to get there."""
    command = [python, Path(__file__).with_name("peer_comirec.py"), work, json.dumps(settings)]
    best = (0.0, 0.0, 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as peer:
        for epoch, line in enumerate(peer.stdout, 1):
            vectors = np.load(f"{work}/peer-output.npz")
            scores = np.max(
                [part @ vectors["items"].T for part in vectors["interests"].swapaxes(0, 1)], axis=0
            )
            top = np.argpartition(scores, -51)[:, -51:]
            recall = Scorer(top, cases).metrics(np.take_along_axis(scores, top, 1))["recall@50"]
            if recall > best[0]:
                best = recall, float(line), epoch
            if epoch in (best[2] + PATIENCE, MAX_EPOCHS):
                return best
            print(file=peer.stdin, flush=True)
    sys.exit(f"The peer stopped early; run {' '.join(map(str, command))} to see why.")


def our_seconds(dataset: Dataset, cases: Cases, goal: float) -> float:
    catalogue = catalogue_of(dataset)
    started = time.monotonic()
    model = DESMIL(dataset.manifest.items)
    model.start_from_graph(PreparedData(dataset))
    take_steps = compiled_steps(model, model.batches(dataset))
    seconds = time.monotonic() - started
    encoder = LiveEncoder(model.encoder)
    for _ in range(200):
        started = time.monotonic()
        take_steps(50)
        seconds += time.monotonic() - started
        if measure(exact_retriever(catalogue, Blend(keep_seen=True), encoder), cases)["recall@50"] >= goal:
            return seconds
    return float("inf")


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        prepare(real_log("beauty"), f"{work}/dataset", split="users")
        dataset = Dataset(f"{work}/dataset")
        cases = dataset.cases("valid")
        write_peer_input(dataset, cases, work)
        header("torch-rechub ComirecSA", "Its best Recall@50", "Its seconds", "Our seconds", "Ratio")
        for name, settings in PEERS.items():
            recall, theirs, epochs = peer_best(python, settings, cases, work)
            ours = our_seconds(dataset, cases, recall)
            row(
                name,
                f"{recall:.4f}",
                f"{theirs:.1f} ({epochs} epochs)",
                f"{ours:.1f}",
                f"{theirs / ours:.1f}x",
            )


if __name__ == "__main__":
    main(sys.argv[1])
