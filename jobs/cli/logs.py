"""Where a command's progress goes."""

import logging


def log_to_stderr() -> None:
    logger = logging.getLogger("shortlist")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
