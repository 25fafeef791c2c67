import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

from shortlist.jobs.workflow.run_artefact import Run
from tests.cpp_runtime import find_library

PADDED = [["", "", "", "sku-3", "sku-9", "sku-0"], ["sku-3", "unheard of", "sku-9", "sku-0", "", ""]]
FULL = [f"sku-{item}" for item in range(6)]


@pytest.fixture(params=["desmil", "dcrec"])
def exported(request):
    """A release's folder, and the run that it is of."""
    job = request.getfixturevalue("job" if request.param == "desmil" else "dcrec_job")
    return job / "releases/1", Run.open(job / ("final/run" if request.param == "desmil" else "run"))


def in_cpp_runtime(folder, item_ids):
    request = {"library": find_library(), "folder": str(folder), "item_ids": item_ids}
    command = [sys.executable, "-I", "-S", Path(__file__).parents[1] / "cpp_runtime.py"]
    return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))


def test_it_runs_in_the_cpp_runtime_of_a_process_without_this_package(exported):
    folder, run = exported
    found = in_cpp_runtime(folder, [*PADDED, FULL])
    expected = run.encoder(np.array([run.vocabulary.lookup(row) for row in (PADDED[0], PADDED[0], FULL)]))
    np.testing.assert_allclose(found["interests"], expected, atol=1e-5)


def test_it_needs_neither_xla_nor_python_and_holds_only_the_encoder(exported):
    folder, run = exported
    [graph] = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    functions = graph.graph_def.library.function
    nodes = [*graph.graph_def.node, *(node for function in functions for node in function.node_def)]
    assert "LookupTableFindV2" in {node.op for node in nodes}
    assert not [node.op for node in nodes if "PyFunc" in node.op or "Xla" in node.op]
    assert not [
        part.attr
        for part in [*nodes, *functions]
        if "_XlaMustCompile" in part.attr and part.attr["_XlaMustCompile"].b
    ]
    stored = tf.train.list_variables(str(folder / "variables/variables"))
    items = len(run.vocabulary)
    assert sorted(shape for _, shape in stored if shape[:1] == [items]) == [
        [items, 1],
        *[[items, 2, 16]] * (run.config.model == "dcrec"),
        [items, 16],
    ]


def test_a_history_gives_the_same_vectors_alone_and_in_a_mixed_batch(exported):
    saved = tf.saved_model.load(str(exported[0]))
    serve = saved.signatures["serving_default"]
    mixed = serve(item_ids=tf.constant([FULL, [""] * 6, *PADDED]))
    assert mixed["known"].numpy().tolist() == [6, 0, 3, 3]
    np.testing.assert_allclose(
        serve(item_ids=tf.constant(PADDED[:1]))["interests"][0], mixed["interests"][2], atol=1e-5
    )


def test_tf_servings_own_formats_read_the_warm_up_requests_and_the_model_config(job):
    extras, saved = job / "releases/1/assets.extra", tf.saved_model.load(str(job / "releases/1"))
    sizes = []
    for record in tf.data.TFRecordDataset(str(extras / "tf_serving_warmup_requests")).as_numpy_iterator():
        request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(tensor)) for name, tensor in request.inputs.items()}
        sizes.append(len(saved.signatures[request.model_spec.signature_name](**inputs)["interests"]))
    assert sizes == [1, 8, 128]
    assert "max_batch_size { value: 128 }" in (extras / "batching.config").read_text()
    config = text_format.Parse(
        (extras / "models.config").read_text(), model_server_config_pb2.ModelServerConfig()
    )
    assert config.model_config_list.config[0].model_version_policy.WhichOneof("policy_choice") == "all"


def test_tfrs_works_in_a_process_that_touched_tf_keras_first():
    code = (
        "import numpy as np, tensorflow as tf; assert tf.keras.version().startswith('3');"
        "from shortlist.models.exact import BruteForceIndex; assert tf.keras.version().startswith('3');"
        "print(BruteForceIndex(np.eye(3, dtype='f4')).search(np.array([[1, 3, 2]], 'f4'), 2))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[[1 2]]"
