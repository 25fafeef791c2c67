"""Each command and the endpoint, on simulated logs of two sizes and on one with a bot."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import header, request_latency, row, timed
from shortlist.pipelines.simulated import Shop

SHOPS = {
    "100k events, 3k items": Shop(users=7_000, items=3_000, events=100_000, seed=1),
    "1.5M events, 60k items": Shop(users=100_000, items=60_000, events=1_500_000, seed=1),
}


def main() -> None:
    header(
        "Log", "prepare", "train, 1,000 steps", "evaluate", "export", "recommend, all users", "One request"
    )
    for name, shop in SHOPS.items():
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            events, _ = shop.write(work)
            costs = [
                timed("prepare", events, "--out", work / "dataset"),
                timed("train", work / "dataset", "--out", work / "run", "--set", "max_steps=1000"),
                timed("evaluate", work / "run"),
                timed("export", work / "run", "--out", work / "releases", "--allow-held-out"),
                timed("recommend", work / "releases", "--events", events, "--out", work / "out.parquet"),
            ]
            row(name, *costs, request_latency(work / "releases", shop.items))

    with tempfile.TemporaryDirectory() as folder:
        events, _ = Shop(users=35_000, items=60_000, events=500_000, seed=1).write(Path(folder))
        rng = np.random.default_rng(0)
        bot = {
            "user_id": ["bot"] * 1_000_000,
            "item_id": [f"sku-{item}" for item in rng.integers(60_000, size=1_000_000)],
            "timestamp": rng.choice(pq.read_table(events)["timestamp"].to_numpy(), 1_000_000),
        }
        pq.write_table(pa.table(bot), f"{folder}/bot.parquet")
        cost = timed("prepare", events, f"{folder}/bot.parquet", "--out", f"{folder}/dataset")
        row("1.5M events, 1M of them one user's", cost, *[""] * 5)


if __name__ == "__main__":
    main()
