"""Where the installed command starts. It imports little, so that Ctrl-C is handled from the first moment."""

import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from types import FrameType

from .process import tune_for_start_up

_RETRY_SECONDS = 0.05


class _Stopper:
    """Turns SIGINT and SIGTERM into a `KeyboardInterrupt`, so that a job removes its unfinished work."""

    def __init__(self) -> None:
        self.received: int | None = None
        """The signal that is stopping the command, if one is."""

    def handle(self, number: int, frame: FrameType | None) -> None:
        # An exception in the middle of an import can crash a library's native code.
        if any("importlib._bootstrap" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
            self._repeat(number)
        else:
            self.received = number
            raise KeyboardInterrupt

    def handle_unraisable(self, details: sys.UnraisableHookArgs) -> None:
        """Python drops an exception that is raised inside a destructor, so the signal is sent again."""
        if not self.received:
            sys.__unraisablehook__(details)
        elif details.exc_type is KeyboardInterrupt:
            self._repeat(self.received)

    def _repeat(self, number: int) -> None:
        timer = threading.Timer(_RETRY_SECONDS, os.kill, [os.getpid(), number])
        timer.daemon = True
        timer.start()


def start() -> None:
    stopper, signals = _Stopper(), (signal.SIGINT, signal.SIGTERM)
    sys.unraisablehook = stopper.handle_unraisable
    try:
        for number in signals:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, stopper.handle)
        tune_for_start_up()

        from .app import main

        main()
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        # Whatever a library has made of the interrupt, the command ends by the signal, as a shell expects.
        if stopper.received:
            with suppress(OSError):
                sys.stdout.flush()
                print("Stopped.", file=sys.stderr)
            signal.raise_signal(stopper.received)
            # Process 1, as in a container, ignores a signal that has no handler.
            os._exit(128 + stopper.received)
