"""New items in a release, and `shortlist update`."""

import shutil

import faiss
import numpy as np
import pandas as pd
import pytest

from shortlist import jobs
from shortlist.jobs import UserError
from shortlist.jobs.workflow.nightly import Job
from shortlist.serving.answers import Request, answer, similar
from shortlist.serving.index import choice as index_choice
from shortlist.serving.release import load_release
from tests.helpers import snapshot
from tests.models.test_saved_model import in_cpp_runtime
from tests.serving.servers import eventually, service


@pytest.fixture(scope="module")
def products(shop):
    return pd.read_parquet(shop[1])


@pytest.fixture
def releases(job, tmp_path):
    return shutil.copytree(job / "releases", tmp_path / "releases")


def with_twin(products, of="sku-3", item_id="twin"):
    return pd.concat([products, products[products.item_id == of].assign(item_id=item_id)])


def ids(reply):
    return [item.id for item in reply.items]


def test_every_item_of_the_file_can_be_listed_and_new_ones_have_their_own_slice(job, products):
    release = load_release(job / "releases")
    assert set(ids(answer(release, Request(history=["sku-3"], n=1_000, keep_seen=True)))) == set(
        products.item_id
    )
    assert release.vocabulary.trained < len(products)
    assert "new items" in (job / "report.html").read_text()


def test_an_update_adds_an_item_that_is_listed_found_and_understood(releases, products):
    before, old = snapshot(releases / "1"), load_release(releases)
    changed = with_twin(products[products.item_id != "sku-377"]).replace({"brand": {"Birchlite": "Renamed"}})
    assert jobs.update(releases, items=changed) == releases / "2"
    release, twin = load_release(releases), Request(history=["sku-9", "twin"], n=300)
    assert (snapshot(releases / "1"), release.manifest.update_of) == (before, 1)
    assert release.vocabulary.lookup(["sku-377"]) == [-1] != old.vocabulary.lookup(["sku-377"])

    assert "twin" in ids(similar(release, "sku-3", 3))
    assert "sku-3" in ids(similar(release, "twin", 3))
    assert answer(release, twin).unknown == 0
    renamed = answer(release, Request(history=[], n=999, filter={"brand": "Renamed"}))
    assert set(ids(renamed)) == set(changed.item_id[changed.brand == "Renamed"]) != set()
    # The SavedModel itself reads the new item as the one that it is most like, as TF Serving would run it.
    found = in_cpp_runtime(
        releases / "2", [[""] * 4 + ["sku-9", item] for item in ("twin", "sku-3", "sku-377")]
    )
    np.testing.assert_array_equal(found["interests"][0], found["interests"][1])
    assert found["known"] == [2, 2, 1]


def test_a_renamed_title_column_is_still_a_feature_and_is_remembered(releases, products):
    renamed = with_twin(products).rename(columns={"title": "label"})
    jobs.update(releases, items=renamed, title_col="label")
    jobs.update(releases, items=renamed)
    release = load_release(releases)
    assert release.vocabulary.table["title"].null_count == 0
    assert release.vocabulary.texts[release.retriever.catalogue.stand_ins[-1]] == "sku-3"


def test_an_update_with_the_same_file_changes_no_list(releases, products):
    old, request = load_release(releases), Request(history=["sku-3", "sku-370"], n=1_000)
    jobs.update(releases, items=products)
    assert answer(load_release(releases), request).items == answer(old, request).items


def test_dead_stock_does_not_flood_the_lists(releases, products):
    def share_of_new_items():
        release = load_release(releases)
        lists = [ids(answer(release, Request(history=[f"sku-{item}"], n=20))) for item in range(0, 200, 5)]
        return np.mean(np.array(release.vocabulary.lookup(np.ravel(lists))) >= release.vocabulary.trained)

    before = share_of_new_items()
    jobs.update(
        releases,
        items=pd.concat([products, *(products.assign(item_id=f"{n}" + products.item_id) for n in range(10))]),
    )
    assert share_of_new_items() < before + 0.1


def test_an_update_keeps_the_index_in_step(job, products, tmp_path, monkeypatch):
    monkeypatch.setattr(index_choice, "ALWAYS_EXACT", 0)
    jobs.export(job / "final/run", tmp_path, recall_target=0.5)
    jobs.update(tmp_path, items=with_twin(products[:-5]))
    exact, index = load_release(tmp_path).retriever, faiss.read_index(str(tmp_path / "2/index.faiss"))
    (inner := faiss.extract_index_ivf(index)).make_direct_map()
    vectors, stored = exact.index_vectors(), inner.reconstruct_n(0, inner.ntotal)
    np.testing.assert_allclose(stored[:, :16], vectors[:, :16], atol=0.3)
    assert np.corrcoef(stored[:, 16], vectors[:, 16])[0, 1] > 0.99


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda products: products[:100], "has 100 of the trained items"),
        (lambda products: products.drop(columns="price"), r"lacks columns .*\(price\)"),
        (lambda products: products.assign(price=products.price.astype(str) + " each"), "price .* holds text"),
    ],
)
def test_a_file_that_looks_incomplete_is_refused_unless_forced(releases, products, change, cause):
    with pytest.raises(UserError, match=cause):
        jobs.update(releases, items=change(products))
    assert jobs.update(releases, items=change(products), force=True).name == "2"


def test_a_service_takes_up_an_update_and_old_updates_are_pruned(counting_job, shortlist, tmp_path):
    releases, products = counting_job / "releases", pd.read_csv(tmp_path / "items.csv")
    with_twin(products).to_csv(tmp_path / "next.csv", index=False)
    with service(releases) as client:
        assert client.get("/v1/similar?id=twin").status_code == 404
        for _ in range(3):
            assert (
                shortlist("update", releases, "--items", tmp_path / "next.csv", "--keep-releases", 2)[0] == 0
            )
        eventually(lambda: client.ask(history=["twin"])["release"] == 4)
        assert client.ids(history=[], allow=["twin", "sku-5"]) == ["twin"], "sku-5 was dropped in training"
    assert [listed.number for listed in jobs.releases(releases)] == [1, 3, 4]


@pytest.fixture
def counting_job(shop, products, tmp_path):
    products.to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "drop").write_text("sku-5\n")
    night(shop, tmp_path, days=340)
    return tmp_path / "job"


def night(shop, folder, days):
    events = pd.read_parquet(shop[0])
    log = events[events.timestamp < events.timestamp.min() + days * 86_400]
    return jobs.run(
        log, out=folder / "job", items=folder / "items.csv", model="neighbours", drop_items=folder / "drop"
    )


def test_the_next_night_continues_from_an_update_even_one_made_meanwhile(
    counting_job, shop, products, tmp_path, monkeypatch
):
    jobs.update(counting_job / "releases", items=with_twin(products))
    assert night(shop, tmp_path, days=340).status == "unchanged"

    refit = Job._refit
    monkeypatch.setattr(
        Job, "_refit", lambda *given: jobs.update(counting_job / "releases", items=products) and refit(*given)
    )
    outcome = night(shop, tmp_path, days=366)
    assert (outcome.status, outcome.warm_start, outcome.release.name) == ("published", True, "4")


@pytest.mark.parametrize("has_header", [True, False])
def test_no_user_or_event_column_of_a_log_reaches_a_release(shop, products, tmp_path, has_header):
    events, log = (
        pd.read_parquet(shop[0]).merge(products[["item_id", "title", "brand"]]),
        tmp_path / "log.csv",
    )
    events.assign(contact=events.user_id + "@example.com", order_id=events.index).to_csv(
        log, index=False, header=has_header
    )
    names = {
        "columns": "user,item,time,a,b,contact,c",
        "item_columns": "who,item_id,when,title,brand,contact,c",
    }
    options = {"model": "popular", "split": "none", "where": "contact!=shopper-7@example.com"}
    release = jobs.run(log, out=tmp_path / "job", items=log, **options, **{} if has_header else names).release
    for folder in (release, jobs.update(release.parent, items=log, force=True)):
        assert pd.read_feather(folder / "attributes.arrow").columns.tolist() == ["item_id", "title", "brand"]
        assert not any(b"shopper" in content for content in snapshot(folder).values() if content)
