"""Apache Beam: from files of events to a dataset."""

from ..core.environment import configure_libraries

configure_libraries()
