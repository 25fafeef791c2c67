"""Setting aside the rows that would bend a dataset: floods, impossible dates, scripts and copied exports."""
