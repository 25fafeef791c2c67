"""Dropping rows that would distort a dataset: floods, impossible dates, bots and duplicated exports."""
