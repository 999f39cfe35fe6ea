"""What to make of a worker's death: a failed row, a second try, or giving up on a method."""

import collections
import signal
from collections.abc import Callable

from mcstudy.errors import StudyError
from mcstudy.run.tasks import Death, Failure, Site, Span, Variants
from mcstudy.study.wiring import Wiring

_UNEXPLAINED_LIMIT = 5
# Give up at this many deaths, if they are over this share of the replications.
_IN_ONE_SCENARIO = ((10, 0.8), (100, 0.05))
_IN_ALL = ((30, 0.8), (300, 0.05))
_DATA_TOO_LARGE = (2, 0.8)  # each try fills the machine's memory
_FROM_OUTSIDE = {"SIGKILL", "SIGTERM", "SIGHUP"}


class Casualties:
    def __init__(self, wiring: Wiring, timeout: float | None, note: Callable[[str], None]) -> None:
        self._wiring, self._timeout, self._note = wiring, timeout, note
        self.deaths: dict[str, dict[Site, Failure]] = collections.defaultdict(dict)  # by scenario
        self.given_up: dict[tuple[str | None, str], str] = {}  # by scenario (None for all) and method
        self._suspects: set[Site] = set()
        self._unexplained = 0
        self._killed: collections.Counter[tuple[str | None, str]] = collections.Counter()
        self._done: collections.Counter[str | None] = collections.Counter()

    def survived(self, span: Span, reached: int) -> None:
        self._unexplained = 0
        self._done[span.scenario] += reached - span.start
        self._done[None] += reached - span.start

    def died(self, death: Death, spans: list[Span]) -> None:
        cause = _signal_name(death.exit_code)
        if death.function is None:
            self._unexplained += 1
            if self._unexplained >= _UNEXPLAINED_LIMIT:
                raise StudyError(f"workers keep dying outside the study's functions: {self._message(death)}")
        elif cause in _FROM_OUTSIDE and death.site not in self._suspects:
            self._suspects.add(death.site)  # anyone may have sent it, so the call gets a second try
        elif death.site not in self.deaths[(span := spans[death.span]).scenario]:
            function = list(self._wiring.functions)[death.function]
            failure = Failure(function, self._message(death), self._timeout if cause == "SIGALRM" else None)
            self.deaths[span.scenario][death.site] = failure
            if death.site[2] == 1:  # a block that dies is tried row by row
                self._count(span, failure, max(0, death.site[1] - span.start), cause)

    def still_wanted(self, span: Span) -> Variants:
        if not self.given_up:
            return span.variants
        return {
            method: variants
            for method, variants in span.variants.items()
            if (span.scenario, method) not in self.given_up and (None, method) not in self.given_up
        }

    def _count(self, span: Span, failure: Failure, survived_in_task: int, cause: str | None) -> None:
        is_data = cause == "SIGKILL" and self._wiring.functions[failure.function].function.role == "generate"
        in_scenario = (*_IN_ONE_SCENARIO, _DATA_TOO_LARGE) if is_data else _IN_ONE_SCENARIO
        for scope, limits in ((span.scenario, in_scenario), (None, _IN_ALL)):
            self._killed[scope, failure.function] += 1
            killed, tried = self._killed[scope, failure.function], self._done[scope] + survived_in_task
            if any(killed >= count and killed > share * tried for count, share in limits):
                for method in self._wiring.variants:
                    if (
                        failure.function in self._wiring.functions[method].upstream
                        and (scope, method) not in self.given_up
                    ):
                        where = f" at {scope}" if scope not in (None, "{}") else ""
                        reason = f"{failure.function} ended {killed} workers ({failure.message})"
                        self.given_up[scope, method] = f"gave up on {method}{where}: {reason}"
                        self._note(self.given_up[scope, method])

    def _message(self, death: Death) -> str:
        cause = _signal_name(death.exit_code)
        if cause == "SIGALRM" and self._timeout:
            return f"timed out after {self._timeout:g} s"
        if cause is None:
            return f"the worker exited with code {death.exit_code}"
        hints = {"SIGKILL": " (out of memory?)", "SIGSEGV": " (segmentation fault)"}
        return f"the worker was killed by {cause}{hints.get(cause, '')}"


def _signal_name(exit_code: int | None) -> str | None:
    return next((each.name for each in signal.Signals if -each.value == exit_code), None)
