"""The training loop, its checkpoints and optimisers, and the initial item embeddings."""
