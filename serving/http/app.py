"""The HTTP routes."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import fastapi
import orjson
from fastapi import Query
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field, ValidationError
from starlette.types import ASGIApp

from shortlist.core.errors import Unavailable, UserError, describe_problems
from shortlist.serving.answers import (
    MAX_N,
    Answer,
    BatchAnswer,
    BatchRequest,
    ExplainedAnswer,
    Request,
    bought_together,
    check,
    similar,
)
from shortlist.serving.encoders.tf_serving import TfServing
from shortlist.serving.release import ASSETS, Release
from shortlist.serving.rules.fields import Rules, rules_from_json

from .batching import Batcher
from .guard import Guard, refusal
from .metrics import Metrics
from .reloading import VerifiedRelease, Watcher
from .titles import Matches, search_titles

_PAGE = {"/": "page.html", "/page.js": "page.js", "/page.css": "page.css"}
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


@dataclass(frozen=True)
class Settings:
    """What a worker needs to start. `jobs.serve` describes the options."""

    releases: Path
    blocklist: Path | None = None
    tf_serving: str | None = None
    deadline: float = 1.0
    queue: int = 512
    token: str | None = field(default=None, repr=False)
    verified: VerifiedRelease | None = None
    """A release that the caller has just verified, which then need not be hashed again."""


@dataclass
class Refusal:
    detail: str


@dataclass
class Health:
    release: int | None


class ItemQuery(BaseModel):
    id: str
    n: int = Field(50, ge=1, le=MAX_N)
    explain: bool = False
    filter: str | None = Field(None, description="As in the body of /v1/recommend, as JSON text.")
    boost: str | None = Field(None, description="Likewise.")
    max_per: str | None = Field(None, description="Likewise.")


def _related(find: Callable[..., Answer | None], release: Release, query: ItemQuery) -> Response:
    rules = rules_from_json(query.model_dump(include=set(Rules.model_fields)))
    found = find(release, query.id, query.n, query.explain, **rules)
    return _json(found) if found else refusal(404, "The live release does not know that id.")


def _json(content: object) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")


def _error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal} for status in statuses}


def _body_schema(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI description of a route that parses its own body, which is faster than FastAPI's way."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(part: Any) -> Any:
        if isinstance(part, dict) and "$ref" in part:
            return inlined(definitions[part["$ref"].rpartition("/")[2]])
        if isinstance(part, dict):
            return {key: inlined(value) for key, value in part.items()}
        return list(map(inlined, part)) if isinstance(part, list) else part

    body = {"required": True, "content": {"application/json": {"schema": inlined(schema)}}}
    return {"openapi_extra": {"requestBody": body}, "responses": _error_responses(408, 413)}


def create_app(settings: Settings) -> ASGIApp:
    metrics = Metrics()
    server = TfServing(settings.tf_serving, settings.deadline) if settings.tf_serving else None
    watcher = Watcher(settings.releases, settings.blocklist, server, metrics, settings.verified)
    batcher = Batcher(settings.queue, metrics)
    watcher.poll_releases()

    @asynccontextmanager
    async def lifespan(_: fastapi.FastAPI) -> AsyncIterator[None]:
        with watcher.watching(), batcher.running():
            yield

    def live() -> Release:
        if not (release := watcher.release):
            raise Unavailable(watcher.not_ready)
        return release

    # FastAPI's documentation pages are off, because they load their scripts from another site.
    app = fastapi.FastAPI(
        title="Shortlist",
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        responses=_error_responses(401, 422, 503),
    )
    _handle_errors(app)

    @app.post("/v1/recommend", response_model=ExplainedAnswer | Answer, **_body_schema(Request))
    async def recommend(http: fastapi.Request) -> Response:
        """The top n items for one history."""
        request, release = Request.model_validate_json(http.scope["body"]), live()
        check(release, request)
        return _json((await batcher.answers(release, [request]))[0])

    @app.post("/v1/recommend/batch", response_model=BatchAnswer, **_body_schema(BatchRequest))
    async def recommend_batch(http: fastapi.Request) -> Response:
        """Several requests, answered in order from one release."""
        requests, release = BatchRequest.model_validate_json(http.scope["body"]).requests, live()
        for request in requests:
            check(release, request)
        return _json(BatchAnswer(await batcher.answers(release, requests)))

    @app.get("/v1/similar", response_model=Answer, responses=_error_responses(404))
    def similar_items(query: Annotated[ItemQuery, Query()]) -> Response:
        """The n items nearest to one item."""
        return _related(similar, live(), query)

    @app.get("/v1/bought-together", response_model=Answer, responses=_error_responses(404))
    def items_bought_together(query: Annotated[ItemQuery, Query()]) -> Response:
        """The n items that users most often had with one item."""
        return _related(bought_together, live(), query)

    @app.get("/v1/items", response_model=Matches)
    def items(
        q: Annotated[str, Query(max_length=200)] = "", n: Annotated[int, Query(ge=1, le=100)] = 20
    ) -> Response:
        """The most frequent items whose title or id holds every word of q."""
        return _json(search_titles(live(), q, n))

    @app.get("/healthz")
    async def health() -> Health:
        """Whether the process is alive."""
        return Health(watcher.release.number if watcher.release else None)

    @app.get("/readyz")
    async def readiness() -> Health:
        """Whether it has a release, and an encoder that answers."""
        if watcher.not_ready:
            raise Unavailable(watcher.not_ready)
        return Health(live().number)

    @app.get("/metrics", response_class=fastapi.responses.PlainTextResponse)
    def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    for path, name in _PAGE.items():
        app.add_route(path, lambda _, file=ASSETS / name: FileResponse(file, headers=_PAGE_HEADERS))  # type: ignore[misc]
    if settings.token:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
    return Guard(app, settings.token, settings.queue, metrics.seconds)


def _handle_errors(app: fastapi.FastAPI) -> None:
    @app.exception_handler(ValidationError)
    @app.exception_handler(RequestValidationError)
    async def malformed(_: fastapi.Request, error: ValidationError | RequestValidationError) -> Response:
        return refusal(422, describe_problems(error.errors()[:5]))

    @app.exception_handler(UserError)
    @app.exception_handler(Unavailable)
    async def unanswerable(_: fastapi.Request, error: Exception) -> Response:
        return refusal(503 if isinstance(error, Unavailable) else 422, str(error))
