from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.models.exact import BruteForceIndex
from shortlist.serving.retrieval.blend import TERM_NAMES, TERMS, Blend
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.features import HistoryFeature
from shortlist.serving.retrieval.filters import Allowed
from shortlist.serving.retrieval.kernels.ranking import SOURCES
from shortlist.serving.retrieval.retriever import Model, Retriever

ITEMS = 700
rng = np.random.default_rng(0)
COUNTS = np.sort(rng.integers(1, 500, ITEMS))[::-1]
RECENT = rng.random(ITEMS).astype("f4") * COUNTS
# The last items are new: they have no events, and each is read as the trained item that it is most like.
TRAINED = 650
COUNTS[TRAINED:] = RECENT[TRAINED:] = 0
GRAPH, NEXT = (
    sparse.random_array((TRAINED, TRAINED), density=0.02, rng=rng, dtype="f4", format="csr") * 20
    for _ in range(2)
)
ALIKE = sparse.random_array((ITEMS, ITEMS), density=0.03, rng=rng, dtype="f4", format="csr")
READ_AS = [*range(TRAINED), *ALIKE.toarray()[TRAINED:, :TRAINED].argmax(axis=1)]
VECTORS, INTERESTS = rng.normal(size=(ITEMS, 5)).astype("f4"), rng.normal(size=(ITEMS, 3, 5)).astype("f4")
INTERESTS[..., -1] = 1
DRAWS = rng.random(ITEMS)
CATALOGUE = Catalogue(Vocabulary(pa.table({"count": COUNTS, "recent_7d": RECENT})), GRAPH, NEXT, ALIKE)


class LastItemEncoder:
    def encode(self, histories):
        return INTERESTS[histories.last(1).values]


def no_index(_):
    return None


def retriever(blend, make_index=no_index):
    if make_index is None:
        return Retriever(CATALOGUE, blend)
    exact = Retriever(CATALOGUE, blend, Model(LastItemEncoder(), VECTORS))
    return exact.with_index(make_index(exact.index_vectors()))


def for_all_items(graph):
    return np.pad(graph[READ_AS], [(0, 0), (0, ITEMS - TRAINED)])


def every_term(history, blend, with_model):
    """Each term of the documented formula, over the whole catalogue."""
    popularity = np.log1p((RECENT if blend.half_life else COUNTS) + 0.001 * COUNTS)
    if not history:
        return dict.fromkeys(TERM_NAMES, np.zeros(ITEMS)) | {"popular": popularity}
    counts = COUNTS[:TRAINED]
    weights = for_all_items(GRAPH.toarray() * counts[:, None] ** -0.4 * counts**-blend.discount)
    likeness = sum(0.7**age * ALIKE[item].toarray() for age, item in enumerate(history[::-1][:10]))
    affinity = sum(blend.decay**age * weights[item] for age, item in enumerate(history[::-1][:30]))
    repeats = sum(0.995**age * np.eye(ITEMS)[item] for age, item in enumerate(history[::-1]))
    model = (VECTORS @ INTERESTS[history[-1]].T).max(axis=1) if with_model else np.zeros(ITEMS)
    succession = for_all_items(NEXT.toarray() * np.outer(counts, counts) ** -0.4)[history[-1]]
    return {
        "model": model,
        "neighbours": blend.neighbours * np.log1p(20 * affinity),
        "successors": blend.successors * np.log1p(10 * succession),
        "popular": blend.popularity * (popularity - blend.trend * np.log1p(COUNTS)),
        "repeat": blend.repeats * np.log1p(repeats),
        "content": blend.content * np.log1p(10 * likeness),
        "new": blend.new_items * (COUNTS == 0),
    }


LISTS = st.lists(st.integers(-1, 60) | st.integers(TRAINED, TRAINED + 5), max_size=35)
WEIGHT = st.sampled_from([0.0, 0.5, 3.0])
BLENDS = st.builds(
    Blend, neighbours=WEIGHT, successors=WEIGHT, popularity=WEIGHT, repeats=WEIGHT | st.just(-2.0),
    content=WEIGHT, new_items=st.sampled_from([-3.0, 0.0, 4.0]), decay=st.just(0.7), discount=st.just(0.2),
    half_life=st.sampled_from([None, 7]), trend=st.sampled_from([0.0, 0.6]), keep_seen=st.booleans(),
)  # fmt: skip


@pytest.mark.parametrize("make_index", [no_index, BruteForceIndex, None])
@given(
    requests=st.lists(st.tuples(LISTS, LISTS), min_size=1, max_size=4),
    blend=BLENDS,
    n=st.sampled_from([1, 20]),
    share=st.sampled_from([1, 0.6, 0.2]),
)
def test_the_top_n_is_that_of_scoring_every_item(make_index, requests, blend, n, share):
    histories, excluded = (Histories.from_lists(lists) for lists in zip(*requests, strict=True))
    allowed, tested = Allowed(share > DRAWS), retriever(blend, make_index)
    found = tested.retrieve(histories, n, excluded, allowed=allowed)
    scored = tested.scores(histories, np.tile(np.arange(ITEMS), (len(requests), 1)))
    for row, (history, exclude) in enumerate(requests):
        history = [item for item in history if item >= 0]
        terms = every_term(history, blend, make_index is not None)
        for column, name in enumerate(TERM_NAMES):
            np.testing.assert_allclose(
                found.terms[row, :, column], terms[name][found.item_index[row]], atol=1e-4
            )
        scores = sum(terms.values())
        scores[history * (not blend.keep_seen)] = -np.inf
        np.testing.assert_allclose(scored[row], scores, atol=1e-4)
        scores[[item for item in exclude if item >= 0]] = scores[~allowed.mask] = -np.inf
        np.testing.assert_allclose(found.terms[row].sum(axis=1), found.score[row], atol=1e-4)
        assert len(set(found.item_index[row])) == n
        np.testing.assert_allclose(found.score[row], np.sort(scores)[::-1][:n], atol=1e-4)
        np.testing.assert_allclose(found.score[row], scores[found.item_index[row]], atol=1e-4)


@given(history=st.lists(st.integers(0, 60), min_size=1, max_size=35), blends=st.lists(BLENDS, max_size=6))
def test_one_feature_table_scores_its_candidates_under_any_blend(history, blends):
    """The tuner computes features once, on one blend's candidates, and tries other blends on them."""
    items = np.array([[*range(100), -1]])
    table = retriever(Blend()).features(Histories.from_lists([history]), items)
    for number, blend in enumerate(blends):
        blend = blend.replace(decay=0.5 + number // 2 / 10, discount=number / 10)
        expected = sum(every_term(history, blend, with_model=True).values())
        np.testing.assert_allclose(blend.scores(table)[0], [*expected[:100], -np.inf], atol=1e-4)


def test_a_term_that_is_only_declared_brings_candidates_and_is_explained(monkeypatch):
    class Wider(Blend):
        earlier: float = 0.0

    feature = HistoryFeature("successor_counts", events=2, discount=0.0)
    term = replace(TERMS[0], name="earlier", weight="earlier", feature=lambda _: feature)
    monkeypatch.setattr("shortlist.serving.retrieval.blend.TERMS", (*TERMS, term))
    for module in ("blend", "retriever"):
        monkeypatch.setattr(f"shortlist.serving.retrieval.{module}.TERM_NAMES", (*TERM_NAMES, "earlier"))

    tested, history = retriever(Wider(earlier=2.0, keep_seen=True), None), Histories.from_lists([[5, 3, 8]])
    expected = 2 * np.log1p(COUNTS[[3, 8]] ** -0.4 @ for_all_items(NEXT.toarray())[[3, 8]])
    found = tested.retrieve(history, 10)
    assert found.item_index[0].tolist() == np.argsort(-expected)[:10].tolist()
    np.testing.assert_allclose(found.terms[0, :, -1], expected[found.item_index[0]], atol=1e-4)
    np.testing.assert_allclose(tested.scores(history, np.arange(ITEMS)[None])[0], expected, atol=1e-4)
    assert "earlier x 2;" in tested.blend.describe()


def test_demoted_repeats_make_way_for_the_next_best_items():
    blend = Blend(popularity=1.0, repeats=-30.0, keep_seen=True)
    listed = retriever(blend, None).retrieve(Histories.from_lists([range(40)]), 5).item_index
    assert listed.tolist() == [[40, 41, 42, 43, 44]]


def test_excluding_the_top_500_gives_the_next_ones():
    blended, history = retriever(Blend(neighbours=1.0, keep_seen=True)), Histories.from_lists([[3, 8]])
    ranked = blended.retrieve(history, ITEMS).item_index[0].tolist()
    assert (
        blended.retrieve(history, 50, Ragged.from_lists([ranked[:500]])).item_index[0].tolist()
        == ranked[500:550]
    )


@pytest.mark.parametrize("eligible", [0, 3])
def test_a_short_list_ends_in_no_item_and_never_in_a_banned_one(eligible):
    found = retriever(Blend()).retrieve(Histories.from_lists([range(eligible, ITEMS)]), 5)
    assert sorted(found.item_index[0, :eligible]) == list(range(eligible))
    assert (found.item_index[0, eligible:] == -1).all()


@pytest.mark.parametrize("found", [[], [5]])
def test_a_search_that_comes_back_short_gives_the_exact_list_and_never_the_last_item(found):
    class Partial:
        def search(self, queries, k, allowed):
            return np.tile(found + [-1] * (k - len(found)), (len(queries), 1))

    history = Histories.from_lists([[1]])
    listed = retriever(Blend(), lambda _: Partial()).retrieve(history, 3).item_index
    np.testing.assert_array_equal(listed, retriever(Blend()).retrieve(history, 3).item_index)


def test_a_bulk_job_on_several_threads_equals_one_history_at_a_time():
    histories = Histories.from_lists([rng.integers(-1, ITEMS, length % 7) for length in range(700)])
    blended = retriever(Blend(neighbours=1.0, popularity=0.5))
    together = blended.retrieve(histories, 10)
    for row in range(0, 700, 23):
        for whole, alone in zip(together, blended.retrieve(histories.take(np.array([row])), 10), strict=True):
            np.testing.assert_array_equal(whole[row], alone[0])


def test_each_candidate_names_its_interest_and_what_brought_it():
    history = Histories.from_lists([[3, 8], []])
    blend = Blend(neighbours=3.0, repeats=30.0, keep_seen=True)
    found, alone = (
        retriever(blend).retrieve(history, 40),
        retriever(blend.model_alone()).retrieve(history, 40),
    )
    expected = [
        "model" if item in alone.item_index[0] else "repeat" if item in (3, 8) else "neighbours"
        for item in found.item_index[0]
    ]
    assert [SOURCES[source] for source in found.source[0]] == expected
    assert len(set(expected)) == 3
    assert (
        found.interest[0].tolist() == (VECTORS[found.item_index[0]] @ INTERESTS[8].T).argmax(axis=1).tolist()
    )
    assert ({SOURCES[source] for source in found.source[1]}, set(found.interest[1])) == ({"popular"}, {-1})


def test_equal_scores_go_to_the_more_frequent_item():
    assert retriever(Blend(popularity=1.0), None).retrieve(Histories.from_lists([[1]]), 300).item_index[
        0
    ].tolist() == [0, *range(2, 301)]
