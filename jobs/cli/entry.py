"""Where the installed command starts. It imports little, so that Ctrl-C is handled from the first moment."""

import logging
import os
import signal
import sys
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from .process import tune_for_start_up

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_FRAGILE = ("importlib", "tensorflow", "numba", "llvmlite")
"""An exception in the middle of an import, or in a callback from these libraries, can abort the process."""


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _interrupt_when_safe(frame: FrameType | None) -> None:
    """Raises `KeyboardInterrupt`: now, or once a fragile library has returned to Shortlist's own code."""
    fragile = False
    while frame and _package(frame) != "shortlist":
        fragile |= _package(frame) in _FRAGILE
        frame = frame.f_back
    if not (frame and fragile):
        _interrupt()
    # As a debugger would, break at that frame's next line.
    frame.f_trace = _interrupt
    sys.settrace(lambda *_: None)


def start() -> None:
    """Runs the command. SIGINT and SIGTERM unwind it, so that it removes its unfinished work."""
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        # A second signal ends the process at once.
        signal.signal(number, signal.SIG_DFL)
        logging.disable()  # Beam would log the interruption as a task's failure, with a traceback.
        _interrupt_when_safe(frame)

    try:
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, stop)
        tune_for_start_up()

        from .app import main

        main()
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        # A library may have swallowed the `KeyboardInterrupt` or turned it into another error. The process
        # still ends by the signal, as a shell expects.
        if received:
            with suppress(OSError):
                sys.stdout.flush()
                print("Stopped.", file=sys.stderr)
            signal.raise_signal(received[0])
            # Process 1, as in a container, ignores a signal that has no handler.
            os._exit(128 + received[0])
