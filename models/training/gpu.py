"""Whether there is a GPU to train on, and why not if the machine seems meant to have one."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions, requires

from packaging.requirements import Requirement

_LEAST_CUDA = 12_000
"""CUDA 12.0, in the form that `cuDriverGetVersion` returns."""
_CUDA_ERROR_NO_DEVICE = 100


def has_gpu() -> bool:
    """Whether TensorFlow finds one. On a machine with no NVIDIA driver this does not import TensorFlow."""
    if not _driver():
        return False
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def why_no_gpu() -> str | None:
    """For a run on the CPU: the cause and its remedy, or `None` if nothing suggests that a GPU was wanted."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    driver, missing = _driver(), _missing_cuda_packages()
    if not driver:
        if missing:
            return None
        return (
            "CUDA's libraries are installed, but NVIDIA's driver (libcuda.so.1) is not; "
            "install it, or start the container with --gpus all."
        )
    if status := driver.cuInit(0):
        if status == _CUDA_ERROR_NO_DEVICE and missing:
            return None
        reason = ctypes.c_char_p(b"unknown error")
        driver.cuGetErrorString(status, ctypes.byref(reason))
        return (
            f"NVIDIA's driver did not start (error {status}, {(reason.value or b'unknown').decode()}); "
            "check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it."
        )
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if version.value < _LEAST_CUDA:
        return (
            f"NVIDIA's driver is for CUDA {version.value // 1000}.{version.value % 1000 // 10}, "
            "and TensorFlow needs 12; update the driver."
        )
    if missing:
        named = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
        return f"CUDA's libraries are missing or of other versions ({named}); run pip install '.[gpu]'."
    return (
        "TensorFlow could not load CUDA's libraries; to see which, run this again with "
        "TF_CPP_MIN_LOG_LEVEL=0 TF_CPP_VMODULE=dso_loader=1."
    )


@contextmanager
def full_float32(wanted: bool) -> Iterator[None]:
    """If `wanted`, turns off TF32, by which recent GPUs round float32 factors to 10 bits."""
    import tensorflow as tf

    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(was_on and not wanted)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _missing_cuda_packages() -> list[str]:
    """Those of `tensorflow[and-cuda]` that are not installed in a version that it accepts."""
    needed = [Requirement(line) for line in requires("tensorflow") or [] if "and-cuda" in line]
    return [
        package.name
        for package in needed
        if not any(package.specifier.contains(found.version) for found in distributions(name=package.name))
    ]
