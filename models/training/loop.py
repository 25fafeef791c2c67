"""The loop of `shortlist train`: compiled steps, validation, early stopping and checkpoints.

It takes the same `train_step` as Keras's `fit`. It is a loop of its own because a resumed run must equal an
uninterrupted one, and Keras's `BackupAndRestore` forgets the best score and the place in the data.
"""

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

from shortlist.core.arrays import Ints
from shortlist.core.dataset import Dataset
from shortlist.core.environment import keeping_freed_memory, return_freed_memory, tensorflow_files
from shortlist.core.errors import UserError
from shortlist.models.base import RetrievalModel
from shortlist.models.config import BEST, LAST, TrainConfig
from shortlist.models.encoder import Encoder
from shortlist.models.inputs.data import PreparedData, TrainingData, steps_per_pass
from shortlist.models.inputs.streaming import on_device
from shortlist.models.live import LiveEncoder
from shortlist.models.registry import model_class

from .callbacks import STEPS_PER_UPDATE
from .checkpoints import Checkpoint
from .gpu import full_float32, why_no_gpu
from .progress import Check, Progress

logger = logging.getLogger(__name__)

_MAX_PASSES = 100

type Validate = Callable[[LiveEncoder], dict[str, float]]
type Watch = Callable[[float | None], None]
"""Called with each check's recall, and with `None` every few steps in between. It may raise to stop."""


class Diverged(UserError):
    pass


@dataclass(frozen=True)
class WarmStart:
    folder: Path
    old_rows: Ints
    """For each item, its index in that run, or -1."""
    steps: int


def create_model(item_count: int, config: TrainConfig) -> RetrievalModel:
    return model_class(config.model)(item_count, **config.settings)


def load_encoder(folder: Path, item_count: int, config: TrainConfig) -> Encoder:
    """The served encoder of the run in `folder`, at its best check."""
    encoder = model_class(config.model).new_encoder(item_count, config.model_settings())
    Checkpoint(folder / BEST, config.is_built_in).load_encoder(encoder)
    return encoder


def compiled_steps(model: RetrievalModel, batches: tf.data.Dataset) -> Callable[[int], None]:
    """A function that takes a given number of steps on `batches`. It returns to Python only after them."""
    step = tf.function(model.train_step, jit_compile=model.jit_compile, autograph=False)
    step = step.get_concrete_function(batches.element_spec)
    device = model.device_name
    # The iterator is passed to `loop` as an argument. If `loop` captured it instead, the Python functions
    # behind its dataset could be garbage-collected while still in use.
    iterator = iter(on_device(batches, device))

    def loop(batches: tf.data.Iterator, count: tf.Tensor) -> None:
        def take_step(done: tf.Tensor) -> tuple[tf.Tensor]:
            step(batches.get_next())
            return (done + 1,)

        tf.while_loop(lambda done: done < count, take_step, (0,), parallel_iterations=1)

    traced_loop = tf.function(loop, autograph=False).get_concrete_function(iterator, tf.constant(0))

    def take_steps(count: int) -> None:
        with tf.device(device):
            model.resume_steps()
            with keeping_freed_memory(), full_float32(model.settings.precision == "float32"):
                traced_loop(iterator, tf.constant(count))
            model.after_steps(count)

    return take_steps


def fit(
    dataset: Dataset,
    config: TrainConfig,
    folder: Path,
    validate: Validate | None,
    warm: WarmStart | None = None,
    watch: Watch | None = None,
) -> Progress:
    """Trains until validation stops improving, or for `max_steps`. Resumes from a checkpoint in `folder`."""
    data = PreparedData(dataset)
    model = create_model(data.item_count, config)
    sampler = model.prepare_for(data)
    best, last = (Checkpoint(folder / name, config.is_built_in) for name in (BEST, LAST))
    progress = _initialise(model, data, config, last, warm)

    one_pass = steps_per_pass(data.shards, model.settings.targets_per_step)
    interval = config.validate_every or min(max(2 * one_pass, 20), 2_000)
    last_step = _MAX_PASSES * max(one_pass, interval) if config.max_steps is None else config.max_steps
    device = tf.DeviceSpec.from_string(model.device_name).device_type
    until = (
        f"until validation {config.stop_on} stops rising"
        if validate and last_step
        else f"for {last_step:,} steps"
    )
    logger.info("Training %s on the %s, %s", config.model, device, until)
    if device == "CPU" and (reason := why_no_gpu()):
        logger.warning("No GPU is used. %s", reason)

    def finished() -> bool:
        # Before one whole pass, checks without a gain say more about the noise than about the model.
        return progress.step >= last_step or progress.checks_without_gain(since=one_pass) >= config.patience

    take_steps = None if finished() else compiled_steps(model, sampler.batches(progress.step))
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
            for done in range(progress.step, step, STEPS_PER_UPDATE):
                count = min(STEPS_PER_UPDATE, step - done)
                assert take_steps
                take_steps(count)
                bar.advance(task, count)
                if watch:
                    watch(None)
            terms = {mean.name: float(mean.result()) for mean in model.term_means if step}
            if not math.isfinite(sum(terms.values())):
                raise Diverged(
                    f"Training diverged by step {step}; lower the learning rates, with a new --out."
                )
            return_freed_memory()
            model.pause_steps()
            scores = validate(encoder) if validate else {}
            check = Check(step=step, seconds=time.monotonic() - started, terms=terms, validation=scores)
            progress = Progress(stop_on=config.stop_on, checks=[*progress.checks, check])

            # The best goes first: a run killed between the two repeats these steps and writes it again.
            if progress.best.step == step:
                best.save(model, progress)
            last.save(model, progress)
            bar.update(task, description=_log_check(check, board))
            if watch:
                watch(scores.get("recall"))
    return progress


def _initialise(
    model: RetrievalModel, data: TrainingData, config: TrainConfig, last: Checkpoint, warm: WarmStart | None
) -> Progress:
    """Gives the model its first weights: those of an interrupted run, a warm start's, or new ones."""
    model.earlier_steps = warm.steps if warm else 0
    if last.path.exists():
        progress = last.restore(model)
        logger.info("Resuming from step %d", progress.step)
        return progress
    if warm:
        Checkpoint(warm.folder / BEST, config.is_built_in).warm_start(model, data, warm.old_rows)
    else:
        model.start_from_graph(data)
    return Progress(stop_on=config.stop_on, checks=[])


def _progress_bar() -> ProgressBar:
    console = Console(stderr=True)
    columns = TextColumn("step {task.completed:,}"), BarColumn(20), TimeElapsedColumn(), "{task.description}"
    shown = console.is_terminal and logger.isEnabledFor(logging.INFO)
    return ProgressBar(*columns, console=console, transient=True, disable=not shown)


def _log_check(check: Check, board: tf.summary.SummaryWriter) -> str:
    """Sends a check to TensorBoard, and to the log where no terminal shows the bar. Returns it as a line."""
    scalars = check.terms | check.validation
    with board.as_default(step=check.step):
        for name, value in scalars.items():
            tf.summary.scalar(name, value)
    board.flush()
    line = "  ".join(f"{name} {value:.4g}" for name, value in scalars.items())
    if not Console(stderr=True).is_terminal:
        logger.info("  step %d  %s", check.step, line)
    return line
