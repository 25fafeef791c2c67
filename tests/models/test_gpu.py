"""What can be checked of training on a GPU without one. The driver is a stand-in."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import tensorflow as tf

from shortlist import jobs
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models.model_config import LogSize
from shortlist.models.training import gpu


def driver(status=0, version=12_080):
    def describe(_, text):
        text._obj.value = b"the driver's own words"

    def tell_version(number):
        number._obj.value = version

    return SimpleNamespace(
        cuInit=lambda _: status, cuGetErrorString=describe, cuDriverGetVersion=tell_version
    )


@pytest.mark.parametrize(
    ("found", "missing", "reason"),
    [
        (None, ["nvidia-cudnn-cu12"], None),
        (driver(status=100), ["nvidia-cudnn-cu12"], None),
        (None, [], "--gpus all"),
        (driver(status=803), [], "error 803, the driver's own words"),
        (driver(version=11_040), [], "for CUDA 11.4"),
        (driver(), ["nvidia-cudnn-cu12"], "(nvidia-cudnn-cu12); run pip install"),
        (driver(), [], "TF_CPP_VMODULE"),
    ],
)
def test_a_gpu_that_goes_unused_is_explained_and_a_cpu_machine_hears_nothing(
    monkeypatch, found, missing, reason
):
    monkeypatch.setattr(gpu, "_driver", lambda: found)
    monkeypatch.setattr(gpu, "_missing_cuda_packages", lambda: missing)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert reason in gpu.why_no_gpu() if reason else gpu.why_no_gpu() is None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert gpu.why_no_gpu() is None


@pytest.mark.parametrize(("version", "is_missing"), [("9.99", False), ("8.9", True)])
def test_a_cuda_package_counts_only_in_a_version_that_tensorflow_accepts(
    tmp_path, monkeypatch, version, is_missing
):
    (folder := tmp_path / f"nvidia_cudnn_cu12-{version}.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Name: nvidia-cudnn-cu12\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert ("nvidia-cudnn-cu12" in gpu._missing_cuda_packages()) == is_missing


@pytest.mark.parametrize("wanted", [True, False])
def test_full_float32_reaches_the_compiled_program_and_is_undone(wanted):
    product, matrix = tf.function(lambda x: x @ x, jit_compile=True, autograph=False), tf.ones([2, 2])
    with gpu.full_float32(wanted):
        program = product.experimental_get_compiler_ir(matrix)(stage="hlo")
    assert ("operand_precision={highest,highest}" in program) == wanted
    assert tf.config.experimental.tensor_float_32_execution_enabled()


@pytest.mark.parametrize(
    ("has_gpu", "targets", "given", "sizes"),
    [
        (False, 10**8, {}, (1024, 512)),
        (True, 10**6, {}, (1024, 512)),
        (True, 5 * 10**6, {}, (4096, 2048)),
        (True, 10**8, {}, (8192, 4096)),
        (True, 10**8, {"batch_size": 1024}, (1024, 512)),
        (True, 10**8, {"preset": "paper"}, (500, 128)),
    ],
)
def test_only_a_batch_size_that_nobody_chose_grows_with_the_log_on_a_gpu(
    monkeypatch, has_gpu, targets, given, sizes
):
    monkeypatch.setattr("shortlist.jobs.workflow.settings.has_gpu", lambda: has_gpu)
    settings = resolve_config("joined", None, None, given, None).model_settings()
    sized = settings.sized_for(LogSize(items=1_000, targets=targets))
    assert (sized.batch_size, sized.desmil_batch_size) == sizes


def test_a_job_that_finds_a_gpu_refits_and_stores_the_batch_size_that_it_used(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("shortlist.jobs.workflow.settings.has_gpu", lambda: True)
    outcome = jobs.run(shop[0], out=tmp_path, model="comirec", settings={"max_steps": 2, "dim": 8})
    assert outcome.status == "published"
    plans = [json.loads(path.read_text()) for path in tmp_path.rglob("config.json")]
    assert {plan["config"]["batch_size"] for plan in plans} == {512}


_ON_A_SECOND_DEVICE = """
from shortlist.models import DCRec
from shortlist.models.inputs.streaming import on_device
from shortlist.models.training.loop import compiled_steps
import numpy as np
import tensorflow as tf

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tables = []
for device in ("/CPU:0", "/CPU:1"):
    with tf.device(device):
        model = DCRec(9, dim=8, layers=1, history=4, batch_size=8)
    batches = model.batches([range(9), range(8, 0, -1)])
    assert next(iter(on_device(batches, device))).history.device.endswith(device[1:])
    compiled_steps(model, batches)(7)
    assert model.weights[0].value.device.endswith(device[1:])
    tables.append(model.trained_encoder.item_tower.embeddings.numpy())
np.testing.assert_array_equal(*tables)
"""


def test_batches_prefetched_to_another_device_train_the_same_weights_and_nothing_is_printed():
    """A second logical CPU stands in for the GPU."""
    environment = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    result = subprocess.run(
        [sys.executable, "-c", _ON_A_SECOND_DEVICE],
        capture_output=True,
        text=True,
        env=environment,
        timeout=300,
    )
    assert (result.returncode, result.stderr) == (0, "")
