import keras
import numpy as np
import pytest
import tensorflow as tf

from shortlist.models.dcrec.encoder import Fusion
from shortlist.models.desmil.weighting import BatchWeights, CoordinateWeights
from shortlist.models.layers.item_tower import ItemTower
from shortlist.models.layers.layer_norm import LayerNorm
from shortlist.models.layers.transformer import Transformer, TransformerBlock, causal_mask

STATES = tf.random.stateless_normal([2, 3, 4], [0, 0])
POSITION = tf.constant([[0, 1, 2], [0, 0, 1]])
LAYERS = {
    ItemTower: ({"item_count": 5, "dim": 4, "unit_length": False}, [tf.constant([[4, -1], [0, 2]])]),
    LayerNorm: ({"dim": 4, "scale": 0.5}, [STATES]),
    TransformerBlock: ({"dim": 4, "distances": 3, "norm_first": False}, [STATES, causal_mask(POSITION)]),
    Transformer: ({"dim": 4, "history": 3, "layers": 2, "positions_from": "oldest"}, [STATES, POSITION]),
    Fusion: ({"dim": 4, "seed": 3}, [tf.unstack(STATES, axis=1)]),
    BatchWeights: ({"dim": 4, "seed": 3, "bandwidth": 0.5}, [STATES, tf.range(2)]),
    CoordinateWeights: ({"event_count": 2, "weight_step": 0.3}, [STATES, tf.range(2)]),
}


@keras.saving.register_keras_serializable("tests")
class Holder(keras.Model):
    """Only a model can be saved as a `.keras` file."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.built = layer, True

    def get_config(self):
        return {"layer": keras.saving.serialize_keras_object(self.layer)}

    @classmethod
    def from_config(cls, config):
        return cls(keras.saving.deserialize_keras_object(config["layer"]))


@pytest.mark.parametrize("layer_class", LAYERS)
def test_a_layer_survives_its_config_and_a_keras_file(layer_class, tmp_path):
    arguments, inputs = LAYERS[layer_class]
    layer, rng = layer_class(**arguments), np.random.default_rng(0)
    rebuilt = layer_class.from_config(layer.get_config())
    assert arguments.items() <= rebuilt.get_config().items()
    tf.nest.map_structure(np.testing.assert_array_equal, rebuilt(*inputs), layer(*inputs))

    layer.set_weights([rng.random(weight.shape) for weight in layer.weights])
    Holder(layer).save(tmp_path / "layer.keras")
    loaded = keras.saving.load_model(tmp_path / "layer.keras").layer
    tf.nest.map_structure(np.testing.assert_array_equal, loaded(*inputs), layer(*inputs))


def test_the_item_tower_gives_each_item_its_row_and_padding_zeros():
    tower = ItemTower(5, 4)
    table = tower.embeddings.numpy()
    np.testing.assert_array_equal(tower(tf.constant([3, -1, 0])), [table[3], np.zeros(4), table[0]])


def test_a_transformer_drops_out_only_in_training():
    layer = Transformer(4, 3, input_dropout=0.5)
    np.testing.assert_array_equal(layer(STATES, POSITION), layer(STATES, POSITION))
    assert np.abs(layer(STATES, POSITION, training=True) - layer(STATES, POSITION)).max() > 0.01
