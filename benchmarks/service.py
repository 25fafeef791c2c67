"""The service beside a plain one, on a simulated shop: throughput, latency, overload and swaps.

Usage: python -m benchmarks.service 368k|1.2M WORK_FOLDER. A release that is already there is used again.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import faiss
import httpx
import numpy as np
import psutil

from benchmarks.common import header, row, timed
from benchmarks.load import Load, generate
from shortlist.core.dataset import Dataset
from shortlist.core.ragged import Ragged
from shortlist.pipelines.simulated import Shop
from shortlist.serving.index.choice import kept_shares
from shortlist.serving.release import Release, load_release
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.retriever import Model, Retriever
from tests.serving.servers import Service, eventually, free_port, running, service

# The rarest items are never drawn, so a catalogue is larger than the release is to be.
SHOPS = {
    "368k": Shop(users=603_668, items=380_000, events=8_898_041),
    "1.2M": Shop(users=900_000, items=1_400_000, events=13_000_000),
}
PEER_RECALL, SECONDS = 0.96, 6


def build(shop: Shop, work: Path) -> None:
    events, _ = shop.write(work)
    timed("prepare", events, "--out", work / "dataset")
    steps = ["--set", "max_steps=2000", "--set", "validate_every=2000"]
    timed("train", work / "dataset", "--out", work / "run", "--model=sasrec", *steps)
    print("export:", timed("export", work / "run", "--out", work / "releases", "--allow-held-out"))


def peer_indexes(release: Release, histories: Ragged, work: Path) -> dict[str, float]:
    """Writes a flat index, and an IVF with the fewest probes that keep 96% of its merged top 50."""
    model = release.retriever.model
    exact = Retriever(
        release.retriever.catalogue, Blend(keep_seen=True), Model(model.encoder, model.item_vectors)
    )
    wanted, interests = exact.retrieve(histories, 50).item_index, exact.interests(histories)
    for kind in ("Flat", "IVF1024,Flat"):
        index = faiss.index_factory(interests.shape[2], kind, faiss.METRIC_INNER_PRODUCT)
        index.train(model.item_vectors)
        index.add(model.item_vectors)
        faiss.write_index(index, str(work / kind))
    for index.nprobe in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256):
        found = index.search(interests.reshape(-1, interests.shape[2]), 50)[1].reshape(len(histories), -1)
        recall = Ragged.from_padded(found).holds(wanted).mean()
        if recall >= PEER_RECALL:
            break
    faiss.write_index(index, str(work / kind))
    print(f"The plain IVF has {index.nprobe} probes\n")
    return {"Flat": 1.0, kind: recall}


def peer_load(work: Path, kind: str, bodies: list[bytes]) -> Load:
    port = free_port()
    threads = dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1")
    environment = os.environ | threads | {"RELEASE": str(work / "releases/1"), "INDEX": str(work / kind)}
    command = f"-m uvicorn benchmarks.peer_service:app --port {port} --workers 2 --no-access-log"
    with running([sys.executable, *command.split()], env=environment, stderr=subprocess.DEVNULL):

        def is_up() -> bool:
            with suppress(httpx.HTTPError):
                return httpx.get(f"http://127.0.0.1:{port}/openapi.json", trust_env=False).is_success
            return False

        eventually(is_up)
        generate(port, bodies, 3)
        return generate(port, bodies, SECONDS)


def gigabytes(client: Service) -> str:
    """Shared pages count once."""
    workers = psutil.Process(client.process.pid).children()
    return f"{sum(worker.memory_full_info().pss for worker in workers) / 2**30:.2f} GB"


def show(name: str, recall: float, load: Load) -> None:
    assert set(load.statuses) == {200}, load.statuses
    row(
        name,
        f"{recall:.3f}",
        f"{load.rate:,.0f}",
        *(f"{load.milliseconds(share):.1f}" for share in (0.5, 0.99)),
    )


def stress(client: Service, releases: Path, bodies: list[bytes], rate: float) -> None:
    port, before = client.base_url.port, gigabytes(client)
    overload = generate(port, bodies, SECONDS, connections=3_000)
    after, recovered = gigabytes(client), generate(port, bodies, 3, rate=rate)
    print(f"\n3,000 connections: {dict(overload.statuses)}; memory {before} before and {after} after")
    print(f"Then at half load: {dict(recovered.statuses)}, p99 {recovered.milliseconds(0.99):.1f} ms")

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(generate, port, bodies, 12, rate=rate / 2)
        for number in (2, 3, 4):
            shutil.copytree(releases / "1", releases / "next", copy_function=os.link).rename(
                releases / str(number)
            )
            time.sleep(4)
    swapping = loading.result()
    print(
        f"3 swaps at a quarter load: {dict(swapping.statuses)}, p99 {swapping.milliseconds(0.99):.1f} ms, "
        f"release {client.get('/readyz').json()['release']}, memory {gigabytes(client)}"
    )


def main(size: str, work: Path) -> None:
    releases = work / "releases"
    if not releases.exists():
        build(SHOPS[size], work)
    release = load_release(releases)
    print(release.manifest.model_dump_json(include={"items", "blend", "index"}))
    histories = (
        Dataset(str(work / "dataset")).cases("test", 5_000).with_history().sample(5_000).histories.known()
    )
    histories, texts, sample = (
        histories.take(np.flatnonzero(histories.lengths)),
        release.vocabulary.texts,
        np.arange(500),
    )
    # Each request excludes the ten items that it would otherwise get first.
    excluded = release.retriever.retrieve(histories, 10).item_index
    bodies = [
        json.dumps({"history": texts[history].tolist(), "exclude": texts[exclude].tolist(), "n": 50}).encode()
        for history, exclude in zip(histories.tolist(), excluded, strict=True)
    ]
    served, exact = (
        retriever.retrieve(histories.take(sample), 50, Ragged.from_padded(excluded[sample])).item_index
        for retriever in (release.retriever, release.retriever.with_index(None))
    )
    recall = kept_shares(served, Ragged.from_padded(exact)).mean()

    peers = peer_indexes(release, histories.take(sample), work)
    header("Service", "Recall", "Requests a second", "Median ms", "p99 ms")
    for kind, peer_recall in peers.items():
        show(f"plain, {kind}", peer_recall, peer_load(work, kind, bodies))
    try:
        with service(releases, workers=2) as client:
            eventually(lambda: client.log().count("is live") == 2)
            generate(client.base_url.port, bodies, 2)
            show("Shortlist", recall, full := generate(client.base_url.port, bodies, SECONDS))
            show(
                "at half that load",
                recall,
                generate(client.base_url.port, bodies, SECONDS, rate=full.rate / 2),
            )
            stress(client, releases, bodies, full.rate / 2)
    finally:
        for number in (2, 3, 4):
            shutil.rmtree(releases / str(number), ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
