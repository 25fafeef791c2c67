"""Retrieval in three steps: find `candidates`, compute their `features`, and rank them by the `blend`."""
