"""What the joined model costs beside the Transformer alone: a whole `run`, and serving its release.

Usage: python -m benchmarks.joined_cost LOG...
LOG may also be `demo`, or `large`: a simulated shop of 60,000 items, with training cut to 1,000 steps.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import header, real_log, request_latency, row, timed
from benchmarks.preparing import MEDIUM
from shortlist.pipelines.simulated import Shop
from shortlist.serving.release import live_release

SHOPS = {"demo": Shop(), "large": MEDIUM}


def main(name: str, work: Path) -> None:
    log = SHOPS[name].write(work)[0] if name in SHOPS else real_log(name)
    limits = ["--set=max_steps=1000"] if name == "large" else []
    for model in ("sasrec", "joined"):
        releases = work / model / "releases"
        whole = timed("run", log, "--out", work / model, "--model", model, *limits)
        lists = timed("recommend", releases, "--events", log, "--out", work / "lists.parquet")
        row(name, model, whole, lists)
        if name == "large":
            print(live_release(releases)[1].index, request_latency(releases, SHOPS[name].items), sep="\n")


if __name__ == "__main__":
    header("Log", "Model", "`run`", "`recommend`")
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            main(name, Path(folder))
