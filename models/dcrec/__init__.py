"""DCRec: a Transformer with two graph views and debiased contrastive losses."""
