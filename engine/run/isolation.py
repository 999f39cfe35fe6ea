"""Running tasks in isolated children, so that a crash or a hang costs one call and disturbs no other task.

Each child is a loky executor of its own, because loky ends all workers of an executor when one dies.
"""

import contextlib
import mmap
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from mcstudy.run import worker
from mcstudy.run.calls import FUNCTION, IDLE, NODE, RECORD_LENGTH, REPLICATION, ROWS, SPAN
from mcstudy.run.tasks import Death, Outcome, Shipment, Task

_THREADED = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "RAYON")
_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in _THREADED},
    "VECLIB_MAXIMUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "PYTHONHASHSEED": "0",  # the order of a set is the same in every worker
    "PYTHONFAULTHANDLER": "",
    # Otherwise glibc returns each block's arrays to the system, and the next block faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_SPARE_SECONDS = 120
# Linux kills a child when the thread that started it ends, so one lasting thread starts them all.
_starter = ThreadPoolExecutor(1, "mcstudy-starter")


class Child:
    def __init__(self) -> None:
        with tempfile.NamedTemporaryFile(prefix="mcstudy-", delete=False) as stream:
            stream.write(IDLE.to_bytes(8, sys.byteorder, signed=True) * RECORD_LENGTH)
            stream.flush()
            self._record = memoryview(mmap.mmap(stream.fileno(), 0)).cast("q")
        self._record_file = Path(stream.name)
        self._executor = ProcessPoolExecutor(
            1, env=_ENVIRONMENT, initializer=worker.start, initargs=(stream.name, os.getpid())
        )
        self._last: Future[Any] = Future()
        self._lock = threading.Lock()
        self.surroundings = _surroundings()
        self.modules_digest: str | None = None
        _starter.submit(self._start).result()

    def _start(self) -> None:
        if os.name == "posix":
            # Children inherit the mask, so Ctrl-C cannot hit one while it starts. The tracker would undo it.
            resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        # Dask's workers are daemons, which may not have children lest they outlive them; ours cannot.
        process = multiprocessing.current_process()
        was_daemon, process.daemon = process.daemon, False
        try:
            self.submit(worker.prepare)
        finally:
            process.daemon = was_daemon

    def submit(self, function: Any, *arguments: Any) -> Future[Any]:
        with self._lock:
            try:
                self._last = self._executor.submit(function, *arguments)
            except TerminatedWorkerError as error:
                self._last = Future()
                self._last.set_exception(error)
            return self._last

    def death(self, error: BaseException) -> Death:
        record, code = self._record, re.search(r"\((-?\d+)\)\}", str(error))
        function = None if record[FUNCTION] == IDLE else record[FUNCTION]
        site = record[NODE], record[REPLICATION], record[ROWS]
        return Death(int(code[1]) if code else None, record[SPAN], function, site)

    def close(self) -> None:
        with self._lock:
            # loky's thread fails if it is shut down before it has taken up the last call.
            deadline = time.monotonic() + 1
            while not (self._last.running() or self._last.done()) and time.monotonic() < deadline:
                time.sleep(0.001)
            self._executor.shutdown(kill_workers=True)
        with contextlib.suppress(OSError):
            self._record_file.unlink()


class Children:
    """The children of one job in this process. Another starts only when a task has waited for one."""

    def __init__(self, shipment: Shipment) -> None:
        self._shipment = shipment
        self._changed = threading.Condition()
        self._all: set[Child] = set()
        self._ready: list[tuple[Child, Future[Any]]] = []
        self._demand, self._closed = 0, False
        self.last_used = time.monotonic()

    def run(self, task: Task) -> Outcome:
        child, loading = self._borrow(task.patience)
        try:
            error = loading.result()
            outcome = Outcome(error=error) if error else child.submit(worker.perform, task).result()
        except TerminatedWorkerError as error:
            outcome = Outcome(death=child.death(error))
            child.close()
        with self._changed:
            self._demand, self.last_used = self._demand - 1, time.monotonic()
            if outcome.death:
                self._all.discard(child)
            else:
                child.modules_digest = "unknown" if outcome.error else child.modules_digest  # not to be kept
                self._ready.append((child, loading))
            self._changed.notify_all()
        return outcome

    def start(self, count: int) -> None:
        with self._changed:
            for _ in range(count):
                self._add_child()

    @property
    def is_busy(self) -> bool:
        return self._demand > 0

    def _borrow(self, patience: float) -> tuple[Child, Future[Any]]:
        start_at = time.monotonic() + patience
        with self._changed:
            self._demand += 1
            while not self._ready:
                if self._closed:
                    raise RuntimeError("the run has ended")
                wait = start_at - time.monotonic()
                if not self._all or (wait <= 0 and len(self._all) < self._demand):
                    self._add_child()
                else:
                    self._changed.wait(wait if wait > 0 else None)
            return self._ready.pop()

    def _add_child(self) -> None:
        child = _spare.take(self._shipment) or Child()
        child.modules_digest = self._shipment.program.modules_digest
        self._all.add(child)

        def announce(loading: Future[Any]) -> None:
            with self._changed:
                self._ready.append((child, loading))
                self._changed.notify_all()

        child.submit(worker.load, self._shipment).add_done_callback(announce)

    def close(self, keep_spare: bool = False) -> None:
        with self._changed:
            self._closed, closing = True, set(self._all)
            if keep_spare and self._ready and not self._demand and not self._ready[-1][1].exception():
                closing.remove(child := self._ready[-1][0])
                _spare.keep(child)
            self._ready.clear()
            self._changed.notify_all()
        for child in closing:
            child.close()


class _Spare:
    """One child kept for the next run, which then need not wait for Python and numba to start."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._expiry = threading.Timer(0, self.keep)

    def keep(self, child: Child | None = None) -> None:
        if old := self._exchange(child):
            old.close()

    def take(self, shipment: Shipment) -> Child | None:
        child = self._exchange(None)
        is_same_code = child and child.modules_digest in (None, shipment.program.modules_digest)
        if child and not (is_same_code and child.surroundings == _surroundings()):
            child.close()
            return None
        return child

    def _exchange(self, child: Child | None) -> Child | None:
        with self._lock:
            self._expiry.cancel()
            if child:
                self._expiry = threading.Timer(_SPARE_SECONDS, self.keep)
                self._expiry.daemon = True
                self._expiry.start()
            old, self._child = self._child, child
            return old


_spare = _Spare()
discard_spare = _spare.keep


def start_spare(compiler: bool) -> None:
    """Start the first child now, while this process reads the config."""
    child = Child()
    child.submit(worker.prepare, compiler)
    _spare.keep(child)


def _surroundings() -> Any:
    return Path.cwd(), list(sys.path), dict(os.environ)
