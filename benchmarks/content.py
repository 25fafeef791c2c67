"""What the item file adds to accuracy, and what a useless one costs. Test metrics of the default model.

Usage: python -m benchmarks.content LOG CASE... [--seed N] [--keep FOLDER]. The cases are:

ids       no item file
content   the item file as it is
encoder   the same, with a pretrained text encoder
shuffled  every item has the title, category and brand of another
dead      ten times as many items again, which nobody buys. Each mixes the titles of two real items
hidden    a tenth of the items have no event in training
"""

import argparse
import shutil
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from benchmarks.common import header, real_log, row
from shortlist import jobs
from shortlist.core.arrays import Bools
from shortlist.core.dataset import Dataset
from shortlist.core.environment import claim_process
from shortlist.core.items import ItemFile
from shortlist.evaluation.metrics import DEPTH, Scorer, measure
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.pipelines.content.catalogue import feature_matrices
from shortlist.pipelines.content.vectors import ContentVectors
from shortlist.pipelines.readers.item_rows import ItemRows
from shortlist.serving.answers import similar
from shortlist.serving.release import load_release
from shortlist.serving.retrieval.filters import Allowed

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
METRICS = ("hr@10", "ndcg@10", "recall@20", "recall@50")


def is_hidden(ids: pa.Array) -> Bools:
    return np.array([zlib.crc32(str(item_id).encode()) % 10 == 0 for item_id in ids.to_pylist()])


def hiding(events: pa.Table) -> pa.Table:
    """Hidden items keep only the events that leave-one-out holds out, which are each user's last two."""
    user = events["user_id"].to_numpy()
    later = np.searchsorted(user, user, "right") - 1 - np.arange(len(user))
    keep = ~is_hidden(events["item_id"]) | (later < 2)
    return events.filter(keep & (np.bincount(user, keep) >= 3)[user])


def shuffled(items: pa.Table) -> pa.Table:
    return items.take(np.random.default_rng(0).permutation(len(items))).set_column(
        0, "item_id", items["item_id"]
    )


def with_dead_stock(items: pa.Table) -> pa.Table:
    rng, items = np.random.default_rng(0), items.sort_by("category")
    source = np.repeat(np.arange(len(items)), 10)
    titles, other = (
        items["title"].to_pylist(),
        (source + rng.integers(-20, 21, len(source))).clip(0, len(items) - 1),
    )
    mixed = [
        " ".join(titles[a].split()[::2] + titles[b].split()[1::2]) for a, b in zip(source, other, strict=True)
    ]
    dead = items.take(source).set_column(0, "item_id", pa.array(10**6 + np.arange(len(source))))
    return pa.concat_tables([items, dead.set_column(1, "title", pa.array(mixed))])


def prepared(log: str, case: str, work: Path) -> Path:
    if not (work / case / "manifest.json").exists():
        events = arrow_csv.read_csv(real_log(log)).drop_columns("timestamp")
        items = arrow_csv.read_csv(real_log(log).with_name("items.csv.gz"))
        changed = {"shuffled": shuffled, "dead": with_dead_stock}.get(case, lambda table: table)(items)
        options = (
            {}
            if case == "ids"
            else {"items": changed, "text_encoder": ENCODER if case == "encoder" else None}
        )
        jobs.prepare(hiding(events) if case == "hidden" else events, work / case, **options)
    return work / case


def trained(log: str, case: str, seed: int, work: Path) -> Run:
    """Dead stock changes nothing that a model learns, so that case takes the weights of `content`."""
    dataset, folder = prepared(log, case, work), work / f"{case}-{seed}"
    if case == "dead" and not folder.exists():
        source = trained(log, "content", seed, work)
        assert np.array_equal(source.dataset.content(), Dataset(str(dataset)).content())
        folder.mkdir()
        plan = source.manifest.plan.model_copy(
            update={"dataset_fingerprint": Dataset(str(dataset)).manifest.fingerprint}
        )
        (folder / "config.json").write_text(plan.model_dump_json())
        shutil.copytree(source.folder / "checkpoints", folder / "checkpoints")
    if not (folder / "manifest.json").exists():
        started = time.monotonic()
        jobs.train(dataset, folder, seed=seed)
        print(f"{case}, seed {seed}: trained in {time.monotonic() - started:.0f} s")
    return Run.open(folder)


def among_hidden(run: Run) -> None:
    """Beside the sum of the TF-IDF cosines with the history's items, each weighted by 0.8 ** age."""
    vocabulary, cases, retriever = run.catalogue.vocabulary, run.test_cases.with_history(), run.retriever()
    hidden = is_hidden(vocabulary.item_ids)
    assert not hidden[: vocabulary.trained].any()
    is_new_target = cases.targets.values >= vocabulary.trained
    theirs = cases.take(np.flatnonzero(hidden[cases.targets.values]))
    lists = retriever.retrieve(theirs.histories, DEPTH, allowed=Allowed(hidden))
    ours = Scorer(lists.item_index, theirs).metrics(lists.score)["hr@10"]

    table = ItemFile.read(run.dataset.read).attributes
    rows = ItemRows(
        vocabulary.item_ids, {name: table[name].combine_chunks() for name in table.column_names}, {}, {}
    )
    features = run.dataset.features
    terms = ContentVectors.of(
        features, feature_matrices(rows, features, len(vocabulary), None, []).matrices
    ).terms
    candidates, peers = np.tile(np.flatnonzero(hidden), (len(theirs), 1)), []
    for decay in (1.0, 0.8):
        profiles = theirs.histories.matrix(len(vocabulary), decay**theirs.histories.ages) @ terms
        scores = np.where(theirs.histories.holds(candidates), -np.inf, (profiles @ terms[hidden].T).toarray())
        peers.append(Scorer(candidates, theirs).metrics(scores)["hr@10"])
    print(f"HR@10 among {hidden.sum():,} hidden items: {ours:.4f}")
    print("By TF-IDF similarity: {:.4f}, or {:.4f} with decay".format(*peers))

    for name, allowed in (("with", None), ("without", Allowed(vocabulary.counts > 0))):
        lists = retriever.retrieve(cases.histories, DEPTH, allowed=allowed)
        scorer = Scorer(lists.item_index, cases)
        recall = scorer.by_case(scorer.ranks(lists.score))["recall@50"]
        print(
            f"Recall@50 {name} them: {recall.mean():.4f}; of old targets {recall[~is_new_target].mean():.4f}"
        )


def dead_share(run: Run, work: Path) -> None:
    """How much of the lists is dead stock, if training knew of it and if `update` brings it."""
    source = Run.open(work / f"content-{run.config.seed}")
    with tempfile.TemporaryDirectory() as releases:
        jobs.export(source.folder, releases, allow_held_out=True)
        jobs.update(releases, items=ItemFile.read(run.dataset.read).attributes)
        release, cases = load_release(releases), run.test_cases.with_history().sample(3_000)
        assert release.vocabulary.item_ids == run.catalogue.vocabulary.item_ids
        for name, retriever in (("trained with it", run.retriever()), ("added by update", release.retriever)):
            share = (retriever.retrieve(cases.histories, 50).item_index >= release.vocabulary.trained).mean()
            recall = measure(retriever, cases)["recall@50"]
            print(f"Dead stock {name}: {share:.1%} of the top 50; Recall@50 {recall:.4f}")
        found = [
            item.id
            for item_id in release.vocabulary.texts[:12_000:60]
            for item in similar(release, item_id, 10).items
        ]
        print(f"and {np.mean([int(item_id) >= 10**6 for item_id in found]):.1%} of the 10 most similar items")


def main(log: str, cases: list[str], seed: int, work: Path) -> None:
    claim_process()
    header(f"{log}, seed {seed}", "Steps", *METRICS)
    for case in cases:
        run = trained(log, case, seed, work)
        metrics = measure(run.retriever(), run.test_cases.with_history())
        row(case, run.manifest.steps, *(f"{metrics[name]:.4f}" for name in METRICS))
        print(run.manifest.blend.describe())
        if case == "hidden":
            among_hidden(run)
        if case == "dead":
            dead_share(run, work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log")
    parser.add_argument(
        "cases", nargs="+", choices=["ids", "content", "encoder", "shuffled", "dead", "hidden"]
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="A folder to leave the datasets and the runs in.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(asked.log, asked.cases, asked.seed, Path(asked.keep or scratch, asked.log))
