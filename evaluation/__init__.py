"""Metrics and their intervals, the choice of the blend, the release gate, and the report."""
