"""Requests and their answers. Item ids become item indices here, and the reverse."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from shortlist.core.errors import UserError
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged

from .release import Release
from .retrieval.blend import TERM_NAMES
from .retrieval.filters import Allowed
from .retrieval.interests import items_by_interest
from .retrieval.kernels.ranking import SOURCES, Shortlists
from .retrieval.new_items import crowding
from .retrieval.retriever import Retriever
from .rules.applying import AppliedRules, check_rules
from .rules.fields import Rules

MAX_N = 1_000
MAX_IDS = 10_000
MAX_BATCH, MAX_BATCH_DEPTH = 256, 25_600
_DIVERSITY_POOL = 5
"""Diversity chooses n items among this many times n."""
_COSINE_PER_LOGIT = 0.2
"""Turns what new items lose in a list into a loss of likeness, so that dead stock floods no product page."""

# Not a `type` statement, which would make this a separate definition in the JSON schema.
Texts = Annotated[list[str], Field(max_length=MAX_IDS, fail_fast=True)]


class Request(Rules):
    """What to list for one history."""

    history: Texts = Field(description="Item ids, oldest first.")
    n: int = Field(50, ge=1, le=MAX_N)
    exclude: Texts = Field(default_factory=list, description="Item ids never to list.")
    keep_seen: bool | None = Field(None, description="Whether history items may be listed.")
    categories: Texts | None = Field(None, description="List only items of these categories.")
    allow: Texts | None = Field(None, description="List only these item ids.")
    diversity: float = Field(
        0.0, ge=0, le=1e6, description="Taken off an item's score for each earlier item of its category."
    )
    explain: bool = Field(
        False, description="Add each item's title, category and terms, and the items behind each interest."
    )

    @property
    def depth(self) -> int:
        """How many items are retrieved: with `diversity`, more than are listed."""
        return self.n * (_DIVERSITY_POOL if self.diversity else 1)

    @property
    def work(self) -> int:
        """About how many items its searches retrieve in all."""
        return self.depth << (len(self.boost or []) + bool(self.max_per))


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    requests: list[Request] = Field(max_length=MAX_BATCH, fail_fast=True)

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if sum(request.depth for request in self.requests) > MAX_BATCH_DEPTH:
            raise ValueError(f"a batch may ask for {MAX_BATCH_DEPTH:,} items in all; split it")
        return self


@dataclass
class Candidate:
    id: str
    score: float
    source: str
    """What brought the item into the list: `model`, `neighbours`, `repeat` or `popular`."""
    interest: int | None
    """The interest that scores the item highest, if a model scored it."""


@dataclass
class Explained(Candidate):
    title: str | None
    category: str | None
    terms: dict[str, float]
    """The named parts that add up to the score."""


@dataclass
class Answer:
    items: Sequence[Explained | Candidate]
    release: int
    unknown: int
    """How many of the history's ids the release does not know."""
    fallback: Literal["popular"] | None
    """Set if it knows none of them, and so lists the popular items."""


@dataclass
class ExplainedAnswer(Answer):
    interests: list[list[str]]
    """For each interest, by its number, the ids of the history's items that are attributed to it."""


@dataclass
class BatchAnswer:
    answers: Sequence[ExplainedAnswer | Answer]


def check(release: Release, request: Request) -> None:
    """Raises `UserError` if the request needs something that this release lacks."""
    if (request.categories is not None or request.diversity) and not release.categories.names:
        raise UserError(
            "This release's items have no categories; leave out categories and diversity, "
            "or train again with an --items file that has them."
        )
    if request.rules_key:
        check_rules(release.attributes, request)


def answer(release: Release, request: Request) -> Answer:
    """List the best items for one history, as `POST /v1/recommend` does.

    Args:
        release: From `load_release`.
        request: The history, the length of the list and any filters.

    Raises:
        UserError: The request names a column that the release's items lack, or tests it with another type.

    Example:
        release = load_release("job/releases")
        for item in answer(release, Request(history=["sku-3", "sku-41"], n=10)).items:
            print(item.id, item.score)
    """
    check(release, request)
    return answer_all(release, [request])[0]


def answer_all(release: Release, requests: Sequence[Request]) -> list[Answer]:
    """Answers in order. All share one call of the encoder, and those of equal depth and rules a search."""
    vocabulary, retriever, default = release.vocabulary, release.retriever, release.retriever.blend.keep_seen
    histories = [vocabulary.lookup(request.history) for request in requests]
    exclude = Ragged.from_lists([vocabulary.lookup(request.exclude) for request in requests])
    keep_seen = np.array(
        [default if request.keep_seen is None else request.keep_seen for request in requests], bool
    )
    queries = retriever.encoded(retriever.queries(Histories.from_lists(histories), exclude, keep_seen))

    groups, listed = defaultdict(list), dict[int, Sequence[Candidate]]()
    for at, request in enumerate(requests):
        groups[request.depth, _as_set(request.categories), _as_set(request.allow), request.rules_key].append(
            at
        )
    for (depth, categories, allow, _), members in groups.items():
        rules = AppliedRules.of(
            requests[members[0]], release.attributes, _allowed(release, categories, allow)
        )
        lists = rules.retrieve(
            retriever, queries if len(groups) == 1 else queries.take(np.array(members)), depth
        )
        listed |= {
            at: _candidates(release, lists, row, requests[at], rules) for row, at in enumerate(members)
        }

    explained = [history for history, request in zip(histories, requests, strict=True) if request.explain]
    interests, answers = iter(_interests(release, explained) if explained else []), []
    for at, history in enumerate(histories):
        unknown = history.count(-1)
        answers.append(
            Answer(listed[at], release.number, unknown, "popular" if unknown == len(history) else None)
        )
        if requests[at].explain:
            answers[at] = ExplainedAnswer(**vars(answers[at]), interests=next(interests))
    return answers


def similar(
    release: Release, item_id: str, n: int = 50, explain: bool = False, **rules: Any
) -> Answer | None:
    """List the items most like one item, as `GET /v1/similar` does.

    Args:
        release: From `load_release`.
        item_id: The item.
        n: How many items to list.
        explain: Add each item's title, category and the terms of its score.
        **rules: `filter`, `boost` and `max_per`, as in a `Request`.

    Returns:
        The items with the nearest vectors or, for a counting baseline, the item's neighbours.
        `None` if the release does not know the item.

    Example:
        if found := similar(load_release("job/releases"), "sku-3", n=5, filter={"price": {"lte": 50}}):
            print([item.id for item in found.items])
    """
    return _related(
        release, release.similar, Request.from_user(history=[item_id], n=n, explain=explain, **rules)
    )


def bought_together(
    release: Release, item_id: str, n: int = 50, explain: bool = False, **rules: Any
) -> Answer | None:
    """List the items that users had with one item, as `GET /v1/bought-together` does.

    The arguments and the result are those of `similar`. Where the log has too few such items, popular ones
    follow, with the source `popular`.
    """
    return _related(
        release, release.together, Request.from_user(history=[item_id], n=n, explain=explain, **rules)
    )


def _related(release: Release, retriever: Retriever, request: Request) -> Answer | None:
    check(release, request)
    if (history := release.vocabulary.lookup(request.history)) == [-1]:
        return None
    rules = AppliedRules.of(request, release.attributes, release.allowed)
    if retriever.model and (loss := _COSINE_PER_LOGIT * crowding(release.vocabulary)):
        rules = replace(rules, boosts=[*rules.boosts, (release.vocabulary.counts == 0, -loss)])
    lists = rules.retrieve(retriever, retriever.queries(Histories.from_lists([history])), request.n)
    lists.interest[:] = -1
    return Answer(_candidates(release, lists, 0, request, rules), release.number, 0, None)


def _interests(release: Release, histories: list[list[int]]) -> list[list[list[str]]]:
    found = items_by_interest(
        release.retriever, Histories.from_lists(histories), release.manifest.history or 0
    )
    return [[release.vocabulary.texts[items].tolist() for items in interests] for interests in found]


def _as_set(texts: list[str] | None) -> frozenset[str] | None:
    return None if texts is None else frozenset(texts)


def _allowed(release: Release, categories: frozenset[str] | None, allow: frozenset[str] | None) -> Allowed:
    allowed = release.allowed if categories is None else release.allowed_in(categories)
    if allow is None:
        return allowed
    named = np.zeros(len(allowed.mask) + 1, bool)  # The extra entry takes the -1 of any unknown id.
    named[release.vocabulary.lookup(allow)] = True
    return Allowed(allowed.mask & named[:-1])


def _candidates(
    release: Release, lists: Shortlists, row: int, request: Request, rules: AppliedRules
) -> Sequence[Candidate]:
    listed = np.flatnonzero(lists.item_index[row] >= 0)
    scores, penalty = lists.score[row, : len(listed)], np.zeros(len(listed), np.float32)
    if request.diversity:
        penalty = request.diversity * release.categories.earlier_in_category(lists.item_index[row, listed])
        listed = np.argsort(penalty - scores, kind="stable")[: request.n]
        scores, penalty = (scores - penalty)[listed], penalty[listed]
    items = lists.item_index[row].take(listed)
    columns = (
        release.vocabulary.texts.take(items).tolist(),
        scores.tolist(),
        [SOURCES[source] for source in lists.source[row].take(listed).tolist()],
        [None if interest < 0 else interest for interest in lists.interest[row].take(listed).tolist()],
    )
    if not request.explain:
        return list(map(Candidate, *columns, strict=True))
    labels = (release.vocabulary.table[name].take(items).to_pylist() for name in ("title", "category"))
    # Adding 0 turns -0.0 into 0.0.
    terms = (np.column_stack([lists.terms[row, listed], rules.boost_of(items), -penalty]) + 0).tolist()
    named = [dict(zip((*TERM_NAMES, "boost", "diversity"), parts, strict=True)) for parts in terms]
    return list(map(Explained, *columns, *labels, named, strict=True))
