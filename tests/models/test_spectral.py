import numpy as np
from scipy import sparse

from shortlist.models.spectral import smoothed
from tests.models.oracles import unit


def test_items_used_together_start_together_and_a_lone_item_keeps_a_vector():
    rng = np.random.default_rng(0)
    group = np.arange(400) // 50
    edges = (group[:, None] == group) & (rng.random((400, 400)) < 0.2)
    graph = sparse.csr_array(np.pad(edges, (0, 1)).astype("f4"))
    vectors = unit(smoothed(rng.normal(size=(401, 8)).astype("f4"), graph, 6))
    cosines = vectors[:400] @ vectors[:400].T
    assert cosines[group[:, None] == group].mean() > 0.9
    assert abs(cosines[group[:, None] != group]).mean() < 0.1
    assert np.isfinite(vectors).all()
