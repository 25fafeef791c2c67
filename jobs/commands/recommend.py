"""`shortlist recommend`."""

import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from shortlist.core.errors import UserError
from shortlist.core.id_lists import read_id_lines
from shortlist.core.locking import locked
from shortlist.core.publishing import STAGING, local_path, replacing
from shortlist.jobs.paths import Events, PathLike, path_list
from shortlist.pipelines.options import LogArguments, LogOptions
from shortlist.pipelines.readers.ids import match_ids
from shortlist.pipelines.scratch import unlinked_folder
from shortlist.serving.blocklist import unblocked
from shortlist.serving.release import Release, load_release
from shortlist.serving.release_store import ReleaseManifest
from shortlist.serving.retrieval.kernels import SOURCES
from shortlist.serving.rules.applying import AppliedRules, check_rules
from shortlist.serving.rules.fields import Rules

if TYPE_CHECKING:
    from shortlist.pipelines.stages.ingest import Log

logger = logging.getLogger(__name__)

_SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "rank": pa.int32(),
        "item_id": pa.string(),
        "score": pa.float32(),
        "source": pa.string(),
        "release": pa.int64(),
    }
)
_WRITERS = {".csv": arrow_csv.CSVWriter, ".parquet": pq.ParquetWriter}
_BLOCK_ROWS = 1 << 19


@overload
def recommend(
    releases: PathLike,
    events: Events,
    out: PathLike,
    *,
    n: int = ...,
    keep_seen: bool | None = ...,
    blend: bool = ...,
    blocklist: PathLike | None = ...,
    filter: Mapping[str, Any] | None = ...,
    boost: Sequence[Mapping[str, Any]] | None = ...,
    max_per: Mapping[str, int] | None = ...,
    beam_options: Sequence[str] = ...,
    **options: Unpack[LogArguments],
) -> int: ...


@overload
def recommend(
    releases: PathLike,
    events: Events,
    *,
    n: int = ...,
    keep_seen: bool | None = ...,
    blend: bool = ...,
    blocklist: PathLike | None = ...,
    filter: Mapping[str, Any] | None = ...,
    boost: Sequence[Mapping[str, Any]] | None = ...,
    max_per: Mapping[str, int] | None = ...,
    **options: Unpack[LogArguments],
) -> pa.Table: ...


def recommend(
    releases: PathLike,
    events: Events,
    out: PathLike | None = None,
    *,
    n: int = 50,
    keep_seen: bool | None = None,
    blend: bool = True,
    blocklist: PathLike | None = None,
    filter: Mapping[str, Any] | None = None,
    boost: Sequence[Mapping[str, Any]] | None = None,
    max_per: Mapping[str, int] | None = None,
    beam_options: Sequence[str] = (),
    **options: Unpack[LogArguments],
) -> int | pa.Table:
    """List the top `n` items for every user of a log, from the live release.

    Args:
        releases: The folder of releases.
        events: The users' histories, as paths, globs, folders or URLs, or as pandas, Polars or Arrow tables.
        out: A `.csv` or `.parquet` file to write. Without it, the lists are returned.
        n: The length of each list.
        keep_seen: Whether a list may hold items of its user's history. By default, as validation chose.
        blend: False ranks by the model alone.
        blocklist: A file of item ids never to list.
        filter: Tests of the item file's columns that every listed item must pass, as in a request.
        boost: Amounts to add to the scores of some items, likewise.
        max_per: The most items that a list may hold with one value of a column, likewise.
        beam_options: Beam's command-line options, to read the log on a cluster. They need `out`.
        **options: How to read and filter the log: `user_col`, `where` and the other fields of `LogOptions`.

    Returns:
        With `out`, the number of users who got a list. Without it, an Arrow table with the columns
        `user_id`, `rank`, `item_id`, `score`, `source` and `release`.

    Raises:
        UserError: If the log cannot be read, if the release knows none of its items, or if `out` is an input.

    Example:
        ```python
        recommend("job/releases", "recent.csv", "candidates.parquet", n=100)
        lists = recommend("job/releases", frame, n=10).to_pandas()
        ```
    """
    path, log_options = None if out is None else local_path(out), LogOptions.from_user(options)
    if path and (path.suffix.lower() not in _WRITERS or path.is_dir()):
        raise UserError(f"{out} is not a .csv or .parquet file; give --out one of those.")
    if n < 1:
        raise UserError(f"-n is {n}; ask for at least one item.")
    rules = Rules.from_user(filter=filter, boost=boost, max_per=max_per)

    from shortlist.pipelines import files
    from shortlist.pipelines.drop_lists import read_drop_lists
    from shortlist.pipelines.runner import Passes
    from shortlist.pipelines.stages.dropping import without_listed
    from shortlist.pipelines.stages.ingest import describe_dropped, ingest

    sources = files.match_log(path_list(events))
    if path:
        _check_output(path, list(sources), [blocklist, log_options.drop_users, log_options.drop_items])
    drop_lists = read_drop_lists(log_options)
    release = load_release(releases, blend=blend)
    if blocklist:
        release = release.allowing(unblocked(read_id_lines(local_path(blocklist)), release.vocabulary))
    check_rules(release.attributes, rules)
    applied = AppliedRules.of(rules, release.attributes, release.allowed)
    with _work_folder(path, on_cluster=bool(beam_options)) as work:
        passes = Passes(work, beam_options)
        log = without_listed(passes, ingest(passes, sources, log_options), drop_lists)
        logger.info("Columns: %s", log.columns[0])
        if log.dropped:
            logger.warning("Rows set aside: %s", describe_dropped(log.dropped))
        tables = _candidates(release, log, n, keep_seen, applied)
        if not path:
            return pa.concat_tables(tables)
        users = _write(tables, path)
    logger.info(f"Wrote candidates for {users:,} user{'s' * (users != 1)} to {out}")
    return users


def _check_output(path: Path, events: list[str], lists: list[PathLike | None]) -> None:
    """Refuses an output that would replace one of the job's inputs, under any of its names."""
    for kind, inputs in (("one of the event files", events), ("a list of ids that this job reads", lists)):
        if path.exists() and any(each and os.path.isfile(each) and path.samefile(each) for each in inputs):
            raise UserError(f"{path} is {kind}; give --out another name.")
    if any(map(ReleaseManifest.marks, [*path.resolve().parents, path.parent])):
        raise UserError(f"{path} lies inside a release, which must never change; give --out another folder.")


@contextmanager
def _work_folder(out: Path | None, on_cluster: bool) -> Iterator[str]:
    """A scratch folder for the sorted histories.

    Without a cluster it is backed by an unlinked temporary file, so even a killed job leaves no user data.
    """
    if not on_cluster:
        with unlinked_folder() as work:
            yield work
        return
    if not out:
        raise UserError(
            "A cluster's workers need a folder that they share; give `out`, a file in such a folder."
        )
    # The name is the same each time, so that the next job clears what a killed one left.
    folder = out.absolute().with_name(f"{STAGING}{out.name}")
    with locked(folder):
        try:
            shutil.rmtree(folder / "work", ignore_errors=True)
            yield str(folder / "work")
        finally:
            shutil.rmtree(folder / "work", ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


def _write(tables: Iterator[pa.Table], path: Path) -> int:
    """Returns the number of users written."""
    suffix, users = path.suffix.lower(), 0
    with replacing(path) as partial, _WRITERS[suffix](str(partial), _SCHEMA) as writer:
        for table in tables:
            users += int((table["rank"].to_numpy() == 1).sum())
            writer.write_table(_without_formulas(table) if suffix == ".csv" else table)
    return users


def _candidates(
    release: Release, log: Log, n: int, keep_seen: bool | None, rules: AppliedRules
) -> Iterator[pa.Table]:
    """The lists, in blocks of whole users."""
    from shortlist.pipelines.stages.sequences import Sequences

    item_ids = pc.unique(pa.chunked_array(Sequences.load(path).item_ids for path in log.partitions))
    item_index = _item_indices(item_ids, release)
    block, all_unknown, unlisted = max(1, _BLOCK_ROWS // n), 0, 0
    for sequences in map(Sequences.load, log.partitions):
        in_partition = item_index[pc.index_in(sequences.item_ids, item_ids).to_numpy()]
        histories = sequences.items.mapped(in_partition)
        all_unknown += int((histories.known().lengths == 0).sum())
        for first in range(0, len(histories), block):
            users = np.arange(first, min(first + block, len(histories)))
            lists = rules.retrieve(
                release.retriever, release.retriever.queries(histories.take(users), None, keep_seen), n
            )
            unlisted += int((lists.item_index < 0).all(axis=1).sum())
            listed = row, place = np.nonzero(lists.item_index >= 0)
            columns = [
                sequences.user_ids.take(users[row]),
                place + 1,
                release.vocabulary.item_ids.take(lists.item_index[listed]),
                lists.score[listed],
                pa.array(SOURCES).take(lists.source[listed]),
                np.full(len(row), release.number),
            ]
            yield pa.table(columns, schema=_SCHEMA)
    if all_unknown:
        logger.warning(f"Users with no item that the release knows, who get popular items: {all_unknown:,}")
    if unlisted:
        logger.warning(
            f"Users with no list, since every item is in their history, blocked or filtered out: {unlisted:,}"
        )


def _item_indices(item_ids: pa.Array, release: Release) -> np.typing.NDArray[np.int32]:
    """The release's index of each of the log's items, or -1."""
    known = release.vocabulary.item_ids
    found = match_ids(item_ids, known)
    if found.null_count == len(found):
        raise UserError(
            f"Release {release.number} knows none of the log's items (the log has "
            f"{item_ids[0].as_py()[:40]!r}, the release {known[0].as_py()[:40]!r}); "
            "check which column holds them, and the form of their ids."
        )
    if len(respelled := item_ids.filter(pc.not_equal(known.take(found), item_ids))):
        logger.warning(
            f"Items that match the release's but for a '.0', leading zeros or letter case: "
            f"{len(respelled):,}, such as {respelled[0].as_py()[:40]!r}"
        )
    return np.asarray(found.fill_null(-1), np.int32)


def _without_formulas(table: pa.Table) -> pa.Table:
    """Guards against CSV injection: puts an apostrophe before each id that looks like a formula.

    A signed number is left as it is.
    """
    for name in ("user_id", "item_id"):
        ids = table[name]
        if pc.any(pc.match_substring_regex(pc.unique(ids), r"^[=+\-@]")).as_py():
            escaped = pc.replace_substring_regex(ids, r"^[=+\-@]", r"'\0")
            ids = pc.if_else(pc.match_substring_regex(ids, r"^[+-]\d+(\.\d+)?$"), ids, escaped)
            table = table.set_column(table.column_names.index(name), name, ids)
    return table
