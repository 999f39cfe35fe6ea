"""The time limit of a call. SIGALRM's default action ends the process, even inside compiled code."""

import builtins
import contextlib
import signal
from collections.abc import Iterator
from typing import Any

_paused: list[float] = []


def start(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, seconds)


def stop() -> float:
    """Returns the seconds that were left."""
    return signal.setitimer(signal.ITIMER_REAL, 0)[0]


@contextlib.contextmanager
def excluding_compilation() -> Iterator[None]:
    """Stop the clock while numba compiles or a module is imported: each new worker does both again."""
    from numba.core import event

    class Pause(event.Listener):
        def on_start(self, _: Any = None) -> None:
            _paused.append(stop())

        def on_end(self, _: Any = None) -> None:
            start(_paused.pop())

    pause, usual_import = Pause(), builtins.__import__

    def paused_import(*arguments: Any, **options: Any) -> Any:
        pause.on_start()
        try:
            return usual_import(*arguments, **options)
        finally:
            pause.on_end()

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    builtins.__import__ = paused_import
    try:
        with event.install_listener("numba:compiler_lock", pause):
            yield
    finally:
        builtins.__import__ = usual_import
