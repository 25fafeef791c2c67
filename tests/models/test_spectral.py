import numpy as np
from scipy import sparse

from shortlist.models.training.graph_start import beside_neighbours, smoothed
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


def test_a_new_item_starts_beside_its_trained_neighbours_and_moves_no_other():
    embeddings = np.array([[2, 0], [0, 5], [-1, 0], [0, -1]], np.float32)
    graph = sparse.csr_array([[0, 0, 9, 0], [0, 0, 0, 0], [3, 4, 0, 9], [0, 0, 9, 0]], dtype=np.float32)
    placed = beside_neighbours(embeddings, graph, np.array([False, False, True, True]))
    np.testing.assert_allclose(placed, [[2, 0], [0, 5], [0.6 - 0.05, 0.8], [0, -1]], atol=1e-6)
