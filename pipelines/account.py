"""The summary that `prepare` logs of how it read the input."""

import logging

from shortlist.core.times import format_time

from .readers.tables import Table
from .stages.ingest import Log, describe_dropped

logger = logging.getLogger(__name__)

_FEW_LABELS = 0.5


def log_account(log: Log, items: Table | None, labelled: int, catalogue: int) -> None:
    """Logs the columns that were read, the time range, the rows set aside and how many items have a label.

    Args:
        log: The events, after every filter.
        items: The item file, if there is one.
        labelled: How many items of the dataset have a title or a category.
        catalogue: How many items the dataset has.
    """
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
    if items:
        columns = ", ".join(f"{role} = {name}" for role, name in items.names.items())
        logger.log(
            logging.WARNING if labelled < _FEW_LABELS * catalogue else logging.INFO,
            f"Labels: {labelled:,} of {catalogue:,} items ({labelled / max(catalogue, 1):.0%}) have one "
            f"in {items.path} ({columns})",
        )
