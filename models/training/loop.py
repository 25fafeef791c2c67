"""The training loop: compiled steps, validation, early stopping and checkpoints."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf
from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from shortlist.core.arrays import Bools, Ints
from shortlist.core.dataset import Dataset
from shortlist.core.environment import keeping_freed_memory, return_freed_memory, tensorflow_files
from shortlist.core.errors import UserError
from shortlist.models.base import Learner
from shortlist.models.config import BEST, LAST, TrainConfig
from shortlist.models.encoder import Encoder
from shortlist.models.inputs.sampling import steps_per_pass
from shortlist.models.live import LiveEncoder
from shortlist.models.registry import ENCODERS, LEARNERS

from . import checkpoints
from .checkpoints import Check, Progress
from .graph_start import beside_neighbours, smoothed

logger = logging.getLogger(__name__)

STEPS_PER_CALL = 25
_MAX_PASSES = 100

type Validate = Callable[[LiveEncoder], dict[str, float]]
type Watch = Callable[[float | None], None]
"""Told each check's recall, and `None` every few steps between. It ends training by raising."""


class Diverged(UserError):
    pass


@dataclass(frozen=True)
class WarmStart:
    folder: Path
    old_rows: Ints
    """For each item, its index in that run, or -1."""
    steps: int


def compiled_steps(model: Learner, first_step: int = 0) -> Callable[[int], None]:
    """A function that takes a number of steps, each compiled by XLA, with no Python between them."""
    batches, reached = model.sampler.batches(first_step), first_step
    step = tf.function(model.train_step, jit_compile=True, autograph=False)
    step = step.get_concrete_function(batches.element_spec)
    iterator = iter(batches)

    def take_step(done: tf.Tensor) -> tuple[tf.Tensor]:
        step(iterator.get_next())
        return (done + 1,)

    def take_steps(count: tf.Tensor) -> None:
        tf.while_loop(lambda done: done < count, take_step, (0,), parallel_iterations=1)

    traced = tf.function(take_steps, autograph=False).get_concrete_function(tf.TensorSpec([], tf.int32))

    def advance(count: int) -> None:
        nonlocal reached
        with keeping_freed_memory():
            traced(tf.constant(count))
        reached += count
        model.after_steps(count, reached)

    return advance


def start_from_graph(model: Learner, dataset: Dataset) -> None:
    if rounds := model.settings.graph_start:
        table = model.network.embeddings
        table.assign(smoothed(table.numpy(), dataset.graph("neighbours", thin=True), rounds))


def place_new_items(model: Learner, dataset: Dataset, new: Bools) -> None:
    if model.settings.graph_start and new.any():
        graph = dataset.graph("neighbours", thin=True)
        for encoder in model.encoders:
            encoder.embeddings.assign(beside_neighbours(encoder.embeddings.numpy(), graph, new))


def fit(
    dataset: Dataset,
    config: TrainConfig,
    folder: Path,
    validate: Validate | None,
    warm: WarmStart | None = None,
    watch: Watch | None = None,
) -> Progress:
    """Trains until validation stops improving, or for `max_steps`. Resumes from a checkpoint in `folder`."""
    model = LEARNERS[config.family](dataset, config)
    model.earlier_steps = warm.steps if warm else 0
    progress = Progress(stop_on=config.stop_on, checks=[])
    if (folder / LAST).exists():
        progress = checkpoints.restore(folder / LAST, model)
        logger.info("Resuming from step %d", progress.step)
    elif warm:
        checkpoints.warm_start(warm.folder / BEST, model, warm.old_rows)
        place_new_items(model, dataset, warm.old_rows < 0)
    else:
        start_from_graph(model, dataset)

    one_pass = steps_per_pass(dataset, config)
    interval = config.validate_every or min(max(2 * one_pass, 20), 2_000)
    last_step = _MAX_PASSES * max(one_pass, interval) if config.max_steps is None else config.max_steps
    device = tf.DeviceSpec.from_string(model.encoder.embeddings.value.device).device_type
    until = (
        f"until validation {config.stop_on} stops rising"
        if validate and last_step
        else f"for {last_step:,} steps"
    )
    logger.info("Training %s on the %s, %s", config.model, device, until)

    def finished() -> bool:
        # Before one whole pass, a flat stretch says more about the noise than about the model.
        return progress.step >= last_step or progress.stale_checks(since=one_pass) >= config.patience

    take_steps = None if finished() else compiled_steps(model, progress.step)
    encoder = LiveEncoder(model.encoder)
    started = time.monotonic() - (progress.checks[-1].seconds if progress.checks else 0)
    with (
        tensorflow_files(),
        _progress_bar() as bar,
        closing(tf.summary.create_file_writer(str(folder / "tensorboard"))) as board,
    ):
        task = bar.add_task("", total=None if validate else last_step, completed=progress.step)
        while not (progress.checks and finished()):
            step = min(progress.step + interval, last_step)
            model.reset_metrics()
            for done in range(progress.step, step, STEPS_PER_CALL):
                count = min(STEPS_PER_CALL, step - done)
                assert take_steps
                take_steps(count)
                bar.advance(task, count)
                if watch:
                    watch(None)
            terms = {metric.name: float(metric.result()) for metric in model.metrics if step}
            if not math.isfinite(sum(terms.values())):
                raise Diverged(
                    f"Training diverged by step {step}; lower the learning rates, with a new --out."
                )
            return_freed_memory()
            model.before_check()
            scores = validate(encoder) if validate else {}
            check = Check(step=step, seconds=time.monotonic() - started, terms=terms, validation=scores)
            progress = Progress(stop_on=config.stop_on, checks=[*progress.checks, check])

            # The best goes first: a run killed between the two repeats these steps and writes it again.
            if progress.best.step == step:
                checkpoints.save(folder / BEST, model, progress)
            checkpoints.save(folder / LAST, model, progress)
            bar.update(task, description=_record(check, board))
            if watch:
                watch(scores.get("recall"))
    return progress


def load_encoder(folder: Path, items: int, config: TrainConfig) -> Encoder:
    """The encoder at its best check."""
    encoder = ENCODERS[config.family](items, config)
    checkpoints.load_variables(folder / BEST, encoder.weights)
    return encoder


def _progress_bar() -> ProgressBar:
    console = Console(stderr=True)
    columns = TextColumn("step {task.completed:,}"), BarColumn(20), TimeElapsedColumn(), "{task.description}"
    shown = console.is_terminal and logger.isEnabledFor(logging.INFO)
    return ProgressBar(*columns, console=console, transient=True, disable=not shown)


def _record(check: Check, board: tf.summary.SummaryWriter) -> str:
    """Sends a check to TensorBoard, and to the log where no terminal shows the bar."""
    scalars = check.terms | check.validation
    with board.as_default(step=check.step):
        for name, value in scalars.items():
            tf.summary.scalar(name, value)
    board.flush()
    line = "  ".join(f"{name} {value:.4g}" for name, value in scalars.items())
    if not Console(stderr=True).is_terminal:
        logger.info("  step %d  %s", check.step, line)
    return line
