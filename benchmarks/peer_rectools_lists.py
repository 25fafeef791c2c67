"""Trains RecTools' SASRec for a fixed time, in an environment of its own, and saves each test user's top 10.

Usage: peer_rectools_lists.py FOLDER MINUTES SETTINGS. The clock is the processor time of its one thread.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel


class Deadline(Callback):
    def __init__(self, seconds: float) -> None:
        self.end = time.process_time() + seconds

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if time.process_time() > self.end:
            print(f"{trainer.global_step} steps, in epoch {trainer.current_epoch + 1}", file=sys.stderr)
            trainer.should_stop = True


def dataset(path: Path) -> Dataset:
    events = pd.DataFrame(dict(np.load(path)))
    events[Columns.Weight], events[Columns.Datetime] = 1.0, pd.to_datetime(events.index, unit="s")
    return Dataset.construct(events)


def main(folder: Path, minutes: float, settings: dict) -> None:
    torch.set_num_threads(1)
    seed_everything(0)
    training, histories = dataset(folder / "training.npz"), dataset(folder / "histories.npz")
    quiet = dict.fromkeys(
        ("enable_progress_bar", "enable_model_summary", "enable_checkpointing", "logger"), False
    )

    def trainer() -> Trainer:
        return Trainer(max_epochs=10_000, callbacks=[Deadline(60 * minutes)], accelerator="cpu", **quiet)

    model = SASRecModel(get_trainer_func=trainer, **settings).fit(training)
    users = histories.user_id_map.external_ids
    lists = np.full((users.max() + 1, 10), -1)
    for some in np.array_split(users, 10):
        found = model.recommend(some, histories, k=10, filter_viewed=True, on_unsupported_targets="ignore")
        lists[found[Columns.User], found[Columns.Rank] - 1] = found[Columns.Item]
    np.save(folder / "lists.npy", lists)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), json.loads(sys.argv[3]))
