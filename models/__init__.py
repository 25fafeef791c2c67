"""Keras 3 on TensorFlow: the models, their input pipeline, the trainer and the SavedModel."""

from shortlist.core.environment import configure_libraries

configure_libraries()
