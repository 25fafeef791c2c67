"""`filter`, `boost` and `max_per`, beside a plain loop over the whole ranking."""

import json
import operator
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist import jobs
from shortlist.serving.answers import Request, answer, answer_all, bought_together, similar
from shortlist.serving.release import load_release
from shortlist.serving.rules.attributes import Attributes
from shortlist.serving.rules.fields import Rules

COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
RULES = {
    "filter": {"stores": "north", "price": {"lte": 50}},
    "boost": [{"filter": {"category": "Coffee"}, "by": 1.5}],
    "max_per": {"brand": 2},
}


def one_or_some(values):
    return st.sampled_from(values) | st.lists(st.sampled_from(values), max_size=3)


PRICES = [9.99, 14.99, 30, 50.5]
FILTERS = st.fixed_dictionaries(
    {},
    optional={
        "category": one_or_some(["Camping", "Coffee", "Nonesuch"]),
        "stores": one_or_some(["north", "south", "east"]),
        "price": one_or_some(PRICES)
        | st.dictionaries(st.sampled_from([*COMPARISONS]), st.sampled_from(PRICES), min_size=1),
    },
)
REQUESTS = st.fixed_dictionaries(
    {
        "history": st.lists(st.integers(0, 380).map("sku-{}".format), max_size=5),
        "n": st.sampled_from([1, 8, 40]),
        "filter": st.none() | FILTERS,
        "boost": st.lists(
            st.fixed_dictionaries({"filter": FILTERS, "by": st.sampled_from([-50.0, 0.5, 3.0])}), max_size=3
        ),
        "max_per": st.dictionaries(st.sampled_from(["brand", "category", "stores"]), st.sampled_from([1, 3])),
    }
)


@pytest.fixture(scope="module")
def release(job):
    return load_release(job / "releases")


@pytest.fixture(scope="module")
def products(shop):
    return {row["item_id"]: row for row in pq.read_table(shop[1]).to_pylist()}


def values(product, column):
    cell = product[column]
    return cell.split("|") if isinstance(cell, str) else [] if cell is None else [cell]


def passes(product, tests):
    def holds(value, test):
        if isinstance(test, dict):
            return all(COMPARISONS[name](value, bound) for name, bound in test.items())
        return value in (test if isinstance(test, list) else [test])

    return all(
        any(holds(value, test) for value in values(product, key)) for key, test in (tests or {}).items()
    )


def by_the_rules(ranking, products, n, filter, boost, max_per):
    scores = {
        item.id: item.score + sum(each["by"] for each in boost if passes(products[item.id], each["filter"]))
        for item in ranking
        if passes(products[item.id], filter)
    }
    listed, counts = [], Counter()
    for item_id in sorted(scores, key=scores.get, reverse=True):
        keys = [(column, value) for column in max_per for value in values(products[item_id], column)]
        if all(counts[key] < max_per[key[0]] for key in keys):
            listed.append((item_id, pytest.approx(scores[item_id], abs=1e-3)))
            counts.update(keys)
    return listed[:n]


def pairs(reply):
    return [(item.id, item.score) for item in reply.items]


@given(requests=st.lists(REQUESTS, min_size=1, max_size=3))
def test_a_list_is_what_the_rules_give_on_the_whole_ranking(release, products, requests):
    replies = answer_all(release, [Request(**request, explain=True) for request in requests])
    for request, reply in zip(requests, replies, strict=True):
        history, rest = request["history"], {key: request[key] for key in ("n", *RULES)}
        ranking = answer(release, Request(history=history, n=1_000)).items
        assert pairs(reply) == by_the_rules(ranking, products, **rest)
        assert [sum(item.terms.values()) for item in reply.items] == pytest.approx(
            [item.score for item in reply.items], abs=1e-3
        )


@pytest.mark.parametrize(("find", "route"), [(similar, "similar"), (bought_together, "bought-together")])
def test_a_product_page_obeys_them_too(release, products, client, find, route):
    expected = by_the_rules(find(release, "sku-3", 1_000).items, products, 10, **RULES)
    assert pairs(find(release, "sku-3", 10, **RULES)) == expected
    query = {"id": "sku-3", "n": 10} | {name: json.dumps(rule) for name, rule in RULES.items()}
    assert [
        (item["id"], item["score"]) for item in client.get(f"/v1/{route}", params=query).json()["items"]
    ] == expected
    assert client.get(f"/v1/{route}", params={"id": "nonesuch"}).status_code == 404
    assert "filter is not JSON" in client.get(f"/v1/{route}?id=sku-3&filter=brand:a").json()["detail"]


def test_bought_together_lists_what_users_had_with_the_item(tmp_path):
    log = pd.DataFrame(
        {"user": list("uuvvwwxx"), "item": ["tent", "peg"] * 2 + ["tent", "lamp", "mug", "pan"]}
    )
    jobs.run(log, out=tmp_path, model="popular", split="none")
    found = bought_together(load_release(tmp_path / "releases"), "tent", 3).items
    assert [(item.id, item.source) for item in found] == [
        ("peg", "neighbours"),
        ("lamp", "neighbours"),
        ("mug", "popular"),
    ]


def test_the_service_and_the_batch_job_give_pythons_lists(release, client, job, tmp_path, shortlist):
    histories = {"u": ["sku-3", "sku-9"], "v": ["sku-370"], "w": ["unheard of"]}
    requests = [{"history": history, "n": 20} | RULES for history in histories.values()]
    expected = [[item.id for item in answer(release, Request(**request)).items] for request in requests]
    assert list(map(len, expected)) == [20] * 3
    answers = client.post("/v1/recommend/batch", json={"requests": requests}).json()["answers"]
    assert [[item["id"] for item in each["items"]] for each in answers] == expected

    log = pd.DataFrame({"user": histories.keys(), "item": histories.values()}).explode("item")
    log.to_csv(tmp_path / "log.csv", index=False)
    options = [f"--{name.replace('_', '-')}={json.dumps(rule)}" for name, rule in RULES.items()]
    out = tmp_path / "out.parquet"
    assert (
        shortlist(
            "recommend", job / "releases", "--events", tmp_path / "log.csv", "-n", 20, "--out", out, *options
        )[0]
        == 0
    )
    assert pd.read_parquet(out).groupby("user_id").item_id.agg(list).tolist() == expected


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"filter": {"colour": "red"}}, "filter: 'colour' is not a column"),
        ({"filter": {"brand": 5}}, "filter: 'brand' holds text"),
        ({"filter": {"brand": {"gte": 5}}}, "filter: 'brand' holds text"),
        ({"filter": {"price": "cheap"}}, "'price' holds numbers, and 'cheap'"),
        ({"filter": {"price": True}}, "'price' holds numbers"),
        ({"filter": {"price": {"under": 5}}}, "filter.price: "),
        ({"filter": {"price": None}}, "filter.price: "),
        ({"boost": [{"filter": {"Brand": "a"}, "by": 1}]}, "boost.0.filter: 'Brand' is not a column"),
        ({"boost": [{"filter": {}, "by": "1"}]}, "boost.0.by"),
        ({"max_per": {"maker": 2}}, "max_per: 'maker' is not a column"),
        ({"max_per": {"brand": 0}}, "max_per.brand"),
    ],
)
def test_a_mistaken_key_or_type_is_a_422_that_names_it(client, rule, cause):
    reply = client.post("/v1/recommend", json={"history": ["sku-3"]} | rule)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ({"store": "367"}, [1, 1, 0]),
        ({"store": [406, 5]}, [1, 0, 0]),
        ({"store": {"gt": 367}}, [1, 0, 0]),
        ({"in_stock": False}, [0, 1, 0]),
        ({"in_stock": "true"}, [1, 0, 0]),
        ({"tag": "cafe\N{COMBINING ACUTE ACCENT}"}, [1, 1, 0]),
        ({"tag": "café | bar"}, [1, 0, 0]),
        ({"empty": {"gt": 1}}, [0, 0, 0]),
        ({"empty": "a"}, [0, 0, 0]),
    ],
)
def test_a_value_matches_in_each_form_that_a_caller_would_send(tests, expected):
    columns = {"store": [[367.0, 406.0], [367.0], None], "in_stock": [[True], [False], [None]]}
    table = pa.table(columns | {"tag": ["café | bar", "café", None], "empty": pa.nulls(3, pa.string())})
    attributes, tests = Attributes(table), Rules(filter=tests).filter
    attributes.check(tests)
    assert attributes.passing(tests, np.ones(3, bool)).tolist() == expected
