"""Trains torch-rechub's ComirecSA for `time_to_recall`, in an environment of its own.

After each epoch it saves its vectors, prints the seconds spent training, and waits for a line.
"""

import json
import sys
import time

import numpy as np
import torch
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.matching import ComirecSA
from torch_rechub.trainers import MatchTrainer
from torch_rechub.utils.data import TorchDataset


def main(work: str, dim: int, history: int, negatives: int, sharpen: float) -> None:
    data, rng = np.load(f"{work}/peer-input.npz"), np.random.default_rng(0)
    torch.manual_seed(0)
    # The library keeps index 0 for padding. Validation users are unseen, so all users share one id.
    size, targets = len(data["counts"]) + 1, data["targets"] + 1
    chance = data["counts"] ** 0.75

    def inputs(histories: np.ndarray) -> dict[str, np.ndarray]:
        return {"user": np.zeros(len(histories), int), "history": histories[:, -history:].astype(int) + 1}

    examples = inputs(data["histories"]) | {
        "item": targets.astype(int),
        "negatives": 1 + rng.choice(size - 1, (len(targets), negatives), p=chance / chance.sum()),
    }
    loader = torch.utils.data.DataLoader(
        TorchDataset(examples, np.zeros(len(targets), int)), 256, shuffle=True
    )
    lists = [
        SequenceFeature(name, size, dim, pooling="concat", shared_with="item")
        for name in ("history", "negatives")
    ]
    model = ComirecSA(
        [SparseFeature("user", 1, dim)], lists[:1], [SparseFeature("item", size, dim)], lists[1:], 0.02
    )
    trainer = MatchTrainer(model, mode=2, optimizer_params={"lr": 1e-3, "weight_decay": 1e-6})
    trainer.criterion = lambda logits, labels: torch.nn.functional.cross_entropy(logits * sharpen, labels)

    seconds = 0.0
    while True:
        started = time.monotonic()
        trainer.train_one_epoch(loader)
        seconds += time.monotonic() - started
        with torch.no_grad():
            interests = model.user_tower(
                {key: torch.tensor(value) for key, value in inputs(data["valid"]).items()}
            )
            items = torch.nn.functional.normalize(model.embedding.embed_dict["item"].weight[1:], dim=1)
        np.savez(f"{work}/peer-output.npz", interests=interests.numpy(), items=items.numpy())
        print(seconds, flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(sys.argv[1], **json.loads(sys.argv[2]))
