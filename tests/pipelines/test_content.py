"""From an item file to a dataset's new items, features and graph of similar items."""

import logging
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from shortlist.jobs import UserError, prepare
from shortlist.models.dataset import open_dataset
from shortlist.pipelines.content import nearest
from shortlist.pipelines.content.terms import tf_idf
from shortlist.pipelines.content.text_encoder import encode_items
from shortlist.pipelines.content.vectors import ContentVectors, principal_components, unit_rows
from tests.helpers import write_csv

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def products(shop):
    return pd.read_parquet(shop[1])


def prepared(log, folder, items, **options):
    prepare(log, folder, items=items, **{"split": "none"} | options)
    return open_dataset(folder)


def new_ids(dataset):
    return dataset.full_vocabulary.item_ids[dataset.manifest.items :].to_pylist()


def test_tf_idf_is_the_formula_with_weights_from_the_trained_items_alone():
    found = tf_idf(pa.array(["Red kite, red!", "Blue KITE", None, "red mug"]), "words", trained=3).toarray()
    red = blue = math.log(4 / 1.5)
    kite, mug = math.log(4 / 2.5), math.log(4 / 0.5)
    lengths = [[math.hypot(red, kite)], [math.hypot(blue, kite)], [1], [math.hypot(red, mug)]]
    np.testing.assert_allclose(
        found * lengths, [[red, kite, 0], [0, kite, blue], [0, 0, 0], [red, 0, 0]], 1e-5
    )


@pytest.mark.parametrize(
    "titles",
    [
        ["赤いコーヒーカップ", "青いコーヒーカップ", "赤い自転車"],
        ["Красная кофейная чашка", "КОФЕЙНАЯ ЧАШКА, синяя", "Красная машина"],
        ["ถ้วยกาแฟสีแดง", "ถ้วยกาแฟสีฟ้า", "จักรยานแดง"],
        ["लाल कॉफ़ी कप", "नीला कॉफ़ी कप", "लाल साइकिल"],
    ],
)
def test_two_coffee_cups_are_more_alike_than_two_red_things_in_any_script(titles):
    vectors = tf_idf(pa.array(titles), "words", trained=3).toarray()
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] > vectors[1] @ vectors[2]


@pytest.mark.parametrize(("terms", "width"), [(60, 0), (0, 8), (60, 8)])
def test_the_nearest_items_are_those_of_the_highest_cosine(terms, width, monkeypatch):
    monkeypatch.setattr(nearest, "_BLOCK", 64)
    rng = np.random.default_rng(0)
    dense = unit_rows(
        np.hstack(
            [rng.random((200, terms)) * (rng.random((200, terms)) < 0.15), rng.normal(size=(200, width))]
        )
    )
    content = ContentVectors(sparse.csr_array(dense[:, :terms]), dense[:, terms:].copy())
    cosines = dense @ dense[:150].T - 9 * np.eye(200, 150)
    expected = np.where(cosines >= np.sort(cosines)[:, [-nearest.NEAREST]], cosines, 0).clip(0)
    np.testing.assert_allclose(nearest.nearest_trained(content, 150).toarray(), expected, atol=1e-5)
    np.testing.assert_allclose(
        nearest.nearest_trained(content, 150, 150).toarray(), expected[150:], atol=1e-5
    )


def test_the_components_are_those_of_an_exact_svd_half_whitened():
    matrix = np.random.default_rng(0).normal(size=(300, 80)).astype("f4") * 0.9 ** np.arange(80, dtype="f4")
    left, spreads, _ = np.linalg.svd(matrix, full_matrices=False)
    expected, found = unit_rows(left[:, :10] * spreads[:10] ** 0.5), principal_components(matrix, 300, 10)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)


def test_ids_dates_and_noise_are_not_learned_from_and_prepare_says_what_is(shop, products, tmp_path, caplog):
    rng, count = np.random.default_rng(0), len(products)
    items = products.assign(
        asin=[f"B{at:09}" for at in range(count)],
        barcode=4_000_000_000_000 + np.arange(count),
        launched="2026-03-01",
        aisle=rng.choice(list("ABC"), count),
        image=list(np.eye(8)[np.arange(count) % 6] + rng.normal(0, 0.1, (count, 8))),
    )
    with caplog.at_level(logging.INFO, "shortlist"):
        dataset = prepared(shop[0], tmp_path, items)
    assert {feature.column: (feature.kind, feature.is_learned_from) for feature in dataset.features} == {
        "title": ("words", True),
        "category": ("labels", True),
        "brand": ("labels", True),
        "price": ("number", True),
        "stores": ("labels", False),
        "aisle": ("labels", False),
        "image": ("vector", True),
    }
    assert (
        "Features: title as words, category as labels, brand as labels, price as number, image" in caplog.text
    )
    assert [each.column for each in prepared(shop[0], tmp_path, items, feature_cols="ASIN").features] == [
        "asin"
    ]
    assert prepared(shop[0], tmp_path, items, feature_cols="none").content() is None
    with pytest.raises(UserError, match=r"'colour', which is no column.* brand"):
        prepared(shop[0], tmp_path, items, feature_cols="colour")


def test_dead_stock_changes_nothing_that_a_model_learns_and_shuffled_content_is_not_used(
    shop, products, tmp_path
):
    content = prepared(shop[0], tmp_path / "plain", products).content()
    dead = products.assign(item_id="old-" + products.item_id, title=products.title + " mark 1", price=1.5)
    with_dead = prepared(shop[0], tmp_path / "dead", pd.concat([dead, products]))
    np.testing.assert_array_equal(with_dead.content(), content)
    assert set(dead.item_id) <= set(new_ids(with_dead))
    shuffled = products.assign(item_id=np.random.default_rng(0).permutation(products.item_id))
    assert prepared(shop[0], tmp_path / "shuffled", shuffled).content() is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["7", "8", "GIFTCARD"]),
        ({"drop_items": "GIFTCARD\n3\n"}, ["7", "8"]),
        ({"where": "sku!=3|7"}, ["8", "GIFTCARD"]),
        ({"min_item_events": 2}, []),
    ],
)
def test_an_item_that_a_filter_removes_does_not_come_back_as_new(tmp_path, options, expected):
    log = write_csv(tmp_path / "log.csv", zip("uuvvv", "12123", strict=True), ["user", "sku"])
    items = pd.DataFrame({"sku": ["1.0", "2.0", "3", "7", "8.0", "GIFTCARD", "Total"], "title": "Kite"})
    if "drop_items" in options:
        (tmp_path / "drop").write_text(options["drop_items"])
        options = {"drop_items": tmp_path / "drop"}
    assert new_ids(prepared(log, tmp_path / "dataset", items, **options)) == expected


def test_held_out_events_on_new_items_are_targets(tmp_path):
    log = write_csv(tmp_path / "log.csv", zip("uuuuvvvv", "abcdbacx", strict=True), ["user", "item"])
    dataset = prepared(
        log, tmp_path / "dataset", pd.DataFrame({"item": list("dcba"), "title": "Kite"}), split="auto"
    )
    assert new_ids(dataset) == ["d", "c"]
    cases = dataset.cases("test")
    assert sorted(zip(cases.histories.last(1).values, cases.targets.values, strict=True)) == [(3, -1), (3, 2)]


def test_a_real_text_encoder_gives_its_published_cosines_and_encodes_only_what_changed(caplog):
    """The sentences and their cosines are the example in the documentation of Sentence Transformers."""
    texts = ["The weather is lovely today.", "It's so sunny outside!", None, "He drove to the stadium."]
    vectors, stored = encode_items(MINI_LM, [pa.array(texts)], [])
    np.testing.assert_allclose(
        (vectors @ vectors.T)[[0, 0, 1, 0], [1, 3, 3, 2]], [0.666, 0.1046, 0.1411, 0], atol=2e-3
    )

    with caplog.at_level(logging.INFO, "shortlist"):
        again, kept = encode_items(MINI_LM, [pa.array([texts[3], "Rain is on its way.", texts[0]])], [stored])
    assert "Encoding 1 of 3 texts" in caplog.text
    np.testing.assert_array_equal(again[[0, 2]], vectors[[3, 0]])
    assert (len(kept), again[1] @ again[2] > again[1] @ again[0]) == (3, True)


def test_a_text_encoder_that_is_no_name_or_folder_is_refused_at_once(shop, tmp_path):
    with pytest.raises(UserError, match="is no folder; give one, or a Hugging Face name"):
        prepare(shop[0], tmp_path, items=shop[1], text_encoder="./minilm")
