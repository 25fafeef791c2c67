"""The Keras callback that every `fit` runs before the user's own."""

from typing import Any

import keras

STEPS_PER_UPDATE = 25
"""How often a model's `after_steps` is called. It may touch every item, which would slow a single step."""


class KeepEncoderCurrent(keras.callbacks.Callback):
    """Brings a model's served encoder up to date before anything validates or saves it."""

    def __init__(self) -> None:
        super().__init__()
        self._first_batch = self._pending_steps = 0
        self._is_stale = False

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._first_batch, self._is_stale = batch, True
        self.model.resume_steps()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # With `steps_per_execution`, one call stands for several steps.
        self._pending_steps += batch - self._first_batch + 1
        if self._pending_steps >= STEPS_PER_UPDATE:
            self._report_steps()

    def on_test_begin(self, logs: Any = None) -> None:
        self.catch_up()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.catch_up()

    def catch_up(self) -> None:
        if self._is_stale:
            self._report_steps()
            self.model.pause_steps()
            self._is_stale = False

    def _report_steps(self) -> None:
        if self._pending_steps:
            self.model.after_steps(self._pending_steps)
            self._pending_steps = 0
