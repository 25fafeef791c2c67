"""A release's SavedModel, run in this process."""

import tempfile
from pathlib import Path

import numpy as np

from shortlist.core.arrays import Floats
from shortlist.core.environment import configure_libraries
from shortlist.core.histories import Histories
from shortlist.core.vocabulary import Vocabulary

configure_libraries()  # TensorFlow reads its settings as it is imported.

import tensorflow as tf  # noqa: E402


class SavedEncoder:
    def __init__(self, folder: Path, history: int, vocabulary: Vocabulary) -> None:
        self._history, self._vocabulary = history, vocabulary
        # TensorFlow reads the variables' path as a glob, so it gets a link with no `[` or `*` in its path.
        with tempfile.TemporaryDirectory() as scratch:
            link = Path(scratch, "release")
            link.symlink_to(folder.resolve())
            self._saved = tf.saved_model.load(str(link))
        self._serve = self._saved.signatures["serving_default"]

    def encode(self, histories: Histories) -> Floats:
        item_ids = self._vocabulary.texts[histories.padded(self._history)]
        return np.asarray(self._serve(item_ids=tf.constant(item_ids))["interests"])
