"""From the columns of an item file to what the models and the retriever know of an item's content."""
