"""RecTools' metrics of the lists in a folder, as JSON. Runs in an environment of its own."""

import json
import sys

import pandas as pd
from rectools import metrics


def main(work: str) -> None:
    lists, targets, training = (
        pd.read_csv(f"{work}/{name}.csv") for name in ("lists", "targets", "training")
    )
    wanted = {
        "popularity@50": metrics.AvgRecPopularity(50),
        "coverage@50": metrics.CatalogCoverage(50, normalize=True),
    }
    for k in (1, 5, 10, 20, 50):
        wanted |= {
            f"recall@{k}": metrics.Recall(k),
            f"hr@{k}": metrics.HitRate(k),
            f"mrr@{k}": metrics.MRR(k),
        }
        wanted[f"ndcg@{k}"] = metrics.NDCG(k, divide_by_achievable=True)
    print(
        json.dumps(
            metrics.calc_metrics(wanted, lists, targets, training, catalog=training["item_id"].unique())
        )
    )


if __name__ == "__main__":
    main(sys.argv[1])
