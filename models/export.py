"""The SavedModel: item ids in, interest vectors out, in stock ops that TF Serving runs."""

import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from shortlist.core.environment import tensorflow_files
from shortlist.core.items import STAND_IN_DELIMITER, STAND_INS, stand_in_lines
from shortlist.core.vocabulary import Vocabulary

from .encoder import ServedEncoder

EXTRAS = "assets.extra"
_WARM_UP_BATCHES = (1, 8, 128)


def write_saved_model(
    encoder: ServedEncoder | Path, vocabulary: Vocabulary, fingerprint: int, folder: Path
) -> None:
    """Writes an encoder as a SavedModel, with warm-up requests for TF Serving.

    Its input `item_ids` [B, L], oldest first, gives `interests` [B, c, d + 1], `known` [B] and `fingerprint`
    [B]. The length is fixed because TF Serving pads a batch by repeating a tensor's first element. An
    unknown id, such as the padding "", is ignored wherever it stands. The ids of new items are in an asset
    file, so that they can be replaced without TensorFlow. It is written with none.

    Args:
        encoder: A trained encoder, or a folder into which this function has already written one.
        vocabulary: The ids of the encoder's item indices.
        fingerprint: Lets a client check that the model belongs with its index.
        folder: Where to write.
    """
    if isinstance(encoder, Path):
        shutil.copytree(encoder, folder, dirs_exist_ok=True)
        return
    with tempfile.TemporaryDirectory() as scratch, tensorflow_files():
        (stand_ins := Path(scratch, STAND_INS)).write_bytes(stand_in_lines())
        _archive(encoder, vocabulary, stand_ins, fingerprint).write_out(str(folder), verbose=False)
        _write_warm_up(encoder.history_length, vocabulary, folder / EXTRAS)


def _archive(
    encoder: ServedEncoder, vocabulary: Vocabulary, stand_ins: Path, fingerprint: int
) -> keras.export.ExportArchive:
    item_ids = tf.constant(vocabulary.item_ids.to_pylist())
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(item_ids, tf.range(len(vocabulary))), -1
    )
    lines = tf.lookup.TextFileInitializer(
        str(stand_ins), tf.string, 0, tf.int64, 1, delimiter=STAND_IN_DELIMITER
    )
    new_items = tf.lookup.StaticHashTable(lines, -1)

    def serve(item_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        history = tf.maximum(table.lookup(item_ids), tf.cast(new_items.lookup(item_ids), tf.int32))
        return {
            "interests": encoder.serve(history),
            "known": tf.math.count_nonzero(history >= 0, 1, dtype=tf.int32),
            "fingerprint": tf.fill(tf.shape(history)[:1], fingerprint),
        }

    # `tf.saved_model.save` alone writes a Keras 3 model that Python reloads and the C++ runtime cannot.
    archive = keras.export.ExportArchive()
    archive.track(encoder)
    archive.track(table)
    archive.track(new_items)
    signature = [tf.TensorSpec([None, encoder.history_length], tf.string, name="item_ids")]
    archive.add_endpoint("serving_default", serve, signature)
    return archive


def _write_warm_up(history: int, vocabulary: Vocabulary, folder: Path) -> None:
    """Requests that TF Serving runs before it takes real ones. They are made up, and are no user's."""
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "tf_serving_warmup_requests")) as writer:
        for size in _WARM_UP_BATCHES:
            record = prediction_log_pb2.PredictionLog()
            request = record.predict_log.request
            request.model_spec.signature_name = "serving_default"
            item_ids = vocabulary.texts[np.arange(size * history).reshape(size, history) % len(vocabulary)]
            request.inputs["item_ids"].CopyFrom(tf.make_tensor_proto(item_ids, tf.string))
            writer.write(record.SerializeToString(deterministic=True))
