"""Ctrl-C and SIGTERM as a KeyboardInterrupt that is not lost."""

import signal
import sys
import threading
from types import FrameType
from typing import Any


def raise_on_signals() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    sys.unraisablehook = _unraisable


def _interrupt(number: int, frame: FrameType | None) -> None:
    # Raised inside the import machinery, it can leave the import lock held, and every thread stuck on it.
    if frame and frame.f_code.co_filename == "<frozen importlib._bootstrap>":
        _soon(number)
    else:
        raise KeyboardInterrupt(number)


def _unraisable(event: Any) -> None:
    """Python drops an exception that is raised inside a finalizer."""
    if isinstance(event.exc_value, KeyboardInterrupt):
        _soon(event.exc_value.args[0] if event.exc_value.args else signal.SIGINT)
    else:
        sys.__unraisablehook__(event)


def _soon(number: int) -> None:
    timer = threading.Timer(0.01, signal.raise_signal, [number])
    timer.daemon = True
    timer.start()
