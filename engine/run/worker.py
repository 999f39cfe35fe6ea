"""What runs in a worker process. Only here does a run execute the study's functions."""

import contextlib
import ctypes
import dataclasses
import gc
import mmap
import os
import signal
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from joblib.externals.loky import process_executor

from mcstudy.errors import StudyError
from mcstudy.run import inputs
from mcstudy.run.compute import Computer
from mcstudy.run.tasks import InputFile, Outcome, Shipment, Task
from mcstudy.tracebacks import located

_PR_SET_PDEATHSIG = 1


@dataclasses.dataclass
class _State:
    record: Any = None
    computer: Any = None
    shipment: Any = None
    copies: dict[str, InputFile] = dataclasses.field(default_factory=dict)


_state = _State()


def start(record_file: str, parent: int) -> None:
    _die_with(parent)
    gc.disable()  # until the study is loaded: imports make many objects and no garbage
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches all processes; the parent decides
    with Path(record_file).open("r+b") as stream:
        _state.record = memoryview(mmap.mmap(stream.fileno(), 0)).cast("q")
    with contextlib.suppress(OSError):
        Path(record_file).unlink()
    # loky would take a setup that holds a large table for a leak, and replace the worker.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def prepare(compiler: bool = False) -> None:
    """With `compiler`, do now what numba does before it loads its first kernel."""
    if compiler:
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()


def load(shipment: Shipment) -> str | None:
    """Returns what went wrong, if anything."""
    _state.shipment, _state.copies = shipment, {}
    warnings.resetwarnings()
    try:
        # The study's own filters stay in force; the parent has shown what importing it prints.
        shown, warnings.showwarning = warnings.showwarning, lambda *_, **__: None
        with contextlib.redirect_stdout(None):
            _state.computer = Computer(shipment.program, _state.record)
    except (Exception, SystemExit) as error:
        return shipment.program.with_original_paths(f"a worker could not load the study: {located(error)}")
    finally:
        warnings.showwarning = shown
        gc.freeze()
        gc.enable()
    return None


def perform(task: Task) -> Outcome:
    for name, file in task.files.items():
        if name in _state.shipment.contents and name not in _state.copies:
            _state.copies[name] = inputs.unpacked(file, _state.shipment.contents[name])
    task = dataclasses.replace(
        task, files={name: _state.copies.get(name, file) for name, file in task.files.items()}
    )
    try:
        outcome = _state.computer.compute(task)
        for file in task.files.values():
            inputs.check_unchanged(file)
    except StudyError as error:
        return Outcome(error=_state.shipment.program.with_original_paths(str(error)))
    finally:
        sys.stdout.flush()
    return outcome


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    elif os.name == "posix":
        threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
