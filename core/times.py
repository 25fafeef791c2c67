"""Times are Unix nanoseconds everywhere."""

import numpy as np

SECOND = 10**9
DAY = 86_400 * SECOND


def format_time(nanoseconds: int) -> str:
    """ISO 8601, with no digit lost."""
    return f"{np.datetime64(nanoseconds, 'ns')}".rstrip("0").rstrip(".") + "Z"
