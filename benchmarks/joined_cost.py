"""What the joined model costs beside the Transformer alone: a whole `run`, and serving its release.

Usage: python -m benchmarks.joined_cost LOG...  LOG may be `simulated`, which is the demo.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import header, real_log, row, timed


def main(log: str, work: Path) -> None:
    for model in ("sasrec", "joined"):
        out, named = work / model, [] if log == "simulated" else [real_log(log)]
        whole = timed("run", *named, "--out", out, "--model", model)
        histories = named[0] if named else out / "simulated/events.parquet"
        lists = timed("recommend", out / "releases", "--events", histories, "--out", out / "lists.parquet")
        row(log, model, whole, lists)


if __name__ == "__main__":
    header("Log", "Model", "`run`", "`recommend`")
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            main(name, Path(folder))
