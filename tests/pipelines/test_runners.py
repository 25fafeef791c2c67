"""Other runners, on loopback, give the local runner's files byte for byte."""

import pytest
from apache_beam.runners.portability.local_job_service import LocalJobServicer
from distributed import Client, LocalCluster
from grpc._server import _Server

from shortlist.jobs import UserError, prepare
from tests.helpers import random_events, write_csv

ROWS = random_events(users=40)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A log in three files, and the manifest that one local worker makes of it."""
    folder = tmp_path_factory.mktemp("runners")
    logs = [write_csv(folder / f"log-{part}.csv", ROWS[part::3]) for part in range(3)]
    serial = ["--direct_num_workers=1"]
    return logs, prepare(logs, folder / "dataset", split="users", shards=24, beam_options=serial)


def assert_equals_local(local, out, beam_options):
    logs, expected = local
    assert any(shard.targets == 0 for shard in expected.shards)
    assert prepare(logs, out, split="users", shards=24, beam_options=beam_options) == expected


def test_threads(local, tmp_path):
    assert_equals_local(local, tmp_path, ["--direct_num_workers=4"])


def test_a_dask_cluster_of_two_processes(local, tmp_path):
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        options = [
            "--runner=apache_beam.runners.dask.dask_runner.DaskRunner",
            f"--dask_client_address={cluster.scheduler_address}",
        ]
        assert_equals_local(local, tmp_path / "dataset", options)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        with pytest.raises(UserError, match="'noon'"):
            prepare(
                write_csv(tmp_path / "bad.csv", [*ROWS, ("u", "i", "noon")]),
                tmp_path / "bad",
                beam_options=options,
            )


def test_a_portable_job_service(local, tmp_path, monkeypatch):
    # Beam's service would open its workers' ports on every interface.
    bind = _Server.add_insecure_port
    monkeypatch.setattr(
        _Server, "add_insecure_port", lambda self, at: bind(self, at.replace("[::]", "localhost"))
    )
    service = LocalJobServicer(str(tmp_path / "staging"))
    address = f"localhost:{service.start_grpc_server(0)}"
    try:
        options = ["--runner=PortableRunner", f"--job_endpoint={address}", "--environment_type=LOOPBACK"]
        assert_equals_local(local, tmp_path / "dataset", options)
    finally:
        service.stop()
