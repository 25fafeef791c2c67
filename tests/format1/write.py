"""Writes the format 1 fixtures. Only the released code may run it: see README.md in this folder."""

import json
import shutil
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from shortlist import jobs
from shortlist.pipelines.simulated import Shop
from shortlist.serving.answers import Request, answer, similar
from shortlist.serving.release import load_release

SMALL = {"dim": 8, "history": 6, "batch_size": 60, "max_steps": 150, "validate_every": 50}
TRANSFORMER = SMALL | {"ffn_width": 8, "negatives": 32}
INTERESTS = SMALL | {"attention_width": 8, "negatives": 32, "interests": 3}
RUNS = {
    "sasrec": {"model": "sasrec", "settings": TRANSFORMER},
    "desmil": {"model": "desmil", "settings": INTERESTS},
    "dcrec": {"model": "dcrec", "settings": TRANSFORMER},
    "neighbours": {"model": "neighbours"},
    "two-tower": {"model": "two-tower", "settings": SMALL},
    "desmil-paper": {"model": "desmil", "preset": "paper", "settings": INTERESTS},
    "dcrec-paper": {"model": "dcrec", "preset": "paper", "settings": TRANSFORMER},
}
RELEASED = ("sasrec", "desmil", "dcrec", "neighbours")
REQUESTS = [
    {"history": ["sku-3"]},
    {"history": ["sku-41", "sku-7", "sku-12", "sku-7"], "keep_seen": True},
    {"history": [f"sku-{number}" for number in range(20, 0, -1)], "exclude": ["sku-0"]},
    {"history": ["sku-5", "unknown"], "categories": ["Camping"], "diversity": 0.5},
    {"history": []},
]


def write_lists(releases: Path) -> None:
    release = load_release(releases)
    requests = [request | {"n": 10, "explain": True} for request in REQUESTS]
    answers = [{"request": each, "answer": asdict(answer(release, Request(**each)))} for each in requests]
    lists = {"recommend": answers, "similar": {"sku-3": asdict(similar(release, "sku-3", 10))}}
    releases.with_name("lists.json").write_text(json.dumps(lists))


def write_logs() -> None:
    events, items = Shop(users=300, items=120, events=3_000).write(Path("simulated"))
    log = pq.read_table(events).sort_by("timestamp")
    arrow_csv.write_csv(log[:2_850], "night-1.csv")
    arrow_csv.write_csv(log[2_850:], "night-2.csv")
    arrow_csv.write_csv(pq.read_table(items), "items.csv")
    shutil.rmtree("simulated")


def write_artefacts() -> None:
    jobs.run("night-1.csv", out="night/job", items="items.csv", settings=TRANSFORMER)
    write_lists(Path("night/job/releases"))
    shutil.move("night/job/lists.json", "night/lists.json")
    jobs.prepare("night-1.csv", "dataset", items="items.csv")
    for name, options in RUNS.items():
        jobs.train("dataset", f"{name}/run", **options)
        Path(name, "metrics.json").write_text(json.dumps(jobs.evaluate(f"{name}/run").metrics))
        if name in RELEASED:
            write_lists(jobs.export(f"{name}/run", f"{name}/releases", allow_held_out=True).parent)
    # A catalogue this small gets an inverted index only once the limits on that are lifted.
    with patch.multiple("shortlist.serving.index_choice", ALWAYS_EXACT=0, _MOST_CELLS=1):
        write_lists(jobs.export("sasrec/run", "ivf/releases", allow_held_out=True, recall_target=0.5).parent)


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """TensorBoard's files are named after the host, and nothing of Shortlist reads them."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if "tfevents" in member.name else member


if __name__ == "__main__":
    write_logs()
    write_artefacts()
    with tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)
