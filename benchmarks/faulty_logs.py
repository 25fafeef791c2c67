"""The ways in which a night's log goes wrong, applied to a clean one.

A log is a table of `user_id` and `item_id` as text and `timestamp` in Unix seconds. Each fault takes the
clean log and the time after which its events are new to the live release.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DAY, YEAR_2099 = 86_400, 4_070_908_800

type Fault = Callable[[pa.Table, int], pa.Table]


def with_rows(log: pa.Table, users: object, items: object, times: object) -> pa.Table:
    return pa.concat_tables([log, pa.table([users, items, times], schema=log.schema)])


def rare_items(log: pa.Table, count: int) -> np.ndarray:
    counts = log.group_by("item_id").aggregate([([], "count_all")])
    rarest = counts.sort_by([("count_all", "ascending"), ("item_id", "ascending")])[:count]
    return rarest["item_id"].to_numpy()


def _new_times(log: pa.Table, after: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(after + 1, pc.max(log["timestamp"]).as_py() + 1, count)


def in_new_rows(column: str, change: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> Fault:
    def fault(log: pa.Table, after: int) -> pa.Table:
        values = pc.if_else(pc.greater(log["timestamp"], after), change(log[column]), log[column])
        return log.set_column(log.column_names.index(column), column, values)

    return fault


def as_floats(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(ids, r"^(\d+)$", r"\1.0")


def flood(log: pa.Table, after: int, events: int = 20_000) -> pa.Table:
    return with_rows(
        log, ["bot"] * events, np.resize(rare_items(log, 3), events), _new_times(log, after, events)
    )


def crowd(log: pa.Table, after: int, users: int = 2_000) -> pa.Table:
    ids = np.repeat([f"script-{user}" for user in range(users)], 5)
    items = np.random.default_rng(1).choice(rare_items(log, 3), len(ids))
    return with_rows(log, ids, items, _new_times(log, after, len(ids)))


def crawler(log: pa.Table, after: int, ids: int = 1_500) -> pa.Table:
    """Junk ids, spread over so many accounts that nothing sets them aside."""
    users = [f"crawler-{number // 10}" for number in range(ids)]
    return with_rows(log, users, [f"junk-{number}" for number in range(ids)], _new_times(log, after, ids))


def oldest_quarter(log: pa.Table, _: int) -> pa.Table:
    return log.sort_by("timestamp")[: len(log) // 4]


def copied(seconds_later: int) -> Fault:
    return lambda log, _: with_rows(
        log, log["user_id"], log["item_id"], pc.add(log["timestamp"], seconds_later)
    )


def dated(time: int, rows: int = 21) -> Fault:
    return lambda log, _: with_rows(
        log, log["user_id"][:rows], np.resize(rare_items(log, 3), rows), time + np.arange(rows)
    )


def scrambled(log: pa.Table, _: int) -> pa.Table:
    return log.set_column(1, "item_id", log["item_id"].take(np.random.default_rng(0).permutation(len(log))))


FAULTS: dict[str, Fault] = {
    "new item ids in the other case": in_new_rows("item_id", pc.utf8_swapcase),
    "new user ids in the other case": in_new_rows("user_id", pc.utf8_swapcase),
    "new rows with no user": in_new_rows("user_id", lambda ids: pa.nulls(len(ids), ids.type)),
    "new rows dated 1970": in_new_rows("timestamp", lambda times: pc.divide(times, 1_000)),
    "one user with 20,000 events": flood,
    "that user, and the items scrambled": lambda log, after: flood(scrambled(log, after), after),
    "2,000 users on three items": crowd,
    "only the oldest quarter": oldest_quarter,
    "every event twice": copied(0),
    "a copy an hour later": copied(3_600),
    "21 rows dated 2099": dated(YEAR_2099),
    "21 rows dated 1970": dated(0),
    "a crawler's 1,500 junk ids": crawler,
}
