"""Releases and the blocklist change under load, with the encoder in process and at a TF Serving."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from shortlist.serving.answers import Request, answer
from shortlist.serving.release import load_release
from tests.serving.servers import HAS_MEMORY_MAPS, eventually, free_port, has_mapped, service, tf_serving

HISTORY = ["sku-3", "sku-9", "sku-15"]
DAMAGE = {
    4: lambda folder: (folder / "index.faiss").write_bytes(b"not an index"),
    9: lambda folder: (folder / "saved_model.pb").unlink(),
    13: lambda folder: (folder / "manifest.json").write_text("{"),
    18: lambda folder: shutil.copy(folder / "neighbour_items.npy", folder / "neighbour_counts.npy"),
}


@contextmanager
def load(client, threads=3):
    """Yields a list that fills with replies. A failed request fails the block."""
    replies, stop = [], threading.Event()

    def ask():
        while not stop.wait(0.01):
            replies.append(client.ask(history=HISTORY, n=10))

    with ThreadPoolExecutor(threads) as pool:
        asking = [pool.submit(ask) for _ in range(threads)]
        try:
            yield replies
        finally:
            stop.set()
    for task in asking:
        task.result()


@pytest.mark.parametrize("remote", [False, True], ids=["in process", "tf serving"])
def test_every_reply_across_20_swaps_is_wholly_of_one_sound_release(job, dcrec_job, releases, remote):
    sources = [dcrec_job / "releases", job / "releases"]
    blocked = answer(load_release(releases), Request(history=HISTORY)).items[0].id
    expected = [
        [
            item.id
            for item in answer(load_release(source), Request(history=HISTORY, n=10, exclude=[blocked])).items
        ]
        for source in sources
    ]
    assert expected[0] != expected[1]
    (blocklist := releases.parent / "blocked.txt").write_text(blocked)
    port, sound = free_port(), [number for number in range(1, 22) if number not in DAMAGE]
    with ExitStack() as stack:
        options = ["--tf-serving", f"127.0.0.1:{port}", "--deadline", 30] * remote
        if remote:
            stack.enter_context(tf_serving(releases, port))
        client = stack.enter_context(service(releases, "--blocklist", blocklist, *options))
        eventually(lambda: client.get("/readyz").status_code == 200)
        with load(client) as replies:
            for number in range(2, 22):
                staged = shutil.copytree(sources[number % 2] / "1", releases / "next")
                DAMAGE.get(number, str)(staged)
                staged.rename(releases / str(number))
                if number in DAMAGE:
                    eventually(lambda number=number: f"Refusing release {number}:" in client.log())
                else:
                    eventually(lambda number=number: replies and replies[-1]["release"] == number)
        assert client.metric("refused_releases_total") == len(DAMAGE)
        if HAS_MEMORY_MAPS:
            assert has_mapped(psutil.Process(client.process.pid), "libtensorflow") != remote
    assert set(sound[1:]) <= {reply["release"] for reply in replies} <= set(sound)
    for reply in replies:
        assert [item["id"] for item in reply["items"]] == expected[reply["release"] % 2]


def test_without_tf_serving_it_answers_503_in_time_and_recovers(dcrec_job, releases):
    port, request = free_port(), {"history": HISTORY}
    expected = [item.id for item in answer(load_release(releases), Request(**request)).items]
    with service(releases, "--tf-serving", f"http://127.0.0.1:{port}/", "--deadline", 2) as client:

        def is_down():
            reply = client.post("/v1/recommend", json=request)
            return reply.status_code == 503 and "TF Serving" in reply.json()["detail"]

        assert is_down()
        assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
        with tf_serving(releases, port) as server:
            eventually(lambda: client.get("/readyz").status_code == 200)
            batch = client.post("/v1/recommend/batch", json={"requests": [request] * 200}).json()["answers"]
            assert [item["id"] for item in batch[-1]["items"]] == expected

            server.send_signal(signal.SIGSTOP)
            try:
                assert is_down()
            finally:
                server.send_signal(signal.SIGCONT)
            assert client.ids(**request) == expected

            # TF Serving keeps the version that it has loaded, whatever takes over its folder.
            shutil.copytree(dcrec_job / "releases/1", releases / "next")
            (releases / "1").rename(releases / "old")
            (releases / "next").rename(releases / "1")
            eventually(lambda: "not this release's encoder" in client.log())
            assert client.ids(**request) == expected
        assert is_down()
        eventually(lambda: client.get("/readyz").status_code == 503)


def test_a_blocklist_is_reloaded_holds_on_every_path_and_outlives_its_file(counting_releases, tmp_path):
    (blocklist := tmp_path / "blocked.txt").touch()
    releases = shutil.copytree(counting_releases, tmp_path / "releases")
    with service(releases, "--blocklist", blocklist) as client:

        def listed():
            batch = {"requests": [{"history": ["i1"], "allow": ["i0", "i2"]}]}
            replies = [
                client.ask(history=["i1"]),
                client.ask(history=[]),
                client.post("/v1/recommend/batch", json=batch).json()["answers"][0],
                client.get("/v1/similar?id=i1").json(),
                client.get("/v1/items").json(),
            ]
            return {"i0" in [item["id"] for item in reply["items"]] for reply in replies}

        assert listed() == {True}
        blocklist.write_text("i0\n")
        eventually(lambda: listed() == {False})
        blocklist.unlink()
        eventually(lambda: "Keeping the last blocklist" in client.log())

        # Copied in place, a release is refused while it is partial, and taken once it is whole.
        shutil.copytree(releases / "1", releases / "2", ignore=shutil.ignore_patterns("*.npy"))
        eventually(lambda: "Refusing release 2" in client.log())
        shutil.copytree(
            releases / "1", releases / "2", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json")
        )
        eventually(lambda: client.get("/readyz").json() == {"release": 2})
        assert listed() == {False}
        assert client.metric("blocked_items") == 1
        blocklist.write_text("i7\n")
        eventually(lambda: listed() == {True})
