"""Writing a partition as TFRecords and cases, and the metadata with which TFDS opens the records."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_datasets as tfds

from shortlist.core.arrays import Ints
from shortlist.core.dataset import NEW_ITEMS, VOCABULARY, Shard, cases_name, records_name
from shortlist.core.environment import tensorflow_files
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.core.vocabulary import Vocabulary
from shortlist.pipelines import files

from .examples import serialised_examples
from .graphs import spill_training
from .sequences import Sequences
from .splits import Spans, SplitRule


def write_partition(
    task: tuple[int, str], rule: SplitRule, shards: int, folder: str, work: str, has_new_items: bool
) -> dict[str, Any]:
    """Writes one shard's records and cases, and spills its training events for the graphs."""
    shard, path = task
    sequences = Sequences.load(path)
    division = rule.divide(sequences)
    vocabulary = Vocabulary(files.read_parquet(f"{folder}/{VOCABULARY}", ["item_id"]))
    new = [files.read_parquet(f"{folder}/{NEW_ITEMS}", ["item_id"])] if has_new_items else []
    indices = Vocabulary(pa.concat_tables([vocabulary.table, *new])).encode(sequences.item_ids)
    encoded, training = sequences.items.mapped(indices), division.training.mapped(indices)

    for part, spans in division.cases.items():
        files.write_parquet(f"{folder}/{cases_name(part, shard)}", _cases(sequences, encoded, spans, indices))
    users = _write_records(f"{folder}/{records_name(shard, shards)}", sequences.user_ids, training)
    return {
        "shard": {"users": users, "events": len(training.values), "targets": division.targets},
        "spill": spill_training(f"{work}/training-{shard}", training, len(vocabulary)),
    }


def _cases(sequences: Sequences, encoded: Histories, spans: Spans, indices: Ints) -> pa.Table:
    # Targets are made distinct before they are encoded, so that two unknown items are two misses.
    distinct = Ragged.from_spans(sequences.items.values, spans.start, spans.end).matrix(
        len(sequences.item_ids)
    )
    targets = Ragged(indices[distinct.indices], distinct.indptr.astype(np.int64))
    targets = Ragged(targets.values[np.lexsort((targets.values, targets.rows))], targets.offsets)
    return pa.table(
        {
            "user_id": sequences.user_ids.take(spans.user),
            "time": sequences.times[spans.start],
            "history": Ragged.from_spans(encoded.values, encoded.offsets[spans.user], spans.start).to_arrow(),
            "targets": targets.to_arrow(),
        }
        | ({} if spans.percent is None else {"percent": spans.percent})
    )


def _write_records(path: str, user_ids: pa.Array, histories: Histories) -> int:
    examples = serialised_examples(user_ids, histories).filter(histories.lengths > 0)
    with tensorflow_files(), tf.io.TFRecordWriter(path) as writer:
        for example in examples.to_pylist():
            writer.write(example)
    return len(examples)


def write_tfds_metadata(folder: str, shards: Sequence[Shard]) -> None:
    numbers = tfds.features.Sequence(np.int64)
    lengths = [shard.users for shard in shards]
    # TFDS supports fewer kinds of URL than Beam, so the metadata is made beside empty local stand-ins.
    with tempfile.TemporaryDirectory() as local:
        for shard in range(len(shards)):
            Path(local, records_name(shard, len(shards))).touch()
        tfds.folder_dataset.write_metadata(
            data_dir=local,
            features={"user_id": tfds.features.Text(), "item_index": numbers, "time": numbers},
            split_infos=[tfds.core.SplitInfo(name="train", shard_lengths=lengths, num_bytes=0)],
            version="1.0.0",
            check_data=False,
            description="One example per user: their training events, oldest first.",
        )
        for path in Path(local).glob("*.json"):
            files.write_bytes(f"{folder}/{path.name}", path.read_bytes())
