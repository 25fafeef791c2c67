"""Apache Beam: from files of events to a dataset."""

import logging

from ..core.environment import configure_libraries

configure_libraries()

# Importing Beam warns, through the root logger, about Google Cloud clients that are not used here.
_level = logging.root.manager.disable
logging.disable(logging.WARNING)
try:
    import apache_beam  # noqa: F401
finally:
    logging.disable(_level)
