"""Mixed precision: products of bfloat16 operands, with every weight and the loss in float32."""

from functools import cache
from pathlib import Path

import tensorflow as tf


@cache
def _has_bfloat16() -> bool:
    if gpus := tf.config.list_physical_devices("GPU"):
        return bool(
            tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0,)) >= (8,)
        )
    processor = Path("/proc/cpuinfo")
    return processor.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(processor.read_text().split())


def operand_type(precision: str) -> tf.DType:
    """The type that the `precision` setting stands for on this machine."""
    halved = precision == "bfloat16" or (precision == "auto" and _has_bfloat16())
    return tf.bfloat16 if halved else tf.float32


def product(left: tf.Tensor, right: tf.Tensor, operands: tf.DType) -> tf.Tensor:
    return tf.cast(tf.matmul(tf.cast(left, operands), tf.cast(right, operands)), tf.float32)
