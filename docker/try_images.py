"""Builds the two CPU images with buildah, and runs a job in one and the service in the other.

Usage: python -m docker.try_images [OPTION...], whose options go to `buildah build`.
TF Serving's place is taken by the tests' stand-in, unless SHORTLIST_TF_SERVING names a real server.
"""

import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.serving.servers import eventually, free_port, running, tf_serving


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


@contextmanager
def container(name: str, volume: str) -> Iterator[list[str]]:
    """Yields the start of a command that runs in a new container of the image."""
    image = f"shortlist-{name}"
    subprocess.check_call(
        ["buildah", "build", *sys.argv[1:], "-f", f"docker/{name}.Dockerfile", "-t", image, "."]
    )
    made = output("buildah", "from", "--pull-never", image)
    try:
        run = ["buildah", "run", "--network", "host", "--volume", volume, made, "--"]
        assert output(*run, "id", "-u") != "0"
        print(f"{image}: {output(*run, 'du', '-sh', '/opt/shortlist')}", flush=True)
        yield run
    finally:
        output("buildah", "rm", made)


def main(work: Path) -> None:
    work.chmod(0o777)
    with container("train", f"{work}:/work") as run:
        subprocess.check_call([*run, "shortlist", "run", "--out", "job", "--set", "max_steps=300"])

    releases, token, encoder_port, port = work / "job/releases", secrets.token_hex(), free_port(), free_port()
    with container("service", f"{releases}:/releases:ro") as run, tf_serving(releases, encoder_port):
        assert "tensorflow" not in output(*run, "pip", "list")
        serve = f"shortlist serve /releases --port {port} --tf-serving 127.0.0.1:{encoder_port}"
        with (
            running([*run, "env", f"SHORTLIST_TOKEN={token}", *serve.split()]),
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
        ):

            def answer() -> httpx.Response | None:
                with suppress(httpx.HTTPError):
                    request, headers = {"history": ["sku-3"], "n": 2}, {"Authorization": f"Bearer {token}"}
                    return client.post("/v1/recommend", json=request, headers=headers).raise_for_status()
                return None

            reply = eventually(answer).json()
            assert (len(reply["items"]), reply["fallback"]) == (2, None)
            assert client.get("/").status_code == 200
            print(reply)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(Path(folder))
