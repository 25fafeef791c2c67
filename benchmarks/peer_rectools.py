"""Times RecTools' SASRec, in an environment of its own, and prints one number.

Usage: peer_rectools.py train|recommend LOG SETTINGS, where SETTINGS is JSON for `SASRecModel`.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

WARM_UP = 5


class Clock(Callback):
    """Keeps its readings in the class, because RecTools trains with a copy."""

    started, targets, rate = 0.0, 0, 0.0

    def on_train_batch_end(
        self, trainer: Trainer, module: object, outputs: object, batch: dict, number: int
    ) -> None:
        if number <= WARM_UP:
            Clock.started = time.monotonic()
        else:
            Clock.targets += int((batch["y"] != 0).sum())
            Clock.rate = Clock.targets / (time.monotonic() - Clock.started)


def main(job: str, log: str, settings: dict) -> None:
    events = pd.read_csv(log, usecols=[Columns.User, Columns.Item])
    events[Columns.Weight], events[Columns.Datetime] = 1.0, pd.to_datetime(events.index, unit="s")
    dataset = Dataset.construct(events)
    quiet = dict.fromkeys(
        ("enable_progress_bar", "enable_model_summary", "enable_checkpointing", "logger"), False
    )
    steps = 35 if job == "train" else 1

    def trainer() -> Trainer:
        return Trainer(max_steps=steps, callbacks=[Clock()], accelerator="cpu", **quiet)

    model = SASRecModel(loss="sampled_softmax", n_negatives=256, get_trainer_func=trainer, **settings).fit(
        dataset
    )
    if job == "train":
        print(Clock.rate)
    else:
        started = time.monotonic()
        # In one call for all the users, it runs out of 24 GB of memory.
        for users in np.array_split(dataset.user_id_map.external_ids, 10):
            assert len(model.recommend(users, dataset, k=50, filter_viewed=True)) == 50 * len(users)
        print(time.monotonic() - started)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
