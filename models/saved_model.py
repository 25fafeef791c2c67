"""The SavedModel: item ids in, interest vectors out, in stock ops that TF Serving runs."""

from pathlib import Path

import keras
import tensorflow as tf

from ..core.vocabulary import Vocabulary
from .encoder import Encoder


def write_saved_model(encoder: Encoder, vocabulary: Vocabulary, folder: Path) -> None:
    """`item_ids` [B, L], oldest first, gives `interests` [B, c, d + 1] and `known` [B].

    The length is fixed because TF Serving pads a batch by repeating a tensor's first element. An unknown
    id, such as the padding "", is ignored wherever it stands.
    """
    item_ids = tf.constant(vocabulary.item_ids.to_pylist())
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(item_ids, tf.range(len(vocabulary))), -1
    )

    def serve(item_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        history = table.lookup(item_ids)
        return {
            "interests": encoder(history),
            "known": tf.math.count_nonzero(history >= 0, 1, dtype=tf.int32),
        }

    # `tf.saved_model.save` alone writes a Keras 3 model that Python reloads and the C++ runtime cannot.
    archive = keras.export.ExportArchive()
    archive.track(encoder)
    archive.track(table)
    signature = [tf.TensorSpec([None, encoder.settings.history], tf.string, name="item_ids")]
    archive.add_endpoint("serving_default", serve, signature)
    archive.write_out(str(folder), verbose=False)
