"""Settings that TensorFlow, Keras and TFDS read once, when they are imported."""

import os


def configure_libraries() -> None:
    """Keep the libraries quiet and off the network, unless the user has said otherwise."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("NO_GCE_CHECK", "true")
