"""The Beam stages, from blocks of events to a dataset's files."""
