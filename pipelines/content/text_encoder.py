"""`--text-encoder`: a pretrained sentence encoder, run by KerasHub."""

import hashlib
import logging
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Floats
from shortlist.core.environment import configure_libraries
from shortlist.core.errors import UserError

logger = logging.getLogger(__name__)

_MOST_TOKENS, _MOST_CHARACTERS, _BATCH, _TOKENISED_AT_ONCE = 64, 600, 64, 8_192


def check_encoder(name: str) -> None:
    """Raises `UserError` for what can be seen without loading the encoder."""
    if not (find_spec("keras_hub") and find_spec("safetensors")):
        raise UserError("--text-encoder needs more libraries; install Shortlist with its extra '[text]'.")
    if not os.path.isdir(name) and (name.count("/") != 1 or name.startswith((".", "/", "~"))):
        raise UserError(
            f"--text-encoder {name} is no folder; give one, or a Hugging Face name such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        )


def identity(name: str) -> str:
    """What tells one encoder from another: its name or, for a folder, a digest of its files."""
    if not os.path.isdir(name):
        return name
    hashed = hashlib.sha256()
    for path in sorted(Path(name).rglob("*")):
        if path.suffix in (".json", ".txt", ".model", ".safetensors", ".h5"):
            with path.open("rb") as file:
                hashed.update(hashlib.file_digest(file, "sha256").digest())
    return hashed.hexdigest()


def encode_items(
    name: str, columns: Sequence[pa.Array], earlier: Sequence[pa.Table]
) -> tuple[Floats, pa.Table]:
    """Encodes each item's text, which is its cells of `columns` joined.

    Args:
        name: A Hugging Face name or a folder.
        columns: Text, with a cell for each item.
        earlier: Tables that this function has returned before. A text that they hold is not encoded again.

    Returns:
        [items, width] with zeros for an item that has no text, and a table of `key` and `vector` to keep.
    """
    cells = [pc.replace_substring(column, "|", ", ").fill_null("") for column in columns]
    texts = pc.binary_join_element_wise(*cells, "; ")
    texts = pc.utf8_slice_codeunits(pc.utf8_trim(texts, "; "), 0, _MOST_CHARACTERS)
    distinct, salt = pc.if_else(pc.equal(texts, ""), None, texts).dictionary_encode(), identity(name)
    digests = (
        hashlib.sha256(f"{salt} {text}".encode()).digest()[:16] for text in distinct.dictionary.to_pylist()
    )
    keys, tables = pa.array(digests, pa.binary(16)), []

    is_missing = np.ones(len(keys), bool)
    for table in earlier:
        if len(known := table.filter(pc.is_in(table["key"], keys.filter(is_missing)))):
            tables.append(known)
            is_missing &= ~np.asarray(pc.is_in(keys, known["key"]))
    logger.info(f"Encoding {is_missing.sum():,} of {len(keys):,} texts with {name}")
    if is_missing.any() or not tables:
        vectors = _encode(name, distinct.dictionary.filter(is_missing).to_pylist()).astype(np.float16)
        lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        tables.append(pa.table({"key": keys.filter(is_missing), "vector": lists}))
    table = pa.concat_tables(tables)
    table = table.take(pc.index_in(keys, table["key"].combine_chunks()))
    stored = table["vector"].combine_chunks()
    matrix = np.asarray(stored.flatten()).reshape(-1, stored.type.list_size)
    # The added row of zeros is read for the index -1.
    return np.pad(matrix, [(0, 1), (0, 0)])[np.asarray(distinct.indices.fill_null(-1))].astype(
        np.float32
    ), table


def _encode(name: str, texts: list[str]) -> Floats:
    check_encoder(name)
    configure_libraries()

    import keras_hub
    import tensorflow as tf

    try:
        model = keras_hub.models.TextEmbedder.from_preset(name if os.path.isdir(name) else f"hf://{name}")
    except Exception as error:  # The hub's client and each model's converter raise errors of their own.
        cause = " ".join(str(error).split())[:200]
        raise UserError(
            f"The text encoder {name} cannot be loaded ({cause}); name a sentence-transformers model with "
            "safetensors weights, or a folder that holds one."
        ) from None
    model.preprocessor.sequence_length = _MOST_TOKENS
    embed = tf.function(lambda batch: model(batch), reduce_retracing=True, autograph=False)
    vectors = np.empty((len(texts), model.output_shape[-1]), np.float32)
    for first in range(0, len(texts), _TOKENISED_AT_ONCE):
        tokens = tf.nest.map_structure(
            np.asarray, model.preprocessor(texts[first : first + _TOKENISED_AT_ONCE])
        )
        # A batch holds texts of about one length, so that little of it is padding.
        lengths = tokens["padding_mask"].sum(axis=1)
        for rows in np.split(np.argsort(lengths, kind="stable"), range(_BATCH, len(lengths), _BATCH)):
            vectors[first + rows] = embed(
                {key: each[rows, : lengths[rows].max()] for key, each in tokens.items()}
            )
    return vectors
