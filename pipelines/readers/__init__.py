"""From a user's file to rows of events, or to items' labels. Reading takes four steps:

1. `source` unpacks and decodes a range of a file's bytes, within `limits`.
2. `opening` finds the format and the header, and gives a `Table`. Its reader is in `delimited` (text),
   `json_records` or `columnar` (Parquet, and tables in memory). A `workbook` is turned into text first.
3. `log_files` gives the columns their roles: by name (`columns`), or by value (`time_column`, `returns`).
   `items` does the same for the item file.
4. `rows` turns each block into events, with `ids`, `times` and `conditions`, and counts what it drops.
   `conventions` then checks what only the whole log can show.
"""
