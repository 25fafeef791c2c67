"""`shortlist serve`."""

import ipaddress
import logging
import os
import socket
import tempfile
from functools import partial
from typing import TYPE_CHECKING

from shortlist.core.environment import cores, process_is_claimed
from shortlist.core.errors import UserError
from shortlist.core.id_lists import read_id_lines
from shortlist.core.publishing import local_path
from shortlist.jobs.cli.logs import log_to_stderr
from shortlist.jobs.cli.process import tune_for_serving, tune_for_start_up
from shortlist.jobs.paths import PathLike
from shortlist.serving.release import require_tensorflow

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from shortlist.serving.http.app import Settings

logger = logging.getLogger(__name__)

TOKEN = "SHORTLIST_TOKEN"
_SHORTEST_TOKEN = 16


def default_workers() -> int:
    """The command line's default for --workers: one per core, up to 4."""
    return min(cores(), 4)


def serve(
    releases: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    tf_serving: str | None = None,
    deadline: float = 1.0,
    blocklist: PathLike | None = None,
    queue: int = 512,
    token: str | None = None,
    auth: bool = True,
) -> None:
    """Answer HTTP requests from the live release, and take up new releases, until SIGINT or SIGTERM.

    Args:
        releases: The folder of numbered releases.
        host: The address to listen on. Beyond loopback it needs a token, or `auth=False`.
        port: The port to listen on; 0 takes any free one.
        workers: How many processes answer. Several are spawned, so a script that asks for them must guard
            this call with `if __name__ == "__main__"`.
        tf_serving: TF Serving's REST address. Without one, the encoder runs in each worker.
        deadline: Seconds to wait for TF Serving.
        blocklist: A file of item ids never to list. Changes to it take effect while the service runs.
        queue: How many requests a worker holds before it answers 503.
        token: The bearer token that callers must send. By default, the environment's SHORTLIST_TOKEN.
        auth: `False` asks for no token, wherever the service listens.

    Example:
        serve("job/releases", port=8000, blocklist="out-of-stock.txt")
    """
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    from shortlist.serving.encoders.tf_serving import TfServing
    from shortlist.serving.http.app import Settings
    from shortlist.serving.http.metrics import SHARED_FOLDER
    from shortlist.serving.http.reloading import verify_live_release

    if min(workers, queue) < 1 or not 0 < deadline < 3_600:
        raise UserError("--workers, --queue and --deadline must be above 0, and --deadline under an hour.")
    token = _checked_token(token) if auth else None
    # An error in a worker would show as a traceback. So its inputs are checked here first, where a mistake
    # becomes a one-line `UserError`.
    folder, blocked = local_path(releases), local_path(blocklist) if blocklist else None
    live = verify_live_release(folder)
    settings, manifest = Settings(folder, blocked, tf_serving, deadline, queue, token, live), live.manifest
    if tf_serving:
        TfServing(tf_serving, deadline)
    elif manifest.history:
        require_tensorflow()
    if settings.blocklist:
        read_id_lines(settings.blocklist)

    config = uvicorn.Config(
        partial(_app, settings, spawned=workers > 1, in_process=bool(manifest.history and not tf_serving)),
        factory=True,
        workers=workers,
        log_config=None,  # Uvicorn's logging config would close the calling program's handlers.
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=20,
        timeout_worker_healthcheck=60,
    )
    with _listen(host, port, beyond_loopback=bool(token) or not auth) as listener:
        address = f"[{host}]" if ":" in host else host
        logger.info("Serving %s at http://%s:%d", releases, address, listener.getsockname()[1])
        if workers == 1:
            uvicorn.Server(config).run([listener])
            return
        with tempfile.TemporaryDirectory(prefix="shortlist-metrics-") as os.environ[SHARED_FOLDER]:
            try:
                Multiprocess(config, [listener]).run()
            finally:
                del os.environ[SHARED_FOLDER]


def _checked_token(token: str | None) -> str | None:
    token = os.environ.get(TOKEN) if token is None else token
    if token is not None and (len(token := token.strip()) < _SHORTEST_TOKEN or not token.isascii()):
        raise UserError(
            f"{TOKEN} must be {_SHORTEST_TOKEN} or more ASCII characters; try 'openssl rand -hex 24'."
        )
    return token


def _listen(host: str, port: int, beyond_loopback: bool) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        [(*_, address), *_] = socket.getaddrinfo(host or None, 0, family, flags=socket.AI_PASSIVE)
        if not beyond_loopback and not ipaddress.ip_address(address[0]).is_loopback:
            raise UserError(
                f"{host} is open to other machines; set a bearer token in {TOKEN}, or pass --no-auth."
            )
        listener = socket.create_server((address[0], port), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        raise UserError(
            f"Cannot listen on {host}:{port} ({error}); choose another --host or --port."
        ) from None
    # Connections inherit this; without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _app(settings: Settings, spawned: bool, in_process: bool) -> ASGIApp:
    from shortlist.serving.http.app import create_app

    if spawned:
        tune_for_start_up()
        log_to_stderr()
    if process_is_claimed():
        tune_for_serving(in_process)
    return create_app(settings)
