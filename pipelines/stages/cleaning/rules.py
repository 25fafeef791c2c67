"""Applying the cleaning rules, in order.

A rule judges statistics of the whole log, so its verdict does not depend on the sharding. One survey serves
every rule, and the log is rewritten and surveyed again only after a rule has found something.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from shortlist.core.errors import UserError
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.sequences import Sequences

from .accounts import excess_repeats, flooding_users
from .copies import copied_events
from .dates import impossible_times
from .scripts import scripted_users
from .survey import Selector, Survey
from .thinning import rare_items, rare_users

type Rule = Callable[[Passes, Log, Survey], Selector | None]

# Floods go first, because one account can outweigh the rest of the log in every other statistic.
_RULES: dict[str, Rule] = {
    "flooding_user": flooding_users,
    "impossible_time": impossible_times,
    "scripted_user": scripted_users,
    "copied_event": copied_events,
    "excess_repeat": excess_repeats,
}


def clean(passes: Passes, log: Log, options: PrepareOptions) -> tuple[Log, Survey]:
    """The log without the rows that a rule or a minimum sets aside, and the survey of what is left."""
    survey = Survey.of(passes, log)
    for reason, rule in _RULES.items():
        while (selector := rule(passes, log, survey)) is not None:
            if (cleaner := _set_aside(passes, log, reason, selector)) is log:
                break
            log, survey = cleaner, Survey.of(passes, cleaner)
    surveyed = log.kept
    if options.min_item_events > 1:
        log = _set_aside(passes, log, "rare_item", rare_items(passes, log, options.min_item_events))
    if options.min_user_events > 1:
        log = _set_aside(passes, log, "rare_user", partial(rare_users, fewest=options.min_user_events))
    return log, survey if log.kept == surveyed else Survey.of(passes, log)


def _set_aside(passes: Passes, log: Log, reason: str, selector: Selector) -> Log:
    """Returns `log` itself if nothing is selected."""
    rewrite = partial(_rewrite_partition, selector=selector, timed=log.timed)
    results = passes.map(f"{reason}-{log.kept}", log.partitions, rewrite)
    if not (partitions := [result["path"] for result in results if result["path"]]):
        raise UserError("No event is left; lower --min-item-events or --min-user-events.")
    if not (rows := sum(result["rows"] for result in results)):
        return log
    dropped = log.dropped | {reason: log.dropped.get(reason, 0) + rows}
    return replace(log, partitions=partitions, kept=log.kept - rows, dropped=dropped)


def _rewrite_partition(path: str, selector: Selector, timed: bool) -> dict[str, Any]:
    sequences = Sequences.load(path)
    unwanted = selector(sequences)
    rows = int(unwanted.sum())
    if rows in (0, len(unwanted)):
        return {"path": None if rows else path, "rows": rows}
    kept = sequences.filter(~unwanted)
    if not timed:
        kept = kept.numbered()
    return {"path": kept.save(f"{path}+"), "rows": rows}
