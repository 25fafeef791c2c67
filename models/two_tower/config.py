"""The two-tower baseline's settings. Its negatives are the batch's other targets, so none are sampled."""

from shortlist.models.model_config import ExamplesConfig


class TwoTowerConfig(ExamplesConfig):
    search_space = ExamplesConfig.search_space | {"batch_size": [256, 512, 2048]}
