"""Apache Beam: from files of events to a dataset."""

from shortlist.core.environment import configure_libraries

configure_libraries()
