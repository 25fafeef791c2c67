"""`shortlist recommend`."""

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from shortlist.core.errors import UserError
from shortlist.core.id_lists import read_id_lines
from shortlist.core.publishing import local_path, replacing
from shortlist.jobs.paths import PathLike, Paths, path_list
from shortlist.pipelines.options import LogOptions
from shortlist.serving.blocklist import unblocked
from shortlist.serving.release import Release, load_release
from shortlist.serving.retrieval.kernels import SOURCES

if TYPE_CHECKING:
    from shortlist.pipelines.stages.sequences import Sequences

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


def recommend(
    releases: PathLike,
    events: Paths,
    out: PathLike,
    *,
    n: int = 50,
    keep_seen: bool | None = None,
    blend: bool = True,
    blocklist: PathLike | None = None,
    beam_options: Sequence[str] = (),
    **options: Any,
) -> int:
    """Write the top `n` for every user in `events` as CSV or Parquet, and return the number of users.

    `options` are those of `LogOptions`.
    """
    path, log_options = local_path(out), LogOptions.from_user(options)
    suffix = path.suffix.lower()
    if suffix not in _WRITERS or path.is_dir():
        raise UserError(f"{out} is not a .csv or .parquet file; give --out one of those.")
    if n < 1:
        raise UserError(f"-n is {n}; ask for at least one item.")

    from shortlist.pipelines import files
    from shortlist.pipelines.runner import Passes
    from shortlist.pipelines.stages.ingest import ingest
    from shortlist.pipelines.stages.sequences import Sequences

    sources = files.match_log(path_list(events))
    if path.exists() and any(os.path.isfile(source) and path.samefile(source) for source in sources):
        raise UserError(f"{out} is one of the event files; give --out another name.")
    release, users = load_release(releases, blend=blend), 0
    if blocklist:
        release = release.allowing(unblocked(read_id_lines(local_path(blocklist)), release.vocabulary))
    with tempfile.TemporaryDirectory() as work:
        log = ingest(Passes(work, beam_options), sources, log_options)
        with replacing(path) as partial, _WRITERS[suffix](str(partial), _SCHEMA) as writer:
            for sequences in map(Sequences.load, log.partitions):
                users += len(sequences.user_ids)
                for table in _candidates(release, sequences, n, keep_seen):
                    writer.write_table(_without_formulas(table) if suffix == ".csv" else table)
    logger.info(f"Wrote candidates for {users:,} users to {out}")
    return users


def _candidates(release: Release, sequences: Sequences, n: int, keep_seen: bool | None) -> Iterator[pa.Table]:
    histories = sequences.encoded(release.vocabulary)
    block = max(1, _BLOCK_ROWS // n)
    for first in range(0, len(histories), block):
        users = np.arange(first, min(first + block, len(histories)))
        lists = release.retriever.retrieve(histories.take(users), n, None, keep_seen, release.allowed)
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


def _without_formulas(table: pa.Table) -> pa.Table:
    """Puts an apostrophe before each id that a spreadsheet would run. A signed number is no formula."""
    for name in ("user_id", "item_id"):
        ids = table[name]
        if pc.any(pc.match_substring_regex(pc.unique(ids), r"^[=+\-@]")).as_py():
            escaped = pc.replace_substring_regex(ids, r"^[=+\-@]", r"'\0")
            ids = pc.if_else(pc.match_substring_regex(ids, r"^[+-]\d+(\.\d+)?$"), ids, escaped)
            table = table.set_column(table.column_names.index(name), name, ids)
    return table
