import os
import subprocess
import sys
import tracemalloc

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from shortlist import jobs
from shortlist.core.dataset import records_name
from shortlist.models.dataset import open_dataset
from shortlist.models.inputs.data import PreparedData, steps_per_pass
from shortlist.models.inputs.windows import WindowSampler
from shortlist.models.model_config import WindowConfig


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def write_log(path, users, items=2_000):
    item = np.random.default_rng(0).integers(items, size=len(users))
    pq.write_table(pa.table({"user": users, "item": item}), path)
    return path


def test_a_user_with_a_million_events_costs_no_more_than_as_many_events_of_others(tmp_path):
    peaks = [
        peak_bytes(
            lambda users=users: jobs.prepare(
                write_log(tmp_path / "log.parquet", users), tmp_path / "dataset", split="none"
            )
        )
        for users in (np.arange(10**6) // 500, np.zeros(10**6, int))
    ]
    assert peaks[1] < 1.2 * peaks[0]


def test_ten_times_the_events_take_the_trainer_about_the_same_memory(tmp_path):
    log = write_log(tmp_path / "log.parquet", np.arange(300_000) // 20)
    one = jobs.prepare(log, tmp_path / "dataset", split="none", shards=1)
    config, peaks = WindowConfig(batch_size=100_000, history=1), []
    for copies in (4, 40):
        dataset = open_dataset(tmp_path / "dataset")
        dataset.manifest = one.model_copy(update={"shards": one.shards * copies})
        for path in dataset.record_paths:
            os.link(tmp_path / "dataset" / records_name(0, 1), path)
        batches = (
            WindowSampler(PreparedData(dataset), config)
            .batches()
            .take(steps_per_pass(dataset.manifest.shards, config.batch_size))
        )
        peaks.append(max(psutil.Process().memory_info().rss for _ in batches))
    # Holding the other 36 shards would take 350 MB.
    assert peaks[1] - peaks[0] < 120e6


def test_one_long_history_among_many_short_ones_costs_the_sampler_only_its_events(tmp_path):
    users = np.concatenate([np.arange(60_000) // 3 + 1, np.zeros(10_000, int)])
    jobs.prepare(write_log(tmp_path / "log.parquet", users), tmp_path / "dataset", split="none")
    code = (
        "import resource, sys\n"
        "from shortlist.models.model_config import WindowConfig\n"
        "from shortlist.models.dataset import open_dataset\n"
        "from shortlist.models.inputs.windows import WindowSampler\n"
        "from shortlist.models.inputs.data import PreparedData\n"
        "sampler = WindowSampler(PreparedData(open_dataset(sys.argv[1])), WindowConfig())\n"
        "before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "next(iter(sampler.batches()))\n"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)"
    )
    kilobytes = int(subprocess.check_output([sys.executable, "-c", code, tmp_path / "dataset"]))
    # A matrix of users x the longest history would take 800 MB.
    assert kilobytes < 200_000
