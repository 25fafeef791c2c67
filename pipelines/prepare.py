"""From files of events to a dataset: the passes, in order."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from shortlist.core.dataset import VOCABULARY, DatasetManifest, ItemFileSummary, Shard
from shortlist.core.errors import TooFewEvents, UserError
from shortlist.core.times import format_time

from . import files
from .account import log_account, log_items
from .dataset_folder import dataset_draft, fingerprint, intact, is_dataset_file
from .inputs import Inputs
from .options import PrepareOptions
from .readers.item_rows import read_items
from .readers.items import open_item_file, with_ids_of_log
from .readers.times import EARLY, parse_time
from .runner import Passes
from .stages.catalogue import CatalogueStage
from .stages.cleaning.rules import clean
from .stages.cleaning.survey import Survey
from .stages.counts import count_partition, find_present, write_vocabulary
from .stages.dropping import without_listed
from .stages.graphs import item_ranges, write_graphs
from .stages.ingest import Log, ingest
from .stages.records import write_partition, write_tfds_metadata
from .stages.splits import SplitRule, find_cutoff

logger = logging.getLogger(__name__)

MIN_SCORED_USERS = 500
"""`auto` does not split by time where that would leave fewer users to score."""
_RULES_VERSION = 2
"""Part of a dataset's recipe, so that one made under other rules of cleaning or content is not reused."""

type Summaries = list[dict[str, Any]]


@dataclass(frozen=True)
class NewEvents:
    """Asks for a split by time that holds out only events after `time`, with at least `test_users`."""

    time: int
    test_users: int
    all_held_out: bool = False
    """Whether to hold out every later event, even if that is more than the usual tenth of the log."""


def read_log(passes: Passes, inputs: Inputs, options: PrepareOptions) -> tuple[Log, Survey]:
    """Reads, sorts and cleans the log into `passes.work`. Any number of datasets can be built from it."""
    log = ingest(passes, inputs.sources, options)

    def ids_of_item_file() -> pa.Array:
        items = with_ids_of_log(open_item_file(options), log.item_column, log.first_item_ids)
        return read_items(items, options)[0].ids

    log = without_listed(passes, log, inputs.drop_lists, ids_of_item_file if options.items else None)
    return clean(passes, log, options)


def build_dataset(
    inputs: Inputs,
    out: str,
    options: PrepareOptions,
    beam_options: Sequence[str] = (),
    *,
    shared_log: Callable[[], Log] | None = None,
    min_targets: int = 0,
    new_events: NewEvents | None = None,
    with_account: bool = True,
    earlier: Sequence[str] = (),
) -> DatasetManifest:
    """Builds the dataset in `out`, unless the one there was made from the same inputs and options.

    Args:
        inputs: The log's files.
        out: The dataset's folder or URL.
        options: How to read and split the log.
        beam_options: Beam's command-line options.
        shared_log: Returns what `read_log` made of these inputs, if the caller builds several datasets.
        min_targets: The fewest training targets that the caller can use.
        new_events: Restricts which events are held out.
        with_account: Whether to log what was read and set aside.
        earlier: Datasets and releases whose encoded texts may be reused, as those in `out` are.

    Raises:
        TooFewEvents: If the split leaves too little to train or to test on.
    """
    out, recipe = files.absolute(out), inputs.recipe(options, new_events, _RULES_VERSION)
    items = open_item_file(options) if options.items else None
    with dataset_draft(out) as draft:
        stored = intact(out, recipe)
        if stored and stored.training_targets >= min_targets:
            logger.info("%s is already prepared", out)
            return stored
        passes, folder = Passes(draft.work, beam_options), draft.folder
        log = shared_log() if shared_log else read_log(passes, inputs, options)[0]
        rule, reason, summaries = _choose_split(passes, log, options, new_events)
        _check_enough(log, rule, summaries, min_targets, new_events.test_users if new_events else 1)

        catalogue = None
        if items:
            items = with_ids_of_log(items, log.item_column, log.first_item_ids)
            is_training_log = items.source.path in inputs.sources
            catalogue = CatalogueStage(
                items, options, inputs.drop_lists[1], is_training_log, folder, passes.work
            )
        write = partial(write_vocabulary, catalogue=catalogue, path=f"{folder}/{VOCABULARY}")
        [vocabulary] = passes.map("vocabulary", [summaries], write)

        write_shard = partial(
            write_partition,
            rule=rule,
            shards=len(log.partitions),
            folder=folder,
            work=passes.work,
            has_new_items=bool(vocabulary.get("new_items")),
        )
        written = passes.map("records", list(enumerate(log.partitions)), write_shard)
        shards = [Shard(**result["shard"]) for result in written]
        write_tfds_metadata(folder, shards)

        ranges = item_ranges(files.read_parquet(f"{folder}/{VOCABULARY}", ["count"])["count"].to_numpy())
        spills = [result["spill"] for result in written]
        passes.map("graphs", list(enumerate(ranges)), partial(write_graphs, spills=spills, folder=folder))

        item_file = None
        if catalogue:
            describe = partial(catalogue.describe, graph_shards=len(ranges), earlier=[out, *earlier])
            [features] = passes.map("content", [vocabulary], describe)
            item_file = ItemFileSummary(
                described=vocabulary["described"], new_items=vocabulary["new_items"], features=features
            )

        manifest = DatasetManifest(
            format_version=2 if item_file else 1,
            fingerprint=fingerprint(folder),
            recipe=recipe,
            sources=list(inputs.sources),
            simulated=inputs.simulated,
            split=rule.split,
            split_reason=reason,
            rows=log.kept + sum(log.dropped.values()),
            kept=log.kept,
            dropped=log.dropped,
            users=sum(_each(summaries, "users")),
            items=vocabulary["items"],
            item_file=item_file,
            scored_users={"valid": sum(_each(summaries, "valid")), "test": sum(_each(summaries, "test"))},
            trained_through=max(_each(summaries, "latest")) if log.timed else None,
            held_out_from=min(_each(summaries, "held_out_from"), default=None) if log.timed else None,
            shards=shards,
            graph_shards=len(ranges),
        )
        draft.publish_over(manifest, is_dataset_file)
    if with_account:
        if manifest.trained_through is not None and manifest.trained_through < EARLY:
            logger.warning(
                "Read as Unix times, the events predate 1973; their order is kept, but not their age"
            )
        log_account(log)
        if item_file:
            log_items(str(options.items), manifest, vocabulary["roles"], vocabulary["notes"])
    logger.info(
        f"Prepared {log.kept:,} events of {manifest.users:,} users; {manifest.items:,} items in training. "
        f"Split: {rule.split} ({reason})"
    )
    return manifest


def _each(summaries: Summaries, key: str) -> list[int]:
    return [summary[key] for summary in summaries if summary[key] is not None]


def _choose_split(
    passes: Passes, log: Log, options: PrepareOptions, new_events: NewEvents | None
) -> tuple[SplitRule, str, Summaries]:
    def attempt(rule: SplitRule, reason: str) -> tuple[SplitRule, str, Summaries]:
        present = None
        if log.timed:
            [present] = passes.map(
                f"present-{rule.split}", [log.partitions], partial(find_present, rule=rule)
            )
        count = partial(count_partition, rule=rule, present=present, work=passes.work)
        return rule, reason, passes.map(f"count-{rule.split}", list(enumerate(log.partitions)), count)

    split, seed = options.split, options.split_seed
    if options.cutoff:
        if split not in ("auto", "temporal"):
            raise UserError(f"--cutoff has no meaning for the split '{split}'; leave one of them out.")
        split = "temporal"
    if split not in ("auto", "temporal"):
        return attempt(SplitRule(split, valid_users=options.valid_users, seed=seed), "as asked")

    by_last = SplitRule("leave-one-out", valid_users=options.valid_users, seed=seed)
    if not log.timed:
        if new_events:
            raise TooFewEvents("The log has no times.")
        if split == "temporal":
            raise UserError("A temporal split needs times; name their column with --time-col.")
        return attempt(by_last, "the log has no times")
    if options.cutoff:
        cutoff = parse_time(options.cutoff, options.time_unit)
    elif new_events and new_events.all_held_out:
        cutoff = new_events.time
    else:
        [cutoff] = passes.map("cutoff", [log.partitions], partial(find_cutoff, events=log.kept))
    if new_events:
        split, cutoff = "temporal", max(cutoff, new_events.time)
    by_time = SplitRule("temporal", cutoff, seed=seed)
    chosen = attempt(by_time, f"events after {format_time(cutoff)} are held out")
    scored = sum(_each(chosen[2], "valid") + _each(chosen[2], "test"))
    if split == "auto" and scored < MIN_SCORED_USERS:
        return attempt(by_last, f"a split by time would leave only {scored} users to score")
    return chosen


def _check_enough(log: Log, rule: SplitRule, summaries: Summaries, min_targets: int, min_users: int) -> None:
    targets, valid, test = (sum(_each(summaries, key)) for key in ("targets", "valid", "test"))
    remedy = "give a longer log, in which users have events at three or more different times"
    if rule.split == "temporal":
        remedy = "give a longer log, or choose another --cutoff or --split"
    elif rule.split == "ood":
        remedy = "give a log in which some users have ten or more events, at different times"
    if not _each(summaries, "latest"):
        shortfall = "no event to train on"
    elif rule.split != "none" and not (valid and test):
        shortfall = "no user to validate or test on"
    elif rule.split != "none" and test < min_users:
        shortfall = f"only {test} users to test on"
    elif targets < min_targets:
        shortfall = f"{targets} events to learn from, where {min_targets} are needed"
    else:
        return
    raise TooFewEvents(
        f"Too few events: the {rule.split} split of these {log.kept:,} leaves {shortfall}; {remedy}."
    )
