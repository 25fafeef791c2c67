from dataclasses import replace

import numpy as np
import psutil
import pyarrow as pa
import pytest
from scipy import sparse

from shortlist import jobs
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.serving.answers import Request, answer
from shortlist.serving.index import choice as index_choice
from shortlist.serving.index.choice import choose_index
from shortlist.serving.index.exact_search import search_exactly
from shortlist.serving.index.faiss_index import FaissIndex
from shortlist.serving.release import load_release
from shortlist.serving.retrieval.blend import Blend
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.filters import Allowed
from shortlist.serving.retrieval.retriever import Model, Retriever
from tests.helpers import TINY, dataset_of
from tests.serving.servers import HAS_MEMORY_MAPS, has_mapped

ITEMS = 24_000
TUNING, FRESH = (Histories.from_lists([[item] for item in range(first, first + 300)]) for first in (0, 300))


class NearbyEncoder:
    """Two interests, each near some item."""

    def __init__(self, vectors):
        self.directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def encode(self, histories):
        latest = histories.padded(1)
        return self.directions[np.hstack([latest, 1_000 + latest])]


def exact_retriever(norms=0.0, spread=0.5):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 16))[rng.integers(100, size=ITEMS)] + rng.normal(0, spread, (ITEMS, 16))
    vectors = (vectors * rng.lognormal(0, norms, (ITEMS, 1))).astype("f4")
    no_edges = sparse.csr_array((ITEMS, ITEMS))
    catalogue = Catalogue(Vocabulary(pa.table({"count": np.ones(ITEMS)})), no_edges, no_edges)
    return Retriever(catalogue, Blend(), Model(NearbyEncoder(vectors), vectors))


def recall(retriever, histories):
    interests = retriever.model.encoder.encode(histories)
    wanted = np.argpartition((interests @ retriever.model.item_vectors.T).max(axis=1), -50)[:, -50:]
    found = retriever.retrieve(histories, 50, keep_seen=True).item_index
    return np.mean([np.isin(best, listed).mean() for best, listed in zip(wanted, found, strict=True)])


@pytest.mark.parametrize("shared", [0, 5, 8])
def test_exact_search_is_exact_whatever_coordinates_the_interests_share(shared):
    rng = np.random.default_rng(0)
    vectors, biases, interests = (rng.normal(size=size).astype("f4") for size in ((900, 8), 900, (7, 3, 8)))
    interests[:, :, :shared] = interests[:, :1, :shared]
    wanted = np.argsort((interests @ vectors.T).max(axis=1) + biases)[:, -20:]
    found = search_exactly(vectors, biases, interests, 20, None)[:, 0]
    np.testing.assert_array_equal(np.sort(found), np.sort(wanted))


@pytest.mark.parametrize(("norms", "spread"), [(0, 0.5), (1.5, 0.5), (1.5, 30)])
def test_the_target_holds_for_new_histories_however_skewed_the_norms(norms, spread):
    exact = exact_retriever(norms, spread)
    index, report = choose_index(exact, TUNING, 0.98)
    assert recall(exact.with_index(index), FRESH) >= 0.975
    assert report.recall >= 0.98
    assert (index is None) == (report.kind == "Flat")
    assert index or norms


def test_exact_search_stays_where_an_index_would_read_much_of_the_catalogue():
    index, report = choose_index(exact_retriever(spread=30), TUNING, 0.999)
    assert (index, report.kind, report.recall) == (None, "Flat", 1)


def test_a_poor_index_cannot_spoil_a_long_list_or_a_narrow_filter(tmp_path):
    exact, history = exact_retriever(), FRESH.take(np.array([7]))
    replace(choose_index(exact, TUNING, 0.5)[0], probes=1).save(tmp_path / "index")
    approximate = exact.with_index(FaissIndex.load(tmp_path / "index"))
    if HAS_MEMORY_MAPS:
        assert has_mapped(psutil.Process(), str(tmp_path / "index"))

    ranked = exact.retrieve(history, ITEMS).item_index[0]
    long = approximate.retrieve(history, 1_000).item_index[0]
    assert len(set(long) - {-1}) == 1_000
    assert ITEMS - 1 not in long
    found = approximate.retrieve(history, 50, Ragged.from_lists([ranked[:500]])).item_index[0]
    assert found.tolist() == ranked[500:550].tolist()
    few = np.arange(ITEMS) % 1_000 == 0
    found = approximate.retrieve(history, 50, allowed=Allowed(few)).item_index[0]
    assert found.tolist() == [item for item in ranked if few[item]] + [-1] * 26


@pytest.mark.parametrize("items", [38, 255, 10_000])
def test_a_small_catalogue_exports_with_exact_search(tmp_path, items):
    dataset = dataset_of(tmp_path, np.array_split(np.arange(items), items // 5))
    jobs.train(dataset.path, tmp_path / "run", model="comirec", settings=TINY | {"max_steps": 1})
    jobs.export(tmp_path / "run", tmp_path / "releases")
    release = load_release(tmp_path / "releases")
    assert release.manifest.index.kind == "Flat"
    assert len(answer(release, Request(history=["0"], n=300)).items) == min(300, items - 1)


def test_a_release_is_served_through_the_index_that_export_chose(job, tmp_path, monkeypatch):
    monkeypatch.setattr(index_choice, "ALWAYS_EXACT", 0)
    jobs.export(job / "final/run", tmp_path, recall_target=0.5)
    release = load_release(tmp_path)
    assert release.retriever.model.index.probes == release.manifest.index.probes
    assert 0.5 <= release.manifest.index.recall <= 1
    assert len(answer(release, Request(history=["sku-3"])).items) == 50


@pytest.mark.parametrize(
    "is_allowed", [lambda vectors: np.arange(ITEMS) % 3 == 0, lambda vectors: vectors[:, 0] > 0.5]
)
def test_a_wide_filter_is_applied_in_the_index_and_keeps_its_recall(is_allowed, monkeypatch):
    """The second filter leaves nothing near most queries."""
    exact = exact_retriever()
    allowed, indexed = (
        Allowed(is_allowed(exact.model.item_vectors)),
        exact.with_index(choose_index(exact, TUNING, 0.98)[0]),
    )
    wanted = Ragged.from_padded(exact.retrieve(FRESH, 50, allowed=allowed).item_index)
    monkeypatch.delattr(Retriever, "_retrieve_exactly")
    found = indexed.retrieve(FRESH, 50, allowed=allowed).item_index
    assert allowed.mask[found].all()
    assert wanted.holds(found).mean() >= 0.9
