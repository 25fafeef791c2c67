"""DESMIL: several interests per user, with sample weights that decorrelate them."""
