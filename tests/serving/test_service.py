"""The real `shortlist serve`, with two workers."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from shortlist.jobs import recommend
from tests.helpers import write_csv
from tests.serving.servers import HAS_MEMORY_MAPS, eventually, has_mapped, service

HISTORY = ["sku-3", "sku-9", "sku-15"]
TOKEN = "a-token-of-some-length"


def ids(reply):
    return [item["id"] for item in reply["items"]]


def test_the_reply_is_the_batch_jobs_list(client, job, tmp_path):
    reply = client.ask(history=HISTORY, n=50, exclude=[], keep_seen=None, categories=None, diversity=0.0)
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
    mixed = client.ask(history=["?", *HISTORY, ""])
    assert (ids(mixed), mixed["unknown"], mixed["fallback"]) == (ids(client.ask(history=HISTORY)), 2, None)
    for history in ([], ["?", "!"]):
        reply = client.ask(history=history, n=7)
        assert (len(set(ids(reply))), reply["unknown"], reply["fallback"]) == (7, len(history), "popular")
        assert {(item["source"], item["interest"]) for item in reply["items"]} == {("popular", None)}


@pytest.mark.parametrize("history", [HISTORY, []])
def test_exclusions_and_seen_items_leave_the_list_full(client, history):
    everything = ids(client.ask(history=history, n=1_000, keep_seen=True))
    assert set(HISTORY) <= set(everything)
    reply = client.ask(history=history, n=30, keep_seen=False, exclude=[*everything[:10], "?"])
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
        (b'{"history": [], "categories": "Coffee"}', 422, "categories"),
        pytest.param(iter([b" " * 2**19] * 3), 413, "limit", id="large body of no stated length"),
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


def test_concurrent_and_batch_requests_get_their_own_answers(client):
    requests = [
        {"history": [f"sku-{item}"] * (item % 5), "n": 5 + item % 2, "exclude": ["sku-1"] * (item % 3)}
        for item in range(48)
    ]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda request: ids(client.ask(**request)), requests))
    batch = client.post("/v1/recommend/batch", json={"requests": requests}).json()["answers"]
    assert together == list(map(ids, batch)) == [client.ids(**request) for request in requests]
    assert client.post("/v1/recommend/batch", json={"requests": requests * 6}).status_code == 422
    deep = [{"history": [], "n": 1_000, "diversity": 1}] * 6
    assert "25,600 items" in client.post("/v1/recommend/batch", json={"requests": deep}).json()["detail"]


def test_similar_items_and_title_search(client, shop):
    assert len(client.get("/v1/similar", params={"id": "sku-3", "n": 4}).json()["items"]) == 4
    assert client.get("/v1/similar", params={"id": "?"}).status_code == 404
    assert "n:" in client.get("/v1/similar", params={"id": "sku-3", "n": 0}).json()["detail"]
    titles = {item["item_id"]: item["title"] for item in pq.read_table(shop[1]).to_pylist()}
    found = client.get("/v1/items", params={"q": " TENT eco", "n": 100}).json()["items"]
    known = client.ids(history=[], n=1_000)
    expected = {item for item in known if "tent" in titles[item] and "Eco" in titles[item]}
    assert {item["id"] for item in found} == expected != set()


def test_metrics_add_up_over_the_workers(client):
    names = "lists", "history_items", "unknown_items", "fallbacks", "short_lists"
    before = [client.metric(f"{name}_total") for name in names]
    timed = client.metric("request_seconds_count", route="/v1/recommend", status="200")
    for request in [{"history": [*HISTORY, "?"]}, {"history": ["?"], "allow": ["sku-1"]}] * 10:
        client.post("/v1/recommend", json=request, headers={"Connection": "close"})
    after = [client.metric(f"{name}_total") for name in names]
    assert [now - then for now, then in zip(after, before, strict=True)] == [20, 50, 20, 10, 10]
    eventually(
        lambda: client.metric("request_seconds_count", route="/v1/recommend", status="200") == timed + 20
    )
    assert client.metric("release") == 1
    assert 0 < client.metric("release_age_seconds") < 3_600 < client.metric("data_age_seconds")
    client.get("/no/such/path")
    assert "such" not in client.get("/metrics").text


@pytest.mark.skipif(not HAS_MEMORY_MAPS, reason="psutil cannot list memory maps on this system")
def test_the_workers_map_one_copy_of_the_large_files(client):
    workers = psutil.Process(client.process.pid).children()
    for name in ("item_vectors.npy", "neighbour_items.npy"):
        eventually(lambda name=name: sum(has_mapped(worker, name) for worker in workers) == 2)


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(client, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = f"--checks {checks} --max-examples 15 --seed 0 --phases coverage,fuzzing --no-color"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{client.base_url}/openapi.json"]
    result = subprocess.run([*command, *options.split()], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert client.metric("request_seconds_count", route="/v1/recommend/batch") > 15


def half_sent(client, token):
    """A connection whose request has been let in, and lacks the last byte of its body."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port))
    headers = (
        "Host: localhost",
        "Content-Length: 15",
        "Expect: 100-continue",
        f"Authorization: Bearer {token}",
    )
    connection.sendall("\r\n".join(["POST /v1/recommend HTTP/1.1", *headers, "", ""]).encode())
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    connection.sendall(b'{"history": []')
    return connection


def test_a_token_guards_the_data_a_full_queue_refuses_and_a_shutdown_finishes_its_work(counting_releases):
    with service(counting_releases, "--queue", 2, SHORTLIST_TOKEN=TOKEN) as client:
        for path in ("/metrics", "/v1/items", "/v1/similar?id=sku-3", "/openapi.json", "/v1/recommend"):
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}):
                assert client.get(path, headers=headers).status_code == 401
        assert [client.get(path).status_code for path in ("/", "/healthz", "/readyz")] == [200] * 3
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert "no categories" in client.post("/v1/recommend", json={"history": [], "diversity": 1}).text

        held = [half_sent(client, TOKEN) for _ in range(2)]
        assert client.get("/v1/items").status_code == 503
        assert client.get("/v1/items").headers["Retry-After"] == "1"
        assert client.get("/readyz").status_code == client.get("/metrics").status_code == 200
        held.pop().close()
        eventually(lambda: client.get("/v1/items").status_code == 200)

        client.process.send_signal(signal.SIGTERM)
        with held.pop() as last:
            with pytest.raises(subprocess.TimeoutExpired):
                client.process.wait(0.5)
            last.sendall(b"}")
            assert last.recv(100).startswith(b"HTTP/1.1 200")
        client.process.wait(30)
        assert TOKEN not in client.log()
        assert "Traceback" not in client.log()
