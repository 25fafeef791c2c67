"""A simulated catalogue of 380,000 items: what content costs a step and rules a request, and `update`.

Usage: python -m benchmarks.catalogue WORK_FOLDER [step] [rules] [update]. A release there is used again.
"""

import json
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import header, row, step_milliseconds, timed
from benchmarks.load import generate
from shortlist.core.dataset import Dataset
from shortlist.core.environment import claim_process
from shortlist.pipelines.simulated import Shop
from shortlist.serving.answers import Request, answer_all
from shortlist.serving.release import Release, load_release
from tests.serving.servers import eventually, service

SHOP = Shop(users=603_668, items=380_000, events=8_898_041, new_share=0)
REQUESTS, SECONDS = 4_000, 6

type Body = dict[str, Any]


def build(work: Path) -> None:
    events, items = SHOP.write(work)
    print("prepare:", timed("prepare", events, "--items", items, "--out", work / "dataset"))
    steps = ["--set", "max_steps=2000", "--set", "validate_every=2000"]
    print("train:", timed("train", work / "dataset", "--out", work / "run", *steps))
    print("export:", timed("export", work / "run", "--out", work / "releases", "--allow-held-out"))


def step(work: Path) -> None:
    from shortlist.jobs.workflow.run_artefact import Run
    from shortlist.models.inputs.data import PreparedData
    from shortlist.models.training.loop import compiled_steps, create_model

    class IdsAlone(PreparedData):
        def content(self) -> None:
            return None

    claim_process()
    run, steppers = Run.open(work / "run"), []
    for data in (IdsAlone(run.dataset), PreparedData(run.dataset)):
        model = create_model(data.item_count, run.config)
        steppers.append(compiled_steps(model, model.batches(data)))
    ids, content = np.median([[step_milliseconds(each, 75) for each in steppers] for _ in range(3)], axis=0)
    print(f"A step: {ids:.1f} ms with ids alone, and {content:.1f} with content: {content / ids:.2f} times")


def plain_bodies(work: Path) -> list[Body]:
    dataset = Dataset(str(work / "dataset"))
    histories = dataset.cases("test", REQUESTS).with_history().sample(REQUESTS).histories.known()
    return [
        {"history": dataset.full_vocabulary.texts[items].tolist()} for items in histories.tolist() if items
    ]


def encoded(bodies: list[Body]) -> list[bytes]:
    return [json.dumps(body).encode() for body in bodies]


def rule_makers(products: pd.DataFrame) -> dict[str, Callable[[], Body]]:
    """Each call of a maker draws other values, so hardly two requests have the same rule."""
    rng, brands, categories = np.random.default_rng(0), products.brand.unique(), products.category.unique()
    prices = {key: np.sort(group) for key, group in products.groupby(["brand", "category"]).price}
    shelves = list(prices)
    prices |= {key: np.sort(group) for key, group in products.groupby("brand").price} | {
        None: np.sort(products.price)
    }

    def prices_of(group: object, count: float) -> dict[str, float]:
        first = rng.integers(len(prices[group]) - int(count))
        return {"gte": prices[group][first] - rng.random() / 2, "lte": prices[group][first + int(count)]}

    def narrow() -> Body:
        brand, category = shelves[rng.integers(len(shelves))]
        return {
            "filter": {
                "brand": brand,
                "category": category,
                "price": prices_of((brand, category), 1e-4 * len(products) / 4),
            }
        }

    def store() -> str:
        return str(rng.choice(["north", "south", "east", "west"]))

    return {
        "none": dict,
        "filter, about 30%": lambda: {
            "filter": {"stores": store(), "price": prices_of(None, 0.49 * len(products))}
        },
        "filter, about 5%": lambda: {
            "filter": {
                "stores": store(),
                "category": rng.choice(categories),
                "price": prices_of(None, 0.74 * len(products)),
            }
        },
        "filter, about 1%": lambda: {
            "filter": {
                "brand": (brand := rng.choice(brands)),
                "price": prices_of(brand, 0.0095 * len(products)),
            }
        },
        "filter, about 0.02%": narrow,
        "one boost": lambda: {"boost": [{"filter": {"brand": rng.choice(brands)}, "by": rng.random()}]},
        "two of a brand": lambda: {"max_per": {"brand": 2}, "n": 20},
    }


def recall(release: Release, bodies: list[Body]) -> float:
    """The share of exact search's lists that the served ones keep."""
    exact, requests = (
        replace(release, retriever=release.retriever.with_index(None)),
        [Request(**body) for body in bodies],
    )
    found, wanted = (
        [{item.id for item in reply.items} for reply in answer_all(each, requests)]
        for each in (release, exact)
    )
    assert list(map(len, found)) == list(map(len, wanted))
    return sum(len(ours & theirs) for ours, theirs in zip(found, wanted, strict=True)) / sum(map(len, wanted))


def rules(work: Path) -> None:
    release, plain, cases = load_release(work / "releases"), plain_bodies(work), {}
    for name, make in rule_makers(pd.read_parquet(work / "items.parquet")).items():
        bodies = json.loads(json.dumps([body | make() for body in plain]))
        masks = (
            release.attributes.passing(Request(**body).filter or {}, release.allowed.mask)
            for body in bodies[:200]
        )
        cases[name] = (
            encoded(bodies),
            f"{np.mean([mask.mean() for mask in masks]):.3%}",
            recall(release, bodies[:200]),
        )
    header("Rule", "Items allowed", "Share of the exact list", "Requests a second", "Of the rate with none")
    with service(work / "releases", workers=2) as client:
        eventually(lambda: client.log().count("is live") == 2)
        rates = {name: [] for name in cases}
        for _ in range(3):
            for name, (bodies, *_) in cases.items():
                load = generate(client.base_url.port, bodies, SECONDS / 3)
                assert set(load.statuses) == {200}, load.statuses
                rates[name].append(load.rate)
    for name, (_, share, kept) in cases.items():
        rate = np.median(rates[name])
        row(name, share, f"{kept:.3f}", f"{rate:,.0f}", f"{rate / np.median(rates['none']):.2f}")


def update(work: Path) -> None:
    """Every price changes, and 10,000 items are added. Once on an idle machine, and once beside a service."""
    products, releases, bodies = (
        pd.read_parquet(work / "items.parquet"),
        work / "releases",
        plain_bodies(work),
    )
    added = products.sample(10_000, random_state=0)
    added = added.assign(item_id="new-" + added.item_id, title=added.title + " II")
    pd.concat([products, added]).assign(price=lambda table: table.price + 1).to_csv(
        work / "next.csv", index=False
    )
    try:
        print("update:", timed("update", releases, "--items", work / "next.csv"))
        print(f"Its lists keep {recall(load_release(releases), bodies[:200]):.3f} of the exact ones")
        shutil.rmtree(releases / "2")
        with service(releases, workers=2) as client, ThreadPoolExecutor(1) as pool:
            eventually(lambda: client.log().count("is live") == 2)
            loading = pool.submit(generate, client.base_url.port, encoded(bodies), 45, rate=100)
            print("update, beside the service:", timed("update", releases, "--items", work / "next.csv"))
            load = loading.result()
            assert client.log().count("Release 2 is live") == 2
            assert client.ask(history=[added.item_id.iloc[0]])["unknown"] == 0
            print(f"Replies at 100 a second: {dict(load.statuses)}, p99 {load.milliseconds(0.99):.0f} ms")
    finally:
        shutil.rmtree(releases / "2", ignore_errors=True)


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]), {part.__name__: part for part in (step, rules, update)}
    if not (folder / "releases").exists():
        build(folder)
    for asked in sys.argv[2:] or parts:
        parts[asked](folder)
