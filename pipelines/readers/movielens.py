"""MovieLens through TensorFlow Datasets, which downloads it unless it has it already."""

import pyarrow as pa
import tensorflow_datasets as tfds

from shortlist.core.errors import UserError
from shortlist.pipelines import files

_COLUMNS = ("user_id", "movie_id", "user_rating", "timestamp", "movie_title")


def write_movielens(name: str, path: str) -> int:
    """Writes a dataset such as `movielens/100k-ratings` as Parquet, and returns its size in bytes."""
    configs = [f"movielens/{config.name}" for config in tfds.builder_cls("movielens").BUILDER_CONFIGS]
    if name not in (known := [config for config in configs if config.endswith("-ratings")]):
        raise UserError(f"tfds:{name} is not a log that Shortlist knows; choose one of {', '.join(known)}.")
    builder = tfds.builder(name, try_gcs=False)
    try:
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except (OSError, tfds.download.DownloadError) as error:
        raise UserError(
            f"tfds:{name} cannot be downloaded ({type(error).__name__}); give its file instead."
        ) from None
    blocks = builder.as_dataset(split="train").batch(1 << 16).as_numpy_iterator()
    table = pa.concat_tables(pa.table({column: block[column] for column in _COLUMNS}) for block in blocks)
    files.write_parquet(path, table.rename_columns({"movie_title": "title"}))
    return int(table.nbytes)
