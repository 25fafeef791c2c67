"""Which column of a file holds what."""

import re
from collections.abc import Mapping, Sequence

from shortlist.core.errors import UserError

# In order of preference, as `_plain` spells them.
USUAL_NAMES = {
    "user": "userid user uid customerid customer visitorid reviewerid memberid clientid accountid",
    "item": "itemid item iid productid product movieid movie sku stockcode asin articleid trackid songid "
    "bookid videoid contentid",
    "time": "timestamp eventtimestamp eventtime datetime unixtime unixreviewtime ts time eventdate date "
    "createdat occurredat invoicedate orderdate purchasedate transactiondate",
    "title": "title itemtitle producttitle name itemname productname description",
    "category": "category categories genre genres categoryname categoryid department",
}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts", "at"}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def find_columns(
    path: str, header: Sequence[str], wanted: Mapping[str, str | None], required: Sequence[str]
) -> dict[str, int]:
    """The position of each role in `wanted`: the column named there, or else one with a usual name."""
    plain = [_plain(name) for name in header]
    positions = {}
    for role, given in wanted.items():
        names = [_plain(given)] if given else USUAL_NAMES[role].split()
        name = next((name for name in names if name in plain), None)
        if given in header:
            positions[role] = header.index(given)
        elif name is not None and plain.count(name) == 1:
            positions[role] = plain.index(name)
        elif name is not None:
            raise UserError(f"{path} has several columns named like '{name}'; rename all but one.")
        elif given or role in required:
            missing = f"column '{given}'" if given else f"{role} column with a usual name"
            listed = ", ".join(header)[:200]
            option = "--where" if role.startswith("where") else f"--{role}-col"
            raise UserError(f"{path} has no {missing} (its header is: {listed}); name it with {option}.")
    own = [position for role, position in positions.items() if not role.startswith("where")]
    if len(set(own)) < len(own):
        raise UserError(f"One column of {path} would serve two roles; check the --*-col options.")
    return positions


def check_time_column(path: str, header: Sequence[str], taken: str | None) -> None:
    """Refuses to guess where the time has no usual name, or only the vague `time`, beside a likely column."""
    if taken is not None and _plain(taken) != "time":
        return
    for name in header:
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
        if name != taken and (_TIME_WORDS.intersection(words) or _plain(name) in USUAL_NAMES["time"].split()):
            raise UserError(
                f"Column '{name}' of {path} may hold the events' times; name the column that does with "
                "--time-col, or pass '--time-col none' if row order is event order."
            )
