"""Finding the items nearest to a query: Faiss, exact search, and choosing between them."""
