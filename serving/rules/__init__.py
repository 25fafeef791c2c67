"""Business rules on the columns of the item file: `filter`, `boost` and `max_per`."""
