"""One request and its answer, in item ids."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..core.ragged import Ragged
from .release import Release
from .retriever import SOURCES

MAX_N = 1_000
MAX_IDS = 10_000

ItemIds = Annotated[list[str], Field(max_length=MAX_IDS, fail_fast=True)]


class Request(BaseModel):
    # Strict, because the number 7 is not the id "007" or "7.0", and guessing would hide the caller's fault.
    model_config = ConfigDict(extra="forbid", strict=True)

    history: ItemIds
    n: int = Field(50, ge=1, le=MAX_N)
    exclude: ItemIds = []
    keep_seen: bool | None = None
    categories: None = None
    diversity: float = Field(0.0, ge=0, le=0)


class Candidate(BaseModel):
    id: str
    score: float
    source: str
    interest: int | None


class Answer(BaseModel):
    items: list[Candidate]
    release: int
    unknown: int
    fallback: Literal["popular"] | None


def answer(release: Release, request: Request) -> Answer:
    vocabulary = release.vocabulary
    history = vocabulary.lookup(request.history)
    exclude = Ragged.from_lists([vocabulary.lookup(request.exclude)])
    lists = release.retriever.retrieve(Ragged.from_lists([history]), request.n, exclude, request.keep_seen)
    listed = lists.item_index >= 0
    columns = (values[listed].tolist() for values in (lists.score, lists.source, lists.interest))
    item_ids = vocabulary.item_ids.take(lists.item_index[listed]).to_pylist()
    items = [
        Candidate(
            id=item_id, score=score, source=SOURCES[source], interest=interest if interest >= 0 else None
        )
        for item_id, score, source, interest in zip(item_ids, *columns, strict=True)
    ]
    unknown = history.count(-1)
    fallback: Literal["popular"] | None = "popular" if unknown == len(history) else None
    return Answer(items=items, release=release.number, unknown=unknown, fallback=fallback)
