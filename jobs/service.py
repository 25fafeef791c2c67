"""`shortlist serve`."""

import logging
import socket

from ..core.errors import UserError
from ..serving.release import load_release
from .paths import PathLike

logger = logging.getLogger(__name__)


def serve(releases: PathLike, *, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Answer `POST /v1/recommend` from the live release, until interrupted. Port 0 takes any free port."""
    import uvicorn

    from ..serving.service import create_app

    release = load_release(releases)
    app = create_app(release)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host}:{port} ({error}); choose another --host or --port."
        ) from None
    with listener:
        # Connections inherit this; without it a reply's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        logger.info("Serving release %d at http://%s:%d", release.number, host, listener.getsockname()[1])
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
