"""Reading a log as `prepare` does, without the stages that follow."""

from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from shortlist.jobs.paths import path_list
from shortlist.pipelines import files
from shortlist.pipelines.content.catalogue import in_catalogue_order, spelled_as_in_log
from shortlist.pipelines.options import LogOptions, PrepareOptions
from shortlist.pipelines.readers.item_rows import read_items as read_item_rows
from shortlist.pipelines.readers.items import open_item_file, with_ids_of_log
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.scratch import unlinked_folder
from shortlist.pipelines.stages.ingest import ingest
from shortlist.pipelines.stages.sequences import Sequences


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_log(events, **options):
    """Each user's (item, Unix seconds) pairs in order, and the counts of the dropped rows."""
    users = {}
    with unlinked_folder() as work:
        log = ingest(Passes(work), files.match(path_list(events)), LogOptions.from_user(options))
        for sequences in map(Sequences.load, log.partitions):
            items = sequences.item_ids.take(sequences.items.values).to_pylist()
            times = (sequences.times / 1e9).round(3).tolist() if log.timed else [None] * len(items)
            for row, item, time in zip(sequences.items.rows, items, times, strict=True):
                users.setdefault(sequences.user_ids[row].as_py(), []).append((item, time))
    assert sum(map(len, users.values())) == log.kept
    return users, log.dropped


def read_items(events, **options):
    """Each user's items in order."""
    return {user: [item for item, _ in pairs] for user, pairs in read_log(events, **options)[0].items()}


def read_labels(items, item_ids, log_column="thing", **options):
    """The (title, category) of each id."""
    rows, ids = read_item_file(items, item_ids, log_column, **options), pa.array(item_ids)
    rows = in_catalogue_order(replace(rows, ids=spelled_as_in_log(rows.ids, ids)), ids, False)
    return list(zip(rows.label("title").to_pylist(), rows.label("category").to_pylist(), strict=True))


def read_item_file(items, item_ids=(), log_column="thing", **options):
    options = PrepareOptions.from_user({"items": items, **options})
    return read_item_rows(with_ids_of_log(open_item_file(options), log_column, item_ids), options)[0]


def utc(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()
