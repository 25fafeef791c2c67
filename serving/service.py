"""The HTTP service."""

import fastapi
from fastapi.responses import JSONResponse, Response
from pydantic import ValidationError

from ..core.errors import describe_problems
from .answers import Answer, Request, answer
from .release import Release

MAX_BODY_BYTES = 1 << 20


def create_app(release: Release) -> fastapi.FastAPI:
    # FastAPI's documentation pages load their scripts from another site.
    app = fastapi.FastAPI(title="Shortlist", openapi_url=None)
    # The first call builds the id table and TensorFlow's graph, which no caller should wait for.
    answer(release, Request(history=[release.vocabulary.item_ids[0].as_py()]))

    @app.post("/v1/recommend", response_model=Answer)
    async def recommend(http: fastapi.Request) -> Response:
        body = bytearray()
        async for chunk in http.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                return JSONResponse(
                    {"detail": f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."}, 413
                )
        try:
            request = Request.model_validate_json(body)
        except ValidationError as error:
            return JSONResponse({"detail": describe_problems(error.errors()[:5])}, 422)
        # Answered on the event loop: the work holds the GIL, so threads would only add their own cost.
        return Response(answer(release, request).model_dump_json(), media_type="application/json")

    @app.get("/healthz")
    @app.get("/readyz")
    async def health() -> dict[str, int]:
        return {"release": release.number}

    return app
