"""From a user's files to Arrow blocks: formats, columns, times and filters."""
