"""`shortlist update`."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from shortlist.core.errors import UserError
from shortlist.core.items import ATTRIBUTES, ITEM_SETTINGS, TEXT_VECTORS, table_bytes
from shortlist.core.manifest import MANIFEST
from shortlist.core.publishing import discard, local_path
from shortlist.jobs.paths import PathLike
from shortlist.jobs.workflow.job_folder import KEEP_RELEASES
from shortlist.pipelines.memory import DataFrame
from shortlist.serving.index.choice import FLAT
from shortlist.serving.index.faiss_index import replace_tail, save_flat
from shortlist.serving.release import live_release
from shortlist.serving.release_files import (
    CATALOGUE_FILES,
    INDEX,
    ITEM_VECTORS,
    read_array,
    read_catalogue,
    save_array,
    write_catalogue,
    write_stand_ins,
)
from shortlist.serving.release_store import ReleaseManifest, is_update, newest_first, numbers, publish
from shortlist.serving.retrieval.catalogue import Catalogue
from shortlist.serving.retrieval.new_items import with_new_vectors

logger = logging.getLogger(__name__)

_REWRITTEN = MANIFEST, *CATALOGUE_FILES, ITEM_VECTORS, INDEX, ATTRIBUTES, ITEM_SETTINGS, TEXT_VECTORS


def update(
    releases: PathLike,
    *,
    items: PathLike | DataFrame,
    item_col: str | None = None,
    title_col: str | None = None,
    category_col: str | None = None,
    item_columns: str | list[str] | None = None,
    encoding: str | None = None,
    text_encoder: PathLike | None = None,
    drop_items: PathLike | None = None,
    force: bool = False,
    keep_releases: int = KEEP_RELEASES,
) -> Path:
    """Publish the live release again with another item file: its new items and its changed attributes.

    Nothing is trained. The file is read as the one that the release was made with, unless an option is given.

    Args:
        releases: The folder of numbered releases.
        items: The whole catalogue, as a file or as a pandas, Polars or Arrow table.
        item_col: Its column of ids.
        title_col: Its column of titles.
        category_col: Its column of categories.
        item_columns: The names of its columns, if it has no header.
        encoding: If not UTF-8, UTF-16 or Windows-1252.
        text_encoder: The folder of the encoder that the release was made with, if that has moved.
        drop_items: A file of ids that are not to be added. Those that training left out stay out anyway.
        force: Publish even if the file lacks a column or most of the items, or has text where numbers were.
        keep_releases: How many of the newest updates to keep; at least 2. Other releases are never deleted.

    Returns:
        The new release's folder.

    Example:
        >>> from shortlist import jobs
        >>> jobs.update("job/releases", items="products.csv")  # doctest: +SKIP
        PosixPath('job/releases/2')
    """
    if keep_releases < 2:
        raise UserError(
            f"--keep-releases is {keep_releases}; keep at least 2, so that a rollback is possible."
        )

    from shortlist.jobs.workflow.next_catalogue import next_catalogue

    folder = local_path(releases)
    before, (live, manifest) = numbers(folder), live_release(folder)
    given: dict[str, object] = {
        "items": items,
        "item_col": item_col,
        "title_col": title_col,
        "category_col": category_col,
    }
    given |= {
        "item_columns": item_columns,
        "encoding": encoding,
        "text_encoder": text_encoder,
        "drop_items": drop_items,
    }
    old = read_catalogue(live)
    found = next_catalogue(
        live, old, {name: value for name, value in given.items() if value is not None}, force
    )
    catalogue = found.catalogue

    def write(draft: Path) -> ReleaseManifest:
        shutil.copytree(
            live,
            draft,
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
            ignore=shutil.ignore_patterns(*_REWRITTEN),
        )
        write_catalogue(draft, catalogue)
        found.item_file.write(lambda name, content: (draft / name).write_bytes(content))
        if found.text_vectors:
            (draft / TEXT_VECTORS).write_bytes(table_bytes(found.text_vectors))
        elif (live / TEXT_VECTORS).exists():
            shutil.copyfile(live / TEXT_VECTORS, draft / TEXT_VECTORS)
        if manifest.index:
            _write_model(draft, live, manifest, catalogue)
        changes = {"format_version": 2, "items": len(catalogue), "copy_of": None, "update_of": int(live.name)}
        return manifest.model_copy(update=changes)

    def check_still_live() -> None:
        if numbers(folder) != before:
            raise UserError(f"A release appeared in {folder} during this update; run it again.")

    published = publish(folder, write, before_publishing=check_still_live)
    logger.info(
        f"Published {published}, with {catalogue.new_items:,} new items; the last had {old.new_items:,}"
    )
    _prune_updates(folder, keep_releases)
    return published


def _write_model(draft: Path, live: Path, manifest: ReleaseManifest, catalogue: Catalogue) -> None:
    """The trained items keep their vectors, and their places in the index."""
    assert manifest.index
    trained = catalogue.vocabulary.trained
    vectors = with_new_vectors(read_array(live / ITEM_VECTORS)[:trained], catalogue)
    save_array(draft / ITEM_VECTORS, vectors)
    write_stand_ins(draft, catalogue)
    indexed = manifest.blend.ranker(catalogue, vectors).index_vectors()
    if manifest.index.kind == FLAT:
        save_flat(indexed, draft / INDEX)
    else:
        replace_tail(live / INDEX, draft / INDEX, indexed[:trained], indexed[trained:])


def _prune_updates(releases: Path, keep: int) -> None:
    for folder in [*filter(is_update, newest_first(releases))][keep:]:
        logger.info("Pruning %s", folder)
        with suppress(FileNotFoundError):  # A nightly job may be pruning too.
            discard(folder)
