"""Evaluating a study's functions for one scenario, a block of replications at a time."""

import functools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from mcstudy.errors import StudyError
from mcstudy.kinds import canonical
from mcstudy.random.plain import PlainStream, stream_key
from mcstudy.run.blocks import Blocks, blocks_for
from mcstudy.run.calls import Caller, Node
from mcstudy.run.handover import ABSENT, Result, block_arguments, row_arguments
from mcstudy.run.sizing import data_size
from mcstudy.run.tasks import Failure
from mcstudy.study.outputs import BadOutput, Outputs, block_outputs
from mcstudy.study.values import NotABlock, Ragged, check_block, own_copy, take, with_new_generators
from mcstudy.study.wiring import Wired, Wiring

_FEW_ROWS = 8


class Scenario:
    def __init__(
        self, wiring: Wiring, seed: int, text: str, files: Mapping[str, str], caller: Caller
    ) -> None:
        self.wiring, self.seed, self.text, self.files, self.caller = wiring, seed, text, files, caller
        self.values = json.loads(text)
        every = wiring.every
        self.group_size: int | None = self.values[every] if isinstance(every, str) else every
        self.block = range(0)
        self._nodes: dict[str, Node] = {}
        self._results: dict[Node, Result] = {}
        self._once: dict[tuple[Node, int], Any] = {}
        self._stream_text = self._streams_depend_on(self.values, wiring.scenario)

    def node(self, wired: Wired, variant: Mapping[str, Any]) -> Node:
        """`variant` holds a list for each Grid parameter."""
        given = {**self.values, **variant}
        own = {name: given[name] for name in wired.parameters}
        name, role = wired.function.name, wired.function.role
        label = name + canonical(own)
        if label not in self._nodes:
            schemas = {**wired.parameters, **self.wiring.scenario}
            stream_text = self._streams_depend_on(own, schemas) if role == "setup" else self._stream_text
            key = stream_key(self.seed, stream_text, {"generate": "data", "truth": "truth"}.get(role, name))
            self._nodes[label] = Node(
                wired,
                number=list(self.wiring.functions).index(name),
                identity=stream_key(self.seed, self.text, label) >> 1,
                key=key,
                values=own,
                arguments={each: schemas[each].argument(own[each], self.files) for each in wired.named},
                inputs={argument: self.node(source, variant) for argument, source in wired.inputs.items()},
                stream=PlainStream(key) if wired.takes_rng and not wired.function.vectorized else None,
                grid=tuple(len(own[each]) for each, schema in wired.parameters.items() if schema.grid),
            )
        return self._nodes[label]

    @staticmethod
    def _streams_depend_on(given: Mapping[str, Any], schemas: Mapping[str, Any]) -> str:
        """Where a file happens to be must not change the draws."""
        return canonical({name: value for name, value in given.items() if not schemas[name].is_path})

    @functools.cached_property
    def data_size(self) -> int:
        return data_size(self)

    @functools.cached_property
    def blocks(self) -> Blocks:
        return blocks_for(self.data_size, self.wiring.block_size, self.group_size)

    def enter(self, block: range) -> None:
        if block != self.block:
            self.block, self._results = block, {}

    def enter_around(self, replication: int, nodes: Iterable[Node], plain_rows: int) -> None:
        """Enter the block of `replication`; where `nodes` are plain throughout, any short range will do."""
        if any(node.wired.needs_blocks for node in nodes):
            self.enter(self.blocks.around(replication))
        else:
            left_in_group = self.group_size - replication % self.group_size if self.group_size else plain_rows
            self.enter(range(replication, replication + min(plain_rows, left_in_group)))

    def group_of(self, replication: int) -> int:
        return replication // self.group_size if self.group_size else 0

    def evaluate(self, node: Node, replications: range) -> Result:
        """A result that covers `replications`, which lie in the block that was entered."""
        function, result = node.wired.function, self._results.get(node)
        if function.role == "setup":
            result = result or self._setup(node)
        elif function.vectorized:
            result = result or self.evaluate_block(node)
        elif result is None or len(result.each) + len(result.errors) < len(self.block):
            result = self._plain(node, replications, result or Result())
        self._results[node] = result
        return result

    def once(self, node: Node, group: int) -> tuple[Any, tuple[str, ...]]:
        """The value or Failure of a setup or the truth, and its warnings."""
        group = group if node.wired.grouped else 0
        if (node, group) not in self._once:
            inputs = {name: self.once(source, group) for name, source in node.inputs.items()}
            warned = tuple(text for _, texts in inputs.values() for text in texts)
            value = next((value for value, _ in inputs.values() if isinstance(value, Failure)), ABSENT)
            if value is ABSENT:
                sources = {name: Result(shared=value) for name, (value, _) in inputs.items()}
                if node.wired.function.vectorized:
                    value = self._call(node, sources, range(group, group + 1))
                    value = value if isinstance(value, Failure) else take(value, 0)
                else:
                    with self.caller.running(node, 1):
                        value = self.caller.call(node, group, row_arguments(node, sources, self.block))
                warned += self._signed(node)
                if node.wired.function.role == "setup" and type(value) is not Failure:
                    value = with_new_generators(value)
            for old in [key for key in self._once if key[0] is node]:
                del self._once[old]
            self._once[node, group] = value, warned
        return self._once[node, group]

    def _setup(self, node: Node) -> Result:
        value, warned = self.once(node, self.group_of(self.block.start))
        result = Result(shared=value, warnings=dict.fromkeys(self.block, warned) if warned else {})
        if isinstance(value, Failure):
            result.errors = dict.fromkeys(self.block, value)
        return result

    def _inputs(self, node: Node, replications: range, result: Result) -> dict[str, Result]:
        """Evaluate the inputs, passing their failures and warnings on to `result`."""
        sources = {name: self.evaluate(source, replications) for name, source in node.inputs.items()}
        for source in sources.values():
            result.inherit(source, replications)
        return sources

    def _plain(self, node: Node, replications: range, result: Result) -> Result:
        arguments = row_arguments(node, self._inputs(node, replications, result), self.block)
        caller, each, errors = self.caller, result.each, result.errors
        wanted = (
            [r for r in replications if r not in each and r not in errors] if each or errors else replications
        )
        with caller.running(node, 1):
            for replication, value in zip(wanted, caller.call_each(node, wanted, arguments), strict=True):
                if type(value) is Failure:
                    errors[replication] = value
                else:  # copied, since a function may fill the same buffer again
                    each[replication] = value if isinstance(value, float) else own_copy(value)
                if caller.warned:
                    result.warn(replication, self._signed(node))
        return result

    def call_block(self, node: Node, replications: range) -> Any:
        """A vectorized function on any part of the block: a checked value or a Failure."""
        return self._call(node, self._inputs(node, self.block, Result()), replications)

    def _call(
        self, node: Node, sources: dict[str, Result], replications: range, generator: Any = None
    ) -> Any:
        function, rows = node.wired.function, len(replications)
        with self.caller.running(node, rows):
            arguments = block_arguments(node, sources, self.block, rows, generator)
            value = self.caller.call(node, replications.start, arguments)
        if type(value) is Failure:
            return value
        try:
            if function.role == "method":
                return block_outputs(value, rows, node.grid)
            check_block(value, rows)
        except (BadOutput, NotABlock) as problem:
            raise StudyError(f"{function.place} returned {problem}") from None
        return value

    def evaluate_block(self, node: Node, generator: Any = None) -> Result:
        """A vectorized function on the whole block, and on its rows where that fails or warns."""
        result, block = Result(), self.block
        sources = self._inputs(node, block, result)
        if len(result.errors) == len(block):
            return result
        try:
            value = self._call(node, sources, block, generator)
        except Ragged:
            self._row_by_row(node, sources, result)
            return result
        if type(value) is not Failure:
            result.stacked = value
            if self.caller.warned:
                self._find_warned(node, sources, result, block)
        elif len(block) == 1:
            self._note_row(node, result, block.start, value)
        else:
            self._row_by_row(node, sources, result)
            if not result.errors and self._is_slip(node, value):
                raise StudyError(
                    f"{node.wired.function.place} is vectorized and works on one replication, but not on a "
                    f"block of {len(block)} ({value.message}); is `[..., None]` or `axis=-1` missing?"
                )
        return result

    def _is_slip(self, node: Node, failure: Failure) -> bool:
        """Running out of memory or time is no slip: the rows fit one at a time."""
        died = (node.identity, self.block.start, len(self.block)) in self.caller.deaths
        return not died and not failure.is_out_of_memory

    def _row_by_row(self, node: Node, sources: dict[str, Result], result: Result) -> None:
        for replication in self.block:
            if replication not in result.errors:
                value = self._call(node, sources, range(replication, replication + 1))
                self._note_row(node, result, replication, value)

    def _note_row(self, node: Node, result: Result, replication: int, value: Any) -> None:
        if self.caller.warned:
            result.warn(replication, self._signed(node))
        if type(value) is Failure:
            result.errors[replication] = value
        else:
            result.each[replication] = value if isinstance(value, Outputs) else own_copy(take(value, 0))

    def _find_warned(self, node: Node, sources: dict[str, Result], result: Result, warned: range) -> None:
        """Narrow a call that warned down to its rows; pieces that are silent need no closer look."""
        if len(warned) == 1:
            if self.caller.warned:
                result.warn(warned.start, self._signed(node))
            return
        size = math.isqrt(len(warned)) if len(warned) > _FEW_ROWS else 1
        for piece in (warned[i : i + size] for i in range(0, len(warned), size)):
            if any(replication not in result.errors for replication in piece):
                has_failed = type(self._call(node, sources, piece)) is Failure
                if has_failed or self.caller.warned:
                    self._find_warned(node, sources, result, piece)

    def _signed(self, node: Node) -> tuple[str, ...]:
        function = node.wired.function
        prefix = "" if function.role == "method" else f"{function.name}: "
        return tuple(prefix + text for text in self.caller.warned)
