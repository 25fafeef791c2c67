import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist import jobs
from shortlist.core.id_lists import read_id_lines
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.serving.answers import Request, answer, answer_all, similar
from shortlist.serving.blocklist import WatchedBlocklist, unblocked
from shortlist.serving.categories import Categories
from shortlist.serving.release import load_release
from tests.helpers import write_csv

IDS = st.lists(st.integers(0, 400).map("sku-{}".format), max_size=40)
BLOCKED = [f"sku-{item}" for item in range(0, 60, 3)]


@pytest.fixture(scope="module")
def release(job):
    return load_release(job / "releases")


def everything(release, history, keep_seen=True):
    return answer(release, Request(history=history, n=1_000, keep_seen=keep_seen, explain=True)).items


@given(
    st.builds(
        Request,
        history=IDS,
        n=st.sampled_from([1, 30]),
        exclude=IDS,
        keep_seen=st.booleans(),
        categories=st.none() | st.lists(st.sampled_from(["Camping", "Coffee", "Nonesuch"]), max_size=2),
        allow=st.none() | IDS,
    )
)
def test_a_filtered_list_is_the_whole_ranking_less_what_is_not_eligible(release, request_):
    expected = [
        item.id
        for item in everything(release, request_.history, request_.keep_seen)
        if item.id not in request_.exclude + BLOCKED
        and (request_.categories is None or item.category in request_.categories)
        and (request_.allow is None or item.id in request_.allow)
    ]
    blocking = release.allowing(unblocked(BLOCKED, release.vocabulary))
    assert [item.id for item in answer(blocking, request_).items] == expected[: request_.n]


@pytest.mark.parametrize("diversity", [0.05, 2.0])
def test_diversity_is_comirecs_greedy_choice_and_the_terms_add_up(release, diversity):
    pool, chosen = everything(release, ["sku-3", "sku-9"])[:100], []
    while len(chosen) < 20:
        crowd = [item.category for item in chosen]
        chosen.append(max(pool, key=lambda item: item.score - diversity * crowd.count(item.category)))
        pool.remove(chosen[-1])
    request = Request(history=["sku-3", "sku-9"], n=20, keep_seen=True, diversity=diversity, explain=True)
    found = answer(release, request).items
    assert [item.id for item in found] == [item.id for item in chosen]
    assert [sum(item.terms.values()) for item in found] == pytest.approx(
        [item.score for item in found], abs=1e-4
    )
    assert found[0].terms.keys() == {
        *["model", "neighbours", "successors", "popular", "repeat", "content", "new", "boost", "diversity"]
    }
    assert min(item.terms["diversity"] for item in found) < 0


def test_explain_gives_each_history_item_to_the_interest_that_scores_it_highest(release):
    history = ["sku-1", "sku-3", "sku-9", "unknown", "sku-41", "sku-7", "sku-3", "sku-120"]
    requests = [Request(history=history), *(Request(history=ids, explain=True) for ids in ([], history))]
    plain, empty, explained = answer_all(release, requests)
    assert (hasattr(plain, "interests"), empty.interests) == (False, [])
    # The encoder reads six items, so the oldest is behind no interest.
    read = {"sku-3", "sku-9", "sku-41", "sku-7", "sku-120"}
    assert {item for items in explained.interests for item in items} == read
    won = [{item.id for item in everything(release, history) if item.interest == k} & read for k in range(3)]
    assert sum(map(bool, won)) > 1
    for items, winners in zip(explained.interests, won, strict=True):
        assert set(items) == winners if winners else len(items) == 1


def test_a_category_matches_whole_or_by_a_part_and_items_with_none_share_no_category():
    categories = Categories(pa.chunked_array([["Action|Comedy", None, "Comedy", "Action|Comedy", None]]))
    assert categories.mask(frozenset(["Comedy"])).tolist() == [1, 0, 1, 1, 0]
    assert categories.mask(frozenset(["Action|Comedy", "Com"])).tolist() == [1, 0, 0, 1, 0]
    assert categories.earlier_in_category(np.arange(5)).tolist() == [0, 0, 0, 1, 0]


def test_similar_items_are_the_nearest_unblocked_vectors(release, job):
    vectors = Run.open(job / "final/run").retriever().model.item_vectors[:, :-1]
    nearest = release.vocabulary.texts[np.argsort(-vectors @ vectors[5])].tolist()
    blocking = release.allowing(unblocked(nearest[2:4], release.vocabulary))
    assert [item.id for item in similar(blocking, nearest[0], 5).items] == nearest[1:2] + nearest[4:8]


@pytest.mark.parametrize(
    "content",
    [
        "sku-1\nsku-2",
        "\ufeffsku-1\r\n\r\n  sku-2 \r\n",
        "sku-1\rsku-2\r",
        'item_id,reason\n"sku-1","recalled, all sizes"\nsku-2,\n,\n',
        "id;stock\nsku-1;0,5\nsku-2\t0\n",
        "sku-1,sku-2",
        "sku-1, sku-2\nsku-1, gone\n",
        "sku-1 sku-2\n",
        "SKU-1\nSku-2\n",
        "reason,Item ID\nd\xe9fectueux,sku-1\nlike sku-3,sku-2\n",
        '["sku-1", "sku-2"]',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_blocklist_reads_the_same_however_it_was_saved(release, tmp_path, content, encoding):
    (tmp_path / "blocked").write_bytes(content.encode(encoding, "ignore"))
    allowed = unblocked(read_id_lines(tmp_path / "blocked"), release.vocabulary)
    assert set(release.vocabulary.texts[:-1][~allowed.mask]) == {"sku-1", "sku-2"}


def test_the_batch_job_obeys_a_blocklist(release, job, tmp_path):
    log = write_csv(tmp_path / "log.csv", [("u", "sku-3"), ("v", "unheard of")], ["user", "item"])
    (tmp_path / "blocked").write_text("\n".join(release.vocabulary.texts[2:]))
    jobs.recommend(
        job / "releases", log, tmp_path / "out.csv", blocklist=tmp_path / "blocked", keep_seen=True
    )
    listed = [line.split(",")[2].strip('"') for line in (tmp_path / "out.csv").read_text().splitlines()[1:]]
    assert sorted(listed) == sorted(release.vocabulary.texts[:2].tolist() * 2)


def test_dcrecs_release_serves_the_lists_that_were_evaluated(dcrec_job):
    run, release = Run.open(dcrec_job / "run"), load_release(dcrec_job / "releases")
    histories, texts = run.dataset.cases("test").with_history().histories, release.vocabulary.texts
    served = answer_all(release, [Request(history=texts[history].tolist()) for history in histories.tolist()])
    evaluated = run.retriever().retrieve(histories, 50)
    np.testing.assert_allclose(
        [[item.score for item in one.items] for one in served], evaluated.score, atol=1e-4
    )
    assert (
        np.mean(np.array([[item.id for item in one.items] for one in served]) == texts[evaluated.item_index])
        > 0.999
    )
    assert release.manifest.measured.metrics == jobs.evaluate(dcrec_job / "run", baselines=False).metrics


def test_a_blocklist_that_is_rewritten_in_place_blocks_both_lists_until_it_settles(tmp_path, monkeypatch):
    (path := tmp_path / "blocked").write_text("a\nb\n")
    watched = WatchedBlocklist(path)
    for content, lines in (("", "ab"), ("b\nc\n", "abc")):
        path.write_text(content)
        assert [watched.poll(), watched.poll()] == [bool(content), False]
        assert watched.lines == list(lines)
    monkeypatch.setattr("shortlist.serving.blocklist.SETTLE_SECONDS", 0)
    assert (watched.poll(), watched.lines) == (True, ["b", "c"])
    path.unlink()
    assert (watched.poll(), watched.poll(), watched.lines) == (False, False, ["b", "c"])
