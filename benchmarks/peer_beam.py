"""`prepare --split none` as Beam's guide would have it: one element for each event, and for each pair.

Usage: python -m benchmarks.peer_beam EVENTS.parquet OUT. It writes the TFRecords and the three graphs.
"""

import heapq
import json
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise, permutations
from operator import itemgetter

import apache_beam as beam
import pyarrow.parquet as pq
import tensorflow as tf

from shortlist.core.dataset import BASKET_EVENTS, CO_INTERACTION_KEPT
from shortlist.pipelines.runner import pipeline_options
from shortlist.pipelines.stages.graphs import BACKWARD_SHARE, DISTANCE_DECAY, NEIGHBOURS_KEPT, WINDOW

Edge = tuple[tuple[int, int], float]
User = tuple[str, list[int], list[int]]


def events(path: str) -> Iterator[tuple[str, tuple[int, int, str]]]:
    rows = (row for batch in pq.ParquetFile(path).iter_batches() for row in batch.to_pylist())
    for order, row in enumerate(rows):
        yield row["user_id"], (row["timestamp"] * 10**9, order, row["item_id"])


def vocabulary(_: None, counted: Iterable[tuple[str, tuple[int, int]]]) -> Iterator[tuple[str, int]]:
    for index, (item, _) in enumerate(sorted(counted, key=lambda entry: (-entry[1][0], entry[1][1]))):
        yield item, index


def count_and_first(values: Iterable[tuple[int, int]]) -> tuple[int, int]:
    counts, orders = zip(*values, strict=True)
    return sum(counts), min(orders)


def encoded(group: tuple[str, Iterable[tuple[int, int, str]]], index: dict[str, int]) -> User:
    ordered = sorted(group[1])
    return group[0], [index[item] for _, _, item in ordered], [time for time, _, _ in ordered]


def example(user: User) -> bytes:
    record = tf.train.Example()
    record.features.feature["user_id"].bytes_list.value.append(user[0].encode())
    record.features.feature["item_index"].int64_list.value.extend(user[1])
    record.features.feature["time"].int64_list.value.extend(user[2])
    return record.SerializeToString()


def transitions(user: User) -> Iterator[Edge]:
    for a, b in pairwise(user[1]):
        if a != b:
            yield from (((a, b), 1), ((b, a), 1))


def together(user: User) -> Iterator[Edge]:
    return ((pair, 1) for pair in permutations(set(user[1][-BASKET_EVENTS:]), 2))


def neighbours(user: User) -> Iterator[Edge]:
    for at, a in enumerate(user[1]):
        for distance, b in enumerate(user[1][at + 1 : at + 1 + WINDOW], 1):
            weight = DISTANCE_DECAY**distance
            yield from (((a, b), weight), ((b, a), BACKWARD_SHARE * weight))


def strongest(
    row: tuple[int, Iterable[tuple[int, float]]], sizes: dict[int, int], power: float, kept: int
) -> Iterator[Edge]:
    for column, value in heapq.nlargest(
        kept, row[1], lambda edge: (edge[1] * sizes[edge[0]] ** -power, -edge[0])
    ):
        yield (row[0], column), value


def main(path: str, out: str) -> None:
    with beam.Pipeline(options=pipeline_options([])) as pipeline:
        log = pipeline | beam.Create([path]) | beam.FlatMap(events)
        counted = (
            log
            | "Items" >> beam.Map(lambda event: (event[1][2], (1, event[1][1])))
            | beam.CombinePerKey(count_and_first)
        )
        index = (
            pipeline | "Once" >> beam.Create([None]) | beam.FlatMap(vocabulary, beam.pvalue.AsIter(counted))
        )
        users = log | beam.GroupByKey() | beam.Map(encoded, beam.pvalue.AsDict(index))
        _ = users | beam.Map(example) | beam.io.WriteToTFRecord(f"{out}/records")

        def written(edges: beam.PCollection, name: str) -> None:
            _ = (
                edges
                | f"{name} text" >> beam.Map(json.dumps)
                | f"{name} file" >> beam.io.WriteToText(f"{out}/{name}", num_shards=1, shard_name_template="")
            )

        written(users | beam.FlatMap(transitions) | "Transitions" >> beam.CombinePerKey(sum), "transition")
        for name, pairs, items, power, kept in (
            (
                "co-interaction",
                together,
                lambda user: set(user[1][-BASKET_EVENTS:]),
                0.5,
                CO_INTERACTION_KEPT,
            ),
            ("neighbours", neighbours, itemgetter(1), 0.4, NEIGHBOURS_KEPT),
        ):
            sizes = (
                users
                | f"{name} items" >> beam.FlatMap(items)
                | f"{name} sizes" >> beam.combiners.Count.PerElement()
            )
            edges = (
                users
                | f"{name} pairs" >> beam.FlatMap(pairs)
                | f"{name} sums" >> beam.CombinePerKey(sum)
                | f"{name} by row" >> beam.MapTuple(lambda pair, value: (pair[0], (pair[1], value)))
                | f"{name} rows" >> beam.GroupByKey()
                | f"{name} kept" >> beam.FlatMap(strongest, beam.pvalue.AsDict(sizes), power, kept)
            )
            written(edges, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
