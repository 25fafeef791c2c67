"""The real `shortlist serve`, in a process of its own on loopback."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pyarrow.parquet as pq
import pytest

from shortlist.jobs import recommend
from tests.helpers import SHORTLIST, write_csv

HISTORY = ["sku-3", "sku-9", "sku-15"]


@pytest.fixture(scope="module")
def client(job):
    command = [SHORTLIST, "serve", job / "releases", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.terminate()


def ask(client, **request):
    return client.post("/v1/recommend", json=request).raise_for_status().json()


def ids(reply):
    return [item["id"] for item in reply["items"]]


def test_the_reply_is_the_batch_jobs_list(client, job, tmp_path):
    reply = ask(client, history=HISTORY, n=50, exclude=[], keep_seen=None, categories=None, diversity=0.0)
    log = write_csv(tmp_path / "log.csv", [("u", item) for item in HISTORY], ["user", "item"])
    recommend(job / "releases", log, tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (ids(reply), [item["source"] for item in reply["items"]]) == (
        written["item_id"],
        written["source"],
    )
    assert (reply["release"], reply["unknown"], reply["fallback"]) == (1, 0, None)
    assert {item["interest"] for item in reply["items"]} <= {0, 1, 2}


def test_unknown_ids_are_counted_and_only_a_wholly_unknown_history_falls_back(client):
    mixed = ask(client, history=["?", *HISTORY, ""])
    assert (ids(mixed), mixed["unknown"], mixed["fallback"]) == (ids(ask(client, history=HISTORY)), 2, None)
    for history in ([], ["?", "!"]):
        reply = ask(client, history=history, n=7)
        assert (len(set(ids(reply))), reply["unknown"], reply["fallback"]) == (7, len(history), "popular")
        assert {(item["source"], item["interest"]) for item in reply["items"]} == {("popular", None)}


@pytest.mark.parametrize("history", [HISTORY, []])
def test_exclusions_and_seen_items_leave_the_list_full(client, history):
    everything = ids(ask(client, history=history, n=1_000, keep_seen=True))
    assert set(HISTORY) <= set(everything)
    reply = ask(client, history=history, n=30, keep_seen=False, exclude=[*everything[:10], "?"])
    assert ids(reply) == [item for item in everything[10:] if item not in history][:30]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "Invalid JSON"),
        (b"\xff\xfe", 422, "Invalid JSON"),
        (b"[]", 422, "object"),
        (b"{}", 422, "history"),
        (b'{"history": "sku-3"}', 422, "history"),
        (b'{"history": [7]}', 422, "history.0"),
        (b'{"history": ["\\ud800"]}', 422, "Invalid JSON"),
        (b'{"history": [], "n": 0}', 422, "n:"),
        (b'{"history": [], "n": 1001}', 422, "1000"),
        (b'{"history": [], "histroy": []}', 422, "histroy"),
        (b'{"history": [], "categories": ["Coffee"]}', 422, "categories"),
        (b'{"history": [], "diversity": NaN}', 422, "diversity"),
        pytest.param(b'{"history": [' + b'"a",' * 10_000 + b'"a"]}', 422, "10000", id="long history"),
        pytest.param(b" " * (2**20 + 1), 413, "limit", id="large body"),
    ],
)
def test_a_malformed_request_gets_its_cause_and_the_service_lives_on(client, body, status, cause):
    reply = client.post("/v1/recommend", content=body)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]
    assert client.get("/readyz").json() == {"release": 1}


def test_concurrent_requests_get_their_own_answers(client):
    histories = [[f"sku-{item}"] for item in range(24)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda history: ask(client, history=history), histories))
    assert together == [ask(client, history=history) for history in histories]
