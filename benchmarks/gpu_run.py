"""Runs the steps that `gpu_export` saved on JAX's default device, beside PyTorch steps of the same shape.

Usage: python benchmarks/gpu_run.py FOLDER, with JAX and PyTorch. The batch is already on the device.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

os.environ |= {"JAX_ENABLE_X64": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

import jax
import jax.extend
import numpy as np
from jaxlib import xla_client

CHECKED_STEPS, TIMED_STEPS = 5, 200


def arrays(path: Path) -> list[np.ndarray]:
    with np.load(path) as archive:
        return list(archive.values())


def rate(step: Callable[[], object], wait: Callable[[], object], size: int) -> float:
    for count in (10, TIMED_STEPS):
        started = time.monotonic()
        for _ in range(count):
            step()
        wait()
    return size * TIMED_STEPS / (time.monotonic() - started)


def ours(path: Path, first: Path) -> tuple[float, str]:
    """Targets a second and, for the first size, how far five steps end from the CPU's."""
    described, devices = json.loads(path.read_text()), xla_client.DeviceList((jax.devices()[0],))
    backend, blob = jax.extend.backend.get_backend(), path.with_suffix(".bin").read_bytes()
    program = backend.compile_and_load(blob, devices, xla_client.CompileOptions())
    pairs = zip(arrays(path.with_suffix(".npz")), arrays(first.with_suffix(".npz")), strict=True)
    inputs = [own if own.size else table for own, table in pairs]
    state = list(map(jax.device_put, inputs))

    def step() -> None:
        outputs = program.execute(state)
        for output, argument in described["aliases"]:
            state[argument] = outputs[output]

    gap = ""
    if path == first:
        for _ in range(CHECKED_STEPS):
            step()
        errors = []
        for before, found, expected in zip(
            inputs, state, arrays(Path(f"{path.with_suffix('')}-expected.npz")), strict=True
        ):
            before, found = (np.asarray(array).ravel()[: len(expected)] for array in (before, found))
            if moved := np.linalg.norm(np.nan_to_num(expected) - np.nan_to_num(before)):
                errors.append(np.linalg.norm(np.nan_to_num(found) - np.nan_to_num(expected)) / moved)
        gap = f"median {np.median(errors):.1e}, worst {max(errors):.1e}, of {len(errors)} variables"
    return rate(step, lambda: jax.block_until_ready(state), described["config"]["batch_size"]), gap


def pytorch(config: dict, items: int) -> float:
    """The backbone alone, eagerly, with TF32 products and a fused Adam: no HSIC and no graph views."""
    import torch
    from torch import nn
    from torch.nn import functional

    torch.set_default_device("cuda")
    torch.set_float32_matmul_precision("high")
    size, length, dim, packed = (
        config["batch_size"],
        config["history"],
        config["dim"],
        config["model"] != "desmil",
    )
    table, width = nn.Embedding(items, dim), config["attention_width"]
    if packed:
        shape = dim, config["heads"], config["ffn_width"], config["dropout"], "gelu"
        block = nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=True)
        network = nn.TransformerEncoder(
            block, config["layers"], nn.LayerNorm(dim), enable_nested_tensor=False
        )
    else:
        network = nn.Sequential(nn.Linear(dim, width), nn.Tanh(), nn.Linear(width, config["interests"]))
    optimizer = torch.optim.Adam([*table.parameters(), *network.parameters()], fused=True)
    history = torch.randint(items, (size // length if packed else size, length))
    target, negatives = torch.randint(items, (size,)), torch.randint(items, (config["negatives"],))
    causal, rows = nn.Transformer.generate_square_subsequent_mask(length), torch.arange(size)

    def step() -> None:
        inputs, wanted, others = (
            table(history),
            *(functional.normalize(table(ids)) for ids in (target, negatives)),
        )
        if packed:
            queries = network(inputs, causal, is_causal=True).reshape(size, dim)
        else:
            interests = network(inputs).softmax(1).transpose(1, 2) @ inputs
            queries = interests[rows, (interests * wanted[:, None]).sum(2).argmax(1)]
        queries = functional.normalize(queries) / config["temperature"]
        optimizer.zero_grad()
        functional.softplus((queries @ others.T).logsumexp(1) - (queries * wanted).sum(1)).mean().backward()
        optimizer.step()

    return rate(step, torch.cuda.synchronize, size)


def main(folder: Path) -> None:
    print(jax.devices()[0].device_kind)
    print(
        "| Step | Targets a second | PyTorch | Ratio | Error, as a share of the change |\n"
        + "| --- " * 5
        + "|"
    )
    paths = sorted(
        folder.glob("*.json"), key=lambda path: (path.stem.split("-")[0], int(path.stem.split("-")[1]))
    )
    for path in paths:
        first = next(other for other in paths if other.stem.split("-")[0] == path.stem.split("-")[0])
        described, (own, gap) = json.loads(path.read_text()), ours(path, first)
        theirs = pytorch(described["config"], described["items"])
        print(f"| {path.stem} | {own:,.0f} | {theirs:,.0f} | {own / theirs:.1f}x | {gap} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
