"""Each command, its Python function and the endpoints, on simulated logs of two sizes."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import header, request_latency, row, timed
from shortlist import jobs
from shortlist.pipelines.simulated import Shop

SHOPS = [
    Shop(users=7_000, items=3_000, events=100_000, seed=1),
    Shop(users=100_000, items=60_000, events=1_500_000, seed=1),
]
SHORT, STEPS = {"max_steps": 500}, "--set=max_steps=500"


def main(work: Path, shop: Shop) -> None:
    events, items = shop.write(work)
    dataset, run, releases, lists = (work / name for name in ("dataset", "run", "releases", "lists.parquet"))
    calls: dict[tuple[object, ...], Callable[[], object]] = {
        ("prepare", events, "--items", items, "--out", dataset): lambda: jobs.prepare(
            events, work / "again", items=items
        ),
        ("train", dataset, "--out", run, STEPS): lambda: jobs.train(dataset, work / "other", settings=SHORT),
        ("tune", dataset, "--out", work / "study", "--trials=1", STEPS): lambda: jobs.tune(
            dataset, work / "second-study", trials=1, settings=SHORT
        ),
        ("evaluate", run): lambda: jobs.evaluate(run),
        ("report", run): lambda: jobs.report(run),
        ("compare", run, work / "other"): lambda: jobs.compare([run, work / "other"]),
        ("export", run, "--out", releases, "--allow-held-out"): lambda: jobs.export(
            run, releases, allow_held_out=True
        ),
        ("releases", releases): lambda: jobs.releases(releases),
        ("recommend", releases, "--events", events, "--out", lists): lambda: jobs.recommend(
            releases, events, lists
        ),
        ("run", events, "--out", work / "job", STEPS): lambda: jobs.run(
            events, out=work / "second-job", settings=SHORT
        ),
    }
    header(f"{shop.events:,} events, {shop.items:,} items", "Command", "Python")
    for command, function in calls.items():
        cost, started = timed(*command), time.monotonic()
        function()
        row(command[0], cost, f"{time.monotonic() - started:.1f} s")
    print(request_latency(releases, shop.items), "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # The functions are timed with their libraries loaded and the retriever's loops compiled.
        jobs.run(out=folder, settings={"max_steps": 1}, refit=False)
    for shop in SHOPS:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(folder), shop)
