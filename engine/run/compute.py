"""Doing one task: spans of replications in, parts out."""

import collections
import dataclasses
import json
import pickle
import sys
import time
from collections.abc import Iterator
from typing import Any

import joblib

from mcstudy.errors import StudyError
from mcstudy.kinds import texts_in
from mcstudy.random import global_state
from mcstudy.run.calls import SPAN, Caller
from mcstudy.run.collect import Collected, calls_for, labels_of_failures, with_trouble_apart
from mcstudy.run.scenario import Scenario
from mcstudy.run.slips import check_for_slips, covering
from mcstudy.run.tabulate import tabulate
from mcstudy.run.tasks import Outcome, Progress, Span, Task
from mcstudy.store.part import Header, Part, joined, layout_for
from mcstudy.study.program import Program
from mcstudy.study.wiring import wire

MOST_ROWS = 1 << 20  # in one task
_ENCODE_FROM_ROWS = 50_000
_PLAIN_SECONDS = 0.005  # between looks at the clock; it also bounds the data sets held at once


class Computer:
    """A loaded study, and the last scenarios' setups and truths."""

    def __init__(self, program: Program, record: Any) -> None:
        self.program, self.record = program, record
        self.wiring = wire(program.load())
        self._modules_seen, self._is_checked = 0, False
        self._has_targets = program.mentions("target")
        self._scenarios: dict[tuple[int, str], Scenario] = {}
        self._global_generators: frozenset[str] = frozenset()
        self._own_generators: dict[Any, tuple[str, bytes]] = {}
        self._watch_own_generators()
        if any(each.takes_rng and each.function.vectorized for each in self.wiring.functions.values()):
            import numba  # noqa: F401  (now, so that its global generator is watched from the start)

    def compute(self, task: Task) -> Outcome:
        """Seeding the global generators for every call is slow, so it starts once one is seen to move."""
        self._global_generators |= task.global_generators
        while True:
            before = global_state.scrambled_states()
            caller = Caller(self.record, task.deaths, task.job.timeout, self._global_generators)
            with caller.active(), joblib.parallel_config("sequential"):
                outcome = self._check(task, caller) if task.check_only else self._spans(task, caller)
            self._refuse_own_generators()
            if len(sys.modules) != self._modules_seen:
                self.program.refuse_unseen_modules()
                self._modules_seen = len(sys.modules)
                if self._watch_own_generators():  # in a module that a function imported
                    self._scenarios.clear()
                    continue
            moved = {name for name, state in global_state.states().items() if before.get(name) != state}
            if moved <= self._global_generators:
                outcome.global_generators = self._global_generators
                self._is_checked |= task.check_only
                return outcome
            self._global_generators |= moved & before.keys()
            self._scenarios.clear()

    def _watch_own_generators(self) -> bool:
        """Whether there are new ones."""
        functions = [each.function.python for each in self.wiring.functions.values()]
        namespaces = [getattr(function, "__globals__", {}) for function in functions]
        namespaces += [vars(sys.modules[name]) for name in self.program.modules if name in sys.modules]
        found = global_state.own_generators({id(each): each for each in namespaces}.values())
        new = {
            each: (name, pickle.dumps(each))
            for each, name in found.items()
            if each not in self._own_generators
        }
        self._own_generators |= new
        return bool(new)

    def _refuse_own_generators(self) -> None:
        for generator, (name, state) in self._own_generators.items():
            if pickle.dumps(generator) != state:
                raise StudyError(
                    f"the study draws from a generator in its global variable `{name}`, and every worker "
                    "would repeat those draws; give the function an argument named `rng`, and draw from that"
                )

    def _scenario(self, task: Task, caller: Caller, index: int) -> Scenario:
        span, self.record[SPAN] = task.spans[index], index
        scenario = self._scenarios.pop((span.seed, span.scenario), None)
        scenario = scenario or Scenario(self.wiring, span.seed, span.scenario, {}, caller)
        scenario.caller, scenario.files = caller, {name: file.path for name, file in task.files.items()}
        self._scenarios = dict(list(self._scenarios.items())[-1:]) | {(span.seed, span.scenario): scenario}
        return scenario

    def _check(self, task: Task, caller: Caller) -> Outcome:
        for index, span in enumerate(() if self._is_checked else task.spans):
            scenario = self._scenario(task, caller, index)
            for method, variants in span.variants.items():
                nodes = [call.node for call in calls_for(scenario, {method: variants})]
                check_for_slips(scenario, covering(nodes, lambda node: node.values))
            scenario.enter(range(0))
        return Outcome()

    def _spans(self, task: Task, caller: Caller) -> Outcome:
        outcome, deadline, rows = Outcome(), time.perf_counter() + task.seconds, 0
        parts: dict[str, list[Part]] = {}
        for index, span in enumerate(task.spans):
            started = time.perf_counter()
            if index and (started > deadline or rows >= MOST_ROWS):
                break
            scenario = self._scenario(task, caller, index)
            calls = list(calls_for(scenario, span.variants))
            reached, in_blocks = _advance(scenario, calls, span, deadline, MOST_ROWS - rows)
            own = list(self._parts(task, scenario, calls, range(span.start, reached)))
            for part in own:
                parts.setdefault(part.header.origin, []).append(part)
            seconds, own_rows = time.perf_counter() - started, sum(map(len, own))
            rows += own_rows
            outcome.progress.append(
                Progress(reached, seconds, own_rows, scenario.blocks if in_blocks > seconds / 5 else None)
            )
            if reached < span.stop:
                break
        outcome.parts = [self._packed(joined(group), task) for group in parts.values()]
        return outcome

    def _parts(self, task: Task, scenario: Scenario, calls: list[Collected], done: range) -> Iterator[Part]:
        spent: dict[str, float] = collections.defaultdict(float)
        for call in calls:
            spent[call.node.wired.function.name] += call.node.seconds
            call.node.seconds = 0.0
        for call in (own for each in calls for own in with_trouble_apart(scenario, each, done)):
            seconds = spent.pop(call.node.wired.function.name, 0.0)
            method = call.node.wired.function.name
            labels = labels_of_failures(scenario, call) if call.errors and self._has_targets else (None,)
            named = set(texts_in([scenario.values, *map(json.loads, call.variants)])) if task.files else set()
            files = {name: task.files[name].digest for name in sorted(named) if name in task.files}
            template = Header(method, task.job.fingerprints[method], files, [], {}, {}, seconds)
            yield tabulate(scenario, call, done, labels, template)

    def _packed(self, part: Part, task: Task) -> Any:
        """A large part is encoded here, so that the parent has only to place its bytes."""
        if part.header.traceback:
            traceback = self.program.with_original_paths(part.header.traceback)
            part = dataclasses.replace(part, header=dataclasses.replace(part.header, traceback=traceback))
        if len(part) < _ENCODE_FROM_ROWS:
            return part
        from mcstudy.store.parquet import encode

        parameters = {name: task.layout[name] for name in self.wiring.parameter_names}
        return encode(part, layout_for(parameters, [part.header], task.layout))


def _advance(
    scenario: Scenario, calls: list[Collected], span: Span, deadline: float, rows: int
) -> tuple[int, float]:
    """Gather until the span, time or rows run out; returns how far, and the seconds in whole blocks."""
    vectorized = [call for call in calls if call.node.wired.function.vectorized]
    plain = [call for call in calls if not call.node.wired.function.vectorized]
    nodes, clock = [call.node for call in calls], time.perf_counter
    whole = list(dict.fromkeys(node for each in nodes for node in each.vectorized()))
    reached, stop, step, in_blocks = span.start, span.stop, 1, 0.0
    while reached < stop:
        started = clock()
        scenario.enter_around(reached, nodes, step)
        end = min(scenario.block.stop, stop)
        for node in whole if plain else ():
            scenario.evaluate(node, scenario.block)
        for call in vectorized:
            call.gather(scenario, range(reached, end))
        now = clock()
        in_blocks += now - started if whole else 0
        # Leaving a block early means computing it again, so a slow one earns as much time again.
        leave = max(deadline, now + (now - started))
        while plain and reached < end:
            piece, started = range(reached, min(reached + step, end)), now
            for call in plain:
                call.gather(scenario, piece)
            reached, now = piece.stop, clock()
            step = max(1, min(4 * step, int(len(piece) * _PLAIN_SECONDS / max(now - started, 1e-9))))
            if now > leave:
                return reached, in_blocks
        reached = end
        if now > deadline or (reached - span.start) * sum([call.rows_each for call in calls]) >= rows:
            break
    return reached, in_blocks
