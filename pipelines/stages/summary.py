"""The passes that measure a log against the period which a live release has trained on."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.id_lists import loose_forms
from shortlist.core.log_summary import LogSummary, Periods, Visitors
from shortlist.pipelines import files
from shortlist.pipelines.runner import Passes

from .cleaning.survey import Survey
from .graphs import count_users
from .ingest import Log
from .item_totals import spill_totals, sum_totals
from .sequences import Sequences

_PERIODS = ("new", "recent")
_SAMPLED_NEWCOMERS = 2_000


def summarise(passes: Passes, log: Log, survey: Survey, periods: Periods) -> LogSummary:
    measure = partial(
        _summarise_partition, periods=periods, newcomers=1 + _SAMPLED_NEWCOMERS // len(log.partitions)
    )
    results = passes.map("summary", log.partitions, measure)
    newcomers = {
        name: [form for result in results for form in result[name]["newcomers"]] for name in _PERIODS
    }

    # Two spellings of an id lie in different partitions, so each partition looks for every sampled id.
    wanted = pa.array({form for forms in newcomers.values() for form in forms}, pa.string())
    wanted_path = files.spill(f"{passes.work}/newcomers", forms=wanted)
    search = partial(_find_known_users, known_through=periods.known_through, wanted_path=wanted_path)
    spellings = Counter(form for found in passes.map("spellings", log.partitions, search) for form in found)
    new, recent = (
        Visitors(
            users=sum(result[name]["users"] for result in results),
            returning=sum(result[name]["returning"] for result in results),
            sampled_newcomers=len(newcomers[name]),
            # A recent newcomer is a known user too, and so finds their own id.
            respelled=sum(spellings[form] > (name == "recent") for form in newcomers[name]),
        )
        for name in _PERIODS
    )
    items = sum_totals(result["items"] for result in results)
    return LogSummary(items, new, recent, survey.days, survey.last_time if log.timed else None, log.dropped)


def _summarise_partition(path: str, periods: Periods, newcomers: int) -> dict[str, Any]:
    sequences = Sequences.load(path)
    items, times = sequences.items, sequences.times
    first_events = items.offsets[:-1]
    new, older = times > periods.known_through, times < periods.recent_from
    recent, known = ~new & ~older, ~new & (times >= periods.known_from)
    totals = spill_totals(
        f"{path}-summary",
        sequences,
        users=count_users(items, len(sequences.item_ids)),
        known_users=count_users(items.filter(known), len(sequences.item_ids)),
        known=sequences.count_by_item(known),
        new=sequences.count_by_item(new),
        new_of_returning=sequences.count_by_item(new & ~new[first_events][items.rows]),
        recent=sequences.count_by_item(recent),
        older=sequences.count_by_item(older),
    )
    result: dict[str, Any] = {"items": totals}
    for name, period in zip(_PERIODS, (new, recent), strict=True):
        active, is_newcomer = np.logical_or.reduceat(period, first_events), period[first_events]
        result[name] = {
            "users": int(active.sum()),
            "returning": int((active & ~is_newcomer).sum()),
            "newcomers": loose_forms(sequences.user_ids.filter(is_newcomer)[:newcomers]).to_pylist(),
        }
    return result


def _find_known_users(path: str, known_through: int, wanted_path: str) -> list[str]:
    """The loose form of each known user's id, if it is among those wanted."""
    sequences = Sequences.load(path)
    is_known = sequences.times[sequences.items.offsets[:-1]] <= known_through
    forms = loose_forms(sequences.user_ids.filter(is_known))
    found: list[str] = forms.filter(pc.is_in(forms, files.unspill(wanted_path)["forms"])).to_pylist()
    return found
