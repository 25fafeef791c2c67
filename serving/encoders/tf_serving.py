"""The encoder at a TF Serving endpoint. It speaks REST, because the gRPC stubs import all of TensorFlow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import urllib3

from shortlist.core.arrays import Floats
from shortlist.core.errors import Unavailable, UserError
from shortlist.core.histories import Histories
from shortlist.core.vocabulary import Vocabulary
from shortlist.serving.release_store import ReleaseManifest

MODEL_NAME = "shortlist"
_MAX_BATCH_SIZE = 128
"""`max_batch_size` in assets/batching.config: the server refuses a larger call."""


class TfServing:
    """`address` is HOST:PORT or a URL, of the REST port. It may end in /v1/models/NAME."""

    def __init__(self, address: str, deadline: float) -> None:
        try:
            url = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
        except ValueError:
            url = urllib3.util.Url()
        if url.scheme not in ("http", "https") or not url.host or url.auth or url.query:
            raise UserError(
                "--tf-serving is not HOST:PORT or an http URL; give the REST port, such as localhost:8501."
            )
        path = (url.path or "").rstrip("/")
        self._path = path if "/v1/models/" in path else f"{path}/v1/models/{MODEL_NAME}"
        self._pool = urllib3.connection_from_url(url.url, timeout=urllib3.Timeout(total=deadline), maxsize=4)

    def call(self, version: int, request: dict[str, Any] | None = None) -> Any:
        """Sends `request` to this version of the model. Without a request, asks for the version's status."""
        method, verb, body = ("POST", ":predict", orjson.dumps(request)) if request else ("GET", "", None)
        try:
            reply = self._pool.urlopen(
                method, f"{self._path}/versions/{version}{verb}", body, retries=False, redirect=False
            )
            content = orjson.loads(reply.data)
        except (urllib3.exceptions.HTTPError, orjson.JSONDecodeError) as error:
            raise Unavailable(f"TF Serving does not answer ({type(error).__name__}).") from None
        if reply.status != 200 or not isinstance(content, dict):
            raise Unavailable(f"TF Serving refuses version {version} ({reply.status}: {str(content)[:200]}).")
        return content

    def check(self, version: int) -> None:
        """Raises `Unavailable` unless the server has loaded this version."""
        states = [status.get("state") for status in self.call(version).get("model_version_status", [])]
        if "AVAILABLE" not in states:
            raise Unavailable(f"TF Serving has not loaded version {version} (its state is {states}).")

    def open_encoder(self, folder: Path, manifest: ReleaseManifest, vocabulary: Vocabulary) -> RemoteEncoder:
        return RemoteEncoder(manifest.history or 0, self, int(folder.name), manifest.fingerprint, vocabulary)


@dataclass(frozen=True)
class RemoteEncoder:
    """Every call names the version, so that the interests always match the item vectors of that release."""

    history: int
    server: TfServing
    version: int
    fingerprint: int
    vocabulary: Vocabulary

    def encode(self, histories: Histories) -> Floats:
        parts = []
        for part in np.split(
            histories.padded(self.history), range(_MAX_BATCH_SIZE, len(histories), _MAX_BATCH_SIZE)
        ):
            inputs = {"item_ids": self.vocabulary.texts[part].tolist()}
            outputs = self.server.call(self.version, {"inputs": inputs}).get("outputs")
            if not isinstance(outputs, dict) or outputs.get("fingerprint") != [self.fingerprint] * len(part):
                raise Unavailable(f"TF Serving's version {self.version} is not this release's encoder.")
            parts.append(np.array(outputs["interests"], np.float32))
        return np.concatenate(parts)
