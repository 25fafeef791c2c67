"""A release's SavedModel, run in this process."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from ..core.arrays import Floats, Ints
from ..core.vocabulary import Vocabulary


class SavedEncoder:
    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        # TensorFlow reads the variables' path as a glob, so it is given one with no brackets or stars.
        with tempfile.TemporaryDirectory() as scratch:
            link = Path(scratch, "release")
            link.symlink_to(folder.resolve())
            self._saved = tf.saved_model.load(str(link))
        self._serve = self._saved.signatures["serving_default"]
        self.history: int = self._serve.structured_input_signature[1]["item_ids"].shape[1]
        # Index -1, for no item, reads the padding id at the end.
        self._item_ids = np.array([*vocabulary.item_ids.cast("binary").to_pylist(), b""], object)

    def __call__(self, histories: Ints) -> Floats:
        return np.asarray(self._serve(item_ids=tf.constant(self._item_ids[histories]))["interests"])
