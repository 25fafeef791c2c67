"""The rules as a caller writes them. docs/rules.md explains each."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import from_json

from shortlist.core.errors import UserError, describe_problems

MAX_KEYS, MAX_VALUES, MAX_BOOSTS = 16, 10_000, 5

Value = bool | float | str


class _Strict(BaseModel):
    # Strict, because the number 7 could mean the id "007" or "7.0", and a guess would hide the mistake.
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Range(_Strict):
    """Bounds on a number, all of which must hold."""

    gt: float | None = None
    gte: float | None = None
    lt: float | None = None
    lte: float | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if all(bound is None for bound in vars(self).values()):
            raise ValueError("a range needs a bound")
        return self

    @property
    def least(self) -> float:
        above = -math.inf if self.gt is None else math.nextafter(self.gt, math.inf)
        return above if self.gte is None else max(above, self.gte)

    @property
    def most(self) -> float:
        below = math.inf if self.lt is None else math.nextafter(self.lt, -math.inf)
        return below if self.lte is None else min(below, self.lte)


def _with_one_message(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Pydantic would give a message for each member of the union."""
    try:
        return validate(given)
    except ValidationError:
        raise ValueError(
            f"give a string, a number, true or false; a list of up to {MAX_VALUES:,} of those; "
            'or a range of numbers with gt, gte, lt or lte, such as {"gte": 5, "lte": 50}'
        ) from None


# Not `type` statements, which would make each a separate definition in the JSON schema.
Test = Annotated[
    Value | Annotated[list[Value], Field(max_length=MAX_VALUES, fail_fast=True)] | Range,
    WrapValidator(_with_one_message),
]
Filter = Annotated[dict[str, Test], Field(max_length=MAX_KEYS)]


class Boost(_Strict):
    filter: Filter = Field(description="Which items get it.")
    by: float = Field(ge=-1e3, le=1e3, description="Added to their scores.")


class Rules(_Strict):
    """Each key is a column of the item file."""

    filter: Filter | None = Field(None, description="List only items that pass the test of every column.")
    boost: Annotated[list[Boost], Field(max_length=MAX_BOOSTS)] | None = Field(
        None, description="Raise or lower the scores of some items."
    )
    max_per: (
        Annotated[dict[str, Annotated[int, Field(ge=1, le=10**6)]], Field(max_length=MAX_KEYS)] | None
    ) = Field(None, description="List at most so many items with the same value in a column.")

    @property
    def rules_key(self) -> str:
        """Equal for requests with the same rules, and empty for one with none."""
        return (
            repr((self.filter, self.boost, self.max_per)) if self.filter or self.boost or self.max_per else ""
        )

    @classmethod
    def from_user(cls, **fields: Any) -> Self:
        """Raises `UserError`, and not Pydantic's own, for a mistake."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise UserError(f"Correct this: {describe_problems(error.errors())}.") from None


def rules_from_json(texts: Mapping[str, str | None]) -> dict[str, Any]:
    """The values of rules that came as JSON text, from a command line or a URL."""
    values = {}
    for name, text in texts.items():
        try:
            values[name] = None if text is None else from_json(text.encode(errors="replace"))
        except ValueError as error:
            raise UserError(f"{name} is not JSON ({error}); write it as in the body of a request.") from None
    return values
