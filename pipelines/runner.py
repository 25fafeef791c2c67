"""The one shape of Beam pipeline that Shortlist runs.

    Create(tasks) -> scatter -> GroupByKey -> gather -> one sink

Events travel as blocks in files under a work folder, and the shuffle carries only those files' names,
because the local runner keeps shuffles in memory. There are no tagged outputs, file sinks or metrics,
which not every runner gets right.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from shortlist.core.environment import cores
from shortlist.core.errors import UserError, in_one_line

from . import files

type Scatter = Callable[[Any], Iterable[tuple[int, Any]]]
type Gather = Callable[[int, list[Any]], Any]

# A user's mistake or a full disk is passed on as a result under this key. Raised as an exception, it would be
# wrapped, retried and logged by each runner in its own way.
_ERROR_KEY = -1
_MOST_THREADS = 4
"""Each thread holds a partition in memory."""


def pipeline_options(arguments: Sequence[str]) -> PipelineOptions:
    # Dask's runner would put 128 tasks in one partition, and so on one worker.
    sized = any(
        argument.startswith(("--dask_npartitions", "--dask_partition_size")) for argument in arguments
    )
    on_dask = any("DaskRunner" in argument for argument in arguments)
    options = PipelineOptions([*arguments, *["--dask_partition_size=1"] * (on_dask and not sized)])
    standard = options.view_as(StandardOptions)
    # With no runner named, Beam downloads a binary. This one works in process and opens no port.
    if not standard.runner:
        standard.runner = "FnApiRunner"
        if not any(argument.startswith("--direct_num_workers") for argument in arguments):
            options.view_as(DirectOptions).direct_num_workers = min(cores(), _MOST_THREADS)
    return options


@dataclass(frozen=True)
class Passes:
    """Runs pipelines whose tasks and results are small JSON values, and whose data lies in `work`."""

    work: str
    beam_options: Sequence[str] = ()

    def shuffle(self, name: str, tasks: Sequence[Any], scatter: Scatter, gather: Gather) -> list[Any]:
        """`gather(key, values)` for each key that `scatter` yields, in key order."""
        results_path = f"{self.work}/{name}.json"
        options = pipeline_options(self.beam_options)
        try:
            pipeline = beam.Pipeline(options=options)
        except ValueError as error:
            raise UserError(f"Beam refuses its options ({error}); correct those after '--'.") from None
        with pipeline:
            _ = (
                pipeline
                | "Tasks" >> beam.Create([json.dumps(task) for task in tasks])
                | "Scatter" >> beam.FlatMap(_scatter, scatter)
                | "Shuffle" >> beam.GroupByKey()
                | "Gather" >> beam.Map(_gather, gather)
                | "Collect" >> beam.GroupByKey()
                | "Write" >> beam.Map(_write, results_path)
            )
        # Dask's runner opens a new connection for each pipeline, and never closes it.
        if client := getattr(pipeline.result, "client", None):
            client.close()
        try:
            results = sorted(json.loads(files.read_bytes(results_path)), key=lambda result: result[0])
        except OSError, ValueError:
            raise OSError(f"The workers could not write to {self.work}") from None
        if results[0][0] == _ERROR_KEY:
            raise UserError(results[0][1])
        return [value for _, value in results]

    def map(self, name: str, tasks: Sequence[Any], function: Callable[[Any], Any]) -> list[Any]:
        """`function(task)` for each task, spread over the workers."""
        if len(tasks) <= _MOST_THREADS and not self.beam_options:
            # The local runner would also use threads of this process, after a fifth of a second of planning.
            if len(tasks) == 1:
                return [function(tasks[0])]
            with ThreadPoolExecutor(cores()) as threads:
                return list(threads.map(function, tasks))
        return self.shuffle(
            name, list(enumerate(tasks)), lambda task: [task], lambda _, values: function(values[0])
        )


def _scatter(task: str, scatter: Scatter) -> Iterator[tuple[int, str]]:
    try:
        for key, value in scatter(json.loads(task)):
            yield key, json.dumps(value)
    except (UserError, OSError) as error:
        yield _ERROR_KEY, in_one_line(error)


def _gather(group: tuple[int, Iterable[str]], gather: Gather) -> tuple[int, str]:
    key, values = group
    if key == _ERROR_KEY:
        return 0, json.dumps([_ERROR_KEY, min(values)])
    try:
        return 0, json.dumps([key, gather(key, [json.loads(value) for value in sorted(values)])])
    except (UserError, OSError) as error:
        return 0, json.dumps([_ERROR_KEY, in_one_line(error)])


def _write(group: tuple[int, Iterable[str]], path: str) -> str:
    with suppress(OSError):  # The launcher finds the file missing or cut short.
        files.write_bytes(path, f"[{','.join(group[1])}]".encode())
    return path
