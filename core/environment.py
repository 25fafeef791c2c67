"""Settings that must be in place before TensorFlow, Keras, TFDS and Beam are imported."""

import logging
import os


def _not_about_bigquery(record: logging.LogRecord) -> bool:
    """Importing Beam warns, through the root logger, about Google Cloud clients that are not used here."""
    return not str(record.msg).startswith("apitools not found")


def configure_libraries() -> None:
    """Keep the libraries quiet and off the network, unless the user has said otherwise."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("NO_GCE_CHECK", "true")
    logging.root.addFilter(_not_about_bigquery)
