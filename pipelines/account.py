"""The summary that `prepare` logs of how it read the input."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from shortlist.core.dataset import DatasetManifest
from shortlist.core.items import Feature
from shortlist.core.times import format_time

from .stages.ingest import Log, describe_dropped

logger = logging.getLogger(__name__)

_FEW_DESCRIBED = 0.5


def log_account(log: Log) -> None:
    """Logs the columns that were read, the time range and the rows that were set aside."""
    logger.info("Columns: %s", "; in other files, ".join(log.columns))
    if log.time_range:
        logger.info("Times read: %s to %s", *map(format_time, log.time_range))
    else:
        logger.info("No time column, so row order is event order")
    dropped = sum(log.dropped.values())
    rows = f"Rows: {log.kept + dropped:,} read, {log.kept:,} kept"
    if dropped:
        logger.warning("%s. Set aside: %s", rows, describe_dropped(log.dropped))
    else:
        logger.info(rows)


def log_items(path: str, dataset: DatasetManifest, roles: Mapping[str, str], notes: Sequence[str]) -> None:
    """Logs what was taken from the item file.

    Args:
        path: The file.
        dataset: What was made with it.
        roles: The columns of the id, the title and the category.
        notes: Lines about its other columns and its rows.
    """
    assert dataset.item_file
    described, new, features = (
        dataset.item_file.described,
        dataset.item_file.new_items,
        dataset.item_file.features,
    )
    columns = ", ".join(f"{role} = {name}" for role, name in roles.items())
    logger.log(
        logging.WARNING if described < _FEW_DESCRIBED * dataset.items else logging.INFO,
        f"Items: {described:,} of {dataset.items:,} items ({described / dataset.items:.0%}) are in {path} "
        f"({columns}), which adds {new:,} with no events",
    )
    if "title" not in roles:
        logger.info("No column has a usual name for a title; --title-col names one")
    for note in notes:
        logger.info("%s", note)
    logger.info("Features: %s", _named(feature for feature in features if feature.is_learned_from) or "none")
    if idle := _named(feature for feature in features if not feature.is_learned_from):
        logger.info("Only for placing new items, since the log shows no sign that they matter: %s", idle)


def _named(features: Iterable[Feature]) -> str:
    return ", ".join(f"{feature.column} as {feature.kind}" for feature in features)
