"""One guarded call of a study's function: nothing that it raises, warns or sets reaches the next."""

import contextlib
import contextvars
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from dataclasses import dataclass
from typing import Any

from mcstudy.errors import StudyError, describe
from mcstudy.random import global_state, inside_study
from mcstudy.random.plain import PlainStream
from mcstudy.run import timer
from mcstudy.run.tasks import Failure, Site
from mcstudy.study.wiring import Wired
from mcstudy.tracebacks import located, user_traceback

# A worker's record of what it is doing, which the parent reads if it dies.
SPAN, FUNCTION, NODE, REPLICATION, ROWS = range(5)
RECORD_LENGTH = 5
IDLE = -1
Arguments = Callable[[int], dict[str, Any]]  # fresh ones, for the call that starts at this replication


@dataclass(eq=False)
class Node:
    """A function with its parameters fixed."""

    wired: Wired
    number: int  # its place in `Wiring.functions`
    identity: int
    key: int
    values: dict[str, Any]  # of all its parameters, as plain data
    arguments: dict[str, Any]
    inputs: dict[str, "Node"]
    stream: PlainStream | None = None
    seconds: float = 0.0
    grid: tuple[int, ...] = ()

    def vectorized(self) -> Iterator["Node"]:
        """Those of this node and its inputs that work on blocks, inputs first."""
        for source in self.inputs.values():
            yield from source.vectorized()
        if self.wired.function.vectorized and self.wired.needs_blocks:
            yield self


class Caller:
    def __init__(
        self,
        record: MutableSequence[int] | Any = None,
        deaths: dict[Site, Failure] | None = None,
        timeout: float | None = None,
        global_generators: frozenset[str] = frozenset(),
    ) -> None:
        self.record = [0] * RECORD_LENGTH if record is None else record
        self.deaths, self.timeout = deaths or {}, timeout
        self.warned: tuple[str, ...] = ()  # by the last call
        self.tracebacks: dict[Failure, str] = {}
        self.places: dict[Failure, str] = {}
        self._seed = global_state.seeder(global_generators) if global_generators else None
        self._caught: list[str] = []
        self._filters: list[Any] = []

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        limit = timer.excluding_compilation() if self.timeout else contextlib.nullcontext()
        with inside_study(), global_state.seeded_entropy(), limit, warnings.catch_warnings():
            warnings.simplefilter("always", append=True)
            warnings.showwarning = self._catch
            self._filters = list(warnings.filters)
            yield

    @contextlib.contextmanager
    def running(self, node: Node, rows: int) -> Iterator[None]:
        """Brackets the calls of `node`; its inputs must be ready."""
        record, started = self.record, time.perf_counter()
        record[NODE], record[ROWS], record[FUNCTION] = node.identity, rows, node.number
        try:
            yield
        finally:
            record[FUNCTION] = IDLE
            node.seconds += time.perf_counter() - started

    def call(self, node: Node, replication: int, arguments: Arguments) -> Any:
        """The function's result or a Failure."""
        return next(self.call_each(node, [replication], arguments))

    def call_each(self, node: Node, replications: Iterable[int], arguments: Arguments) -> Iterator[Any]:
        """As `call`, in a loop that looks everything up once: a cheap method takes only a microsecond."""
        record, deaths, seed, caught, filters = (
            self.record,
            self.deaths,
            self._seed,
            self._caught,
            self._filters,
        )
        function, loaded, copy_context = node.wired.function.call, sys.modules, contextvars.copy_context
        timeout = None if node.wired.function.role in ("setup", "truth") else self.timeout
        for replication in replications:
            self.warned = ()
            if deaths and (death := deaths.get((node.identity, replication, record[ROWS]))):
                yield death
                continue
            record[REPLICATION] = replication
            if seed:  # first, since copying an argument may make a generator
                seed(node.key, replication)
            given, modules = arguments(replication), len(loaded)
            if timeout:
                timer.start(timeout)
            try:
                value = copy_context().run(function, **given)  # NumPy keeps `seterr` in a context variable
            except BaseException as error:
                value = self.failed(node, replication, error)
            if timeout:
                timer.stop()
            if warnings.filters != filters:
                warnings.resetwarnings()
                warnings.filters.extend(filters)  # type: ignore[attr-defined]
            if caught:
                self.warned = tuple(dict.fromkeys(caught))
                caught.clear()
                if len(loaded) != modules:  # an import warns only once in a process, so it must not count
                    value = self.call(node, replication, arguments)
            yield value

    def failed(self, node: Node, replication: int, error: BaseException) -> Failure:
        function = node.wired.function
        is_first_data = function.role in ("setup", "generate") and (replication, self.record[ROWS]) == (0, 1)
        if is_first_data and isinstance(error, MemoryError):
            raise StudyError(f"one data set does not fit in memory at {node.values}: {located(error)}")
        failure = Failure(function.name, describe(error))
        if failure not in self.tracebacks and len(self.tracebacks) < 100:
            self.tracebacks[failure], self.places[failure] = user_traceback(error), located(error)
        return failure

    def _catch(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        # Compiler advice and unclosed files say nothing about the replication that they happen to meet.
        if not category.__module__.startswith("numba.") and category is not ResourceWarning:
            self._caught.append(describe(message))
