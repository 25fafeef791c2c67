"""Metrics, and choosing the blend on validation data."""
