"""Two nights of `run`, killed at random moments of each stage, and on a disk that fills at random sizes.

Usage: python -m benchmarks.interruptions ROUNDS. It needs the right to mount a tmpfs.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from glob import glob
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.common import SHORTLIST
from shortlist.pipelines.simulated import Shop
from tests.helpers import assert_whole, release_content

SETTINGS = [
    "--model=sasrec",
    "--set=dim=16",
    "--set=negatives=64",
    "--set=batch_size=256",
    "--set=max_steps=200",
    "--set=validate_every=50",
]
# A line of the log that opens each stage, and about how many seconds the stage lasts.
STAGES = {
    "prepare": ("Columns:", 1.0),
    "train": ("Training sasrec", 4.0),
    "evaluate": ("Blend chosen", 1.5),
    "refit": ("Refitting", 5.0),
    "export": ("Exporting", 1.0),
}


def start(log: Path, out: Path) -> subprocess.Popen:
    command = [SHORTLIST, "run", log, "--out", out, *SETTINGS]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(log: Path, out: Path) -> dict:
    with start(log, out) as process:
        errors = process.stderr.read()
    assert process.returncode == 0, errors
    assert not glob(f"{out}/**/.staging-*", recursive=True)
    return {folder.name: release_content(folder) for folder in (out / "releases").iterdir()}


def killed(log: Path, out: Path, stage: str, share: float) -> bool:
    sign, seconds = STAGES[stage]
    with start(log, out) as process:
        if any(line.startswith(sign) for line in process.stderr):
            time.sleep(share * seconds)
        process.kill()
    assert_whole(out)
    return process.returncode < 0


def filled(log: Path, out: Path, free: int) -> bool:
    """Leaves only `free` bytes on the disk while the job runs."""
    ballast = out.parent / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(out.parent).free - free))
    with start(log, out) as process:
        errors = process.stderr.read()
    ballast.unlink()
    assert process.returncode == 0 or (process.returncode == 2 and "free space" in errors.splitlines()[-1]), (
        errors
    )
    assert "Traceback" not in errors, errors
    assert_whole(out)
    return process.returncode == 2


def main(work: Path, rounds: int) -> None:
    rng, stopped = np.random.default_rng(0), Counter[str]()
    events = pq.read_table(Shop().write(work)[0]).sort_by("timestamp")
    logs = [work / "first.parquet", work / "second.parquet"]
    for log, share in zip(logs, (0.85, 1), strict=True):
        pq.write_table(events[: round(share * len(events))], log)
    expected = [finish(log, work / "whole") for log in logs]
    size = sum(path.stat().st_size for path in (work / "whole").rglob("*"))

    (disk := work / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    try:
        for number in range(rounds):
            for log, releases in zip(logs, expected, strict=True):
                for stage in STAGES:
                    stopped[f"killed in {stage}"] += killed(log, work / str(number), stage, rng.random())
                assert finish(log, work / str(number)) == releases
                for share in np.sort(rng.uniform(0, 0.7, 4)):
                    stopped["disk full"] += filled(log, disk / "job", int(share * size))
                assert finish(log, disk / "job") == releases
            shutil.rmtree(disk / "job")
    finally:
        subprocess.run(["umount", disk], check=True)
    print(dict(stopped), "and every rerun gave the uninterrupted releases")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]))
