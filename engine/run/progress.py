"""Telling the user what a run is doing: a bar on a terminal, plain lines in a log."""

import datetime
import sys
import time
from typing import Any

from mcstudy.errors import printable

_BAR_AFTER, _FIRST_LINE_AFTER, _LONGEST_BETWEEN_LINES = 0.5, 2.0, 60.0
_UNITS = ((3600, "h"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    """To three digits, in the unit that suits it."""
    scale, unit = next((each for each in _UNITS if seconds >= each[0]), _UNITS[-1])
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


class ProgressReport:
    """Work is counted in replications × variants."""

    def __init__(self, name: str) -> None:
        self._name, self._started = name, time.monotonic()
        self._next_line, self._first = _FIRST_LINE_AFTER, (0.0, 0)
        self._bar: Any = None
        self.total = self.done = 0

    def advance(self, amount: int) -> None:
        elapsed = time.monotonic() - self._started
        if amount and not self.done:
            self._first = elapsed, amount  # start-up says nothing about the pace
        self.done += amount
        if not self.total or self.done >= self.total:
            return
        if sys.stderr.isatty() and elapsed > _BAR_AFTER:
            self._bar = self._bar or self._start_bar()
            self._bar.update(0, total=self.total, completed=self.done, left=self._left(elapsed))
        elif elapsed >= self._next_line:
            self._next_line = elapsed + min(elapsed, _LONGEST_BETWEEN_LINES)
            share = 100 * self.done // self.total
            note(f"{self._name}: {share}% after {_clock(elapsed)}{self._left(elapsed, ', ')}")

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _left(self, elapsed: float, prefix: str = "") -> str:
        since, amount = self._first
        if self.done == amount:
            return ""
        return f"{prefix}{_clock((elapsed - since) * (self.total - self.done) / (self.done - amount))} left"

    def _start_bar(self) -> Any:
        from rich import progress
        from rich.console import Console

        columns = [progress.TextColumn("{task.description}", markup=False), progress.BarColumn()]
        columns += [progress.TaskProgressColumn(), progress.TextColumn("{task.fields[left]}")]
        bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
        bar.add_task(self._name, left="")
        bar.start()
        return bar


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, 1e10))))
