"""Two other designs of the joined model, on validation data: DCRec's graph views on, and one item table.

Usage: python -m benchmarks.joined_variants LOG. One seed, a smaller Transformer, and the same steps for all.
"""

import sys
import tempfile
import time

from benchmarks.common import READING, header, real_log, row
from shortlist.core.dataset import Dataset
from shortlist.core.environment import claim_process
from shortlist.evaluation.blend_search import Tuner
from shortlist.jobs import prepare
from shortlist.jobs.workflow.run_artefact import catalogue_of
from shortlist.jobs.workflow.run_blend import choose_ranking
from shortlist.models import Joined
from shortlist.models.config import TrainConfig
from shortlist.models.dataset import open_dataset
from shortlist.models.inputs.data import PreparedData
from shortlist.models.live import LiveEncoder

SMALL = {"dim": 64, "layers": 1, "negatives": 1_024}
"""At this width both parts have item vectors of the same size, so they can share them."""
STEPS = 1_500
METRICS = ("recall@50", "ndcg@50", "ndcg@10")


def trained(dataset: Dataset, graph_views: bool = False, shared_table: bool = False) -> Joined:
    model = Joined(dataset.manifest.items, graph_views=graph_views, **SMALL)
    model.start_from_graph(PreparedData(dataset))
    if shared_table:
        interests = model.desmil.encoder
        interests.item_tower.trainable = False
        # Keras would refuse a new layer in a model that is built.
        object.__setattr__(interests, "item_tower", model.dcrec.trained_encoder.item_tower)
    model.fit(model.batches(dataset), steps_per_epoch=STEPS, verbose=0)
    return model


def main(log: str, work: str) -> None:
    claim_process()
    prepare(real_log(log), work, **READING.get(log, {}))
    dataset = open_dataset(work)
    tuner = Tuner(catalogue_of(dataset), dataset)
    header(log, *METRICS, "DESMIL's weight", "Training seconds")
    designs = {
        "as it is": {},
        "graph views and contrast": {"graph_views": True},
        "one table": {"shared_table": True},
    }
    for name, design in designs.items():
        started = time.monotonic()
        encoder = LiveEncoder(trained(dataset, **design).encoder)
        seconds = time.monotonic() - started
        ranking, metrics = choose_ranking(TrainConfig(model="joined"), tuner, encoder, None)
        row(name, *(f"{metrics[metric]:.4f}" for metric in METRICS), ranking.desmil_weight, f"{seconds:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], folder)
