"""The layout of a built-in model's stored settings.

Format 1 stores one flat record with the keys of every built-in model. Runs and releases are recognised by a
digest of that record, so its keys, their order and the values that fill other models' keys must not change.
"""

from typing import Any

STORED_SETTINGS: dict[str, Any] = {
    "model": "desmil",
    "preset": "default",
    "seed": 0,
    "dim": 64,
    "history": 20,
    "positions_from": "newest",
    "temperature": 0.15,
    "batch_size": 512,
    "lookahead": 2,
    "negatives": 512,
    "negative_sampler": "root-count",
    "item_optimizer": "adagrad",
    "item_learning_rate": 0.03,
    "bias_learning_rate": 0.1,
    "learning_rate": 0.003,
    "graph_start": 6,
    "precision": "auto",
    "validate_every": None,
    "stop_on": "recall",
    "patience": 3,
    "max_steps": None,
    "keep_seen": None,
    "first_target": 1,
    "user_balance": 0.5,
    "history_dropout": 0.5,
    "interests": 4,
    "attention_width": 16,
    "pool_positions": False,
    "weighting": "batch",
    "shuffle_weights": False,
    "hsic_strength": 10.0,
    "bandwidth": 2.0,
    "weight_step": 0.5,
    "fourier_features": 16,
    "inner_steps": 2,
    "kl_strength": 1.0,
    "layers": 1,
    "heads": 2,
    "ffn_width": 128,
    "norm_first": True,
    "profile": 1.0,
    "input_dropout": 0.3,
    "dropout": 0.2,
    "attention_dropout": 0.0,
    "average_steps": 600,
    "seen_negatives": None,
    "graph_views": True,
    "co_neighbours": 4,
    "fan_out": 4,
    "train_neighbours": False,
    "hide_own_edges": True,
    "transition_contrast": True,
    "co_interaction_contrast": True,
    "adaptive_weights": True,
    "contrast_strength": 0.02,
    "contrast_temperature": 0.2,
    "contrast_negatives": 128,
    "conformity_strength": 0.01,
    "conformity_mean": 0.5,
}

_FIRST_COMIREC_PAPER = {"interests": 4, "bandwidth": 1.0, "weight_step": 0.01}
FIRST_PAPER_PRESETS: dict[str, dict[str, Any]] = {
    "comirec": _FIRST_COMIREC_PAPER,
    "desmil": _FIRST_COMIREC_PAPER | {"pool_positions": True},
}
"""The values of the `paper` presets that format 1 runs may have stored, where they differ from the configs'.

`train` uses them to resume such a run.
"""
