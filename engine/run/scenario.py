"""Evaluating a study's functions for one scenario, slicing and stacking between plain and vectorized."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import mcstudy.random
from mcstudy.errors import StudyError
from mcstudy.kinds import canonical
from mcstudy.random.global_state import GENERATOR_TYPES
from mcstudy.random.plain import PlainStream, stream_key
from mcstudy.run.blocks import Blocks, block_limit
from mcstudy.run.calls import Caller, Node
from mcstudy.run.tasks import Failure
from mcstudy.study import values
from mcstudy.study.outputs import BadOutput, Outputs, block_outputs
from mcstudy.study.values import NotABlock, Ragged, own_copy, read_only, take
from mcstudy.study.wiring import Wired, Wiring

_NONE: Any = object()
_SIZING_TRIES = 8


@dataclass
class Result:
    """What a function gave, in one of three forms, and the replications where it failed or warned."""

    shared: Any = _NONE  # a setup's value
    stacked: Any = _NONE  # the whole block's
    each: dict[int, Any] = field(default_factory=dict)
    errors: dict[int, Failure] = field(default_factory=dict)
    warnings: dict[int, tuple[str, ...]] = field(default_factory=dict)


class Scenario:
    def __init__(
        self, wiring: Wiring, seed: int, text: str, files: Mapping[str, str], caller: Caller
    ) -> None:
        self.wiring, self.seed, self.text, self.files, self.caller = wiring, seed, text, files, caller
        self.values = json.loads(text)
        every = wiring.every
        self.group_size: int | None = self.values[every] if isinstance(every, str) else every
        self.block = range(0)
        self._blocks: Blocks | None = None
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

    @property
    def blocks(self) -> Blocks:
        if self._blocks is None:
            self._blocks = Blocks(block_limit(self._data_size(), self.wiring.block_size), self.group_size)
        return self._blocks

    def _data_size(self) -> int:
        """The most values in one array that the generator draws or returns for one replication."""
        if self.wiring.generator is None:
            return 100
        node = self.node(self.wiring.generator, {})
        for replication in range(_SIZING_TRIES):
            self.enter(range(replication, replication + 1))
            draws: list[int] = []
            if node.wired.function.vectorized:
                from mcstudy.run.sizing import measuring

                result = self._vectorized(node, measuring(draws))
            else:
                result = self.evaluate(node, self.block)
            if not result.errors:
                data = result.each[replication] if result.each else result.stacked
                sizes = [getattr(leaf, "size", 1) for leaf in values.leaves(data)]
                return max([*draws, len(sizes), *(size for size in sizes if isinstance(size, int))])
        return 1000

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
            result = result or self._vectorized(node)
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
            value = next((value for value, _ in inputs.values() if isinstance(value, Failure)), _NONE)
            if value is _NONE:
                sources = {name: Result(shared=value) for name, (value, _) in inputs.items()}
                with self.caller.running(node, 1):
                    if node.wired.function.vectorized:
                        value = self.caller.call(node, group, self._block_arguments(node, sources, 1))
                        value = (
                            value if isinstance(value, Failure) else take(self._checked(node, value, 1), 0)
                        )
                    else:
                        value = self.caller.call(node, group, self._row_arguments(node, sources))
                warned += self._signed(node)
                if any(isinstance(leaf, GENERATOR_TYPES) for leaf in values.leaves(value)):
                    raise StudyError(
                        f"{node.wired.function.place} returned a random generator, which would repeat the "
                        "same draws in every replication; give its users an argument named `rng`"
                    )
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
            for replication in replications if source.errors or source.warnings else ():
                if replication in source.errors:
                    result.errors.setdefault(replication, source.errors[replication])
                if replication in source.warnings:
                    self._warn(result, replication, source.warnings[replication])
        return sources

    def _plain(self, node: Node, replications: range, result: Result) -> Result:
        arguments = self._row_arguments(node, self._inputs(node, replications, result))
        caller, each, errors = self.caller, result.each, result.errors
        with caller.running(node, 1):
            for replication in replications:
                if replication in each or replication in errors:
                    continue
                value = caller.call(node, replication, arguments)
                if type(value) is Failure:
                    errors[replication] = value
                else:  # copied, since a function may fill the same buffer again
                    each[replication] = value if isinstance(value, float) else own_copy(value)
                if caller.warned:
                    self._warn(result, replication, self._signed(node))
        return result

    def _row_arguments(self, node: Node, sources: dict[str, Result]) -> Callable[[int], dict[str, Any]]:
        fixed, stream, first = node.arguments, node.stream, self.block.start
        mutable = [name for name, value in fixed.items() if not isinstance(value, values.SCALARS)]

        def arguments(replication: int) -> dict[str, Any]:
            given = fixed.copy()
            for name in mutable:
                given[name] = own_copy(given[name])
            for name, source in sources.items():
                if source.each:
                    given[name] = own_copy(source.each[replication])
                elif source.shared is _NONE:
                    given[name] = own_copy(take(source.stacked, replication - first))
                else:
                    given[name] = read_only(source.shared)
            if stream:
                given["rng"] = stream.at(replication)
            return given

        return arguments

    def _block_arguments(
        self, node: Node, sources: dict[str, Result], rows: int, generator: Any = None
    ) -> Callable[[int], dict[str, Any]]:
        def arguments(first: int) -> dict[str, Any]:
            given = read_only(node.arguments)
            for name, source in sources.items():
                if source.shared is not _NONE:
                    value = source.shared
                elif source.stacked is _NONE:
                    value = self._stacked(node, name, source, range(first, first + rows))
                elif rows == len(self.block):
                    value = source.stacked
                else:
                    value = take(
                        source.stacked, slice(first - self.block.start, first - self.block.start + rows)
                    )
                given[name] = read_only(value)
            if node.wired.takes_rng:
                given["rng"] = (generator or mcstudy.random.BlockGenerator)(node.key, first, rows)
            return given

        return arguments

    def _stacked(self, node: Node, name: str, source: Result, replications: range) -> Any:
        # A failed row is filled with a good one, to keep the block's size; its result is discarded.
        filler = next(iter(source.each.values()))
        try:
            block = values.stack([source.each.get(replication, filler) for replication in replications])
        except NotABlock as problem:
            raise StudyError(
                f"{node.wired.function.place} is vectorized, but `{name}` holds {problem}"
            ) from None
        if replications == self.block:
            source.stacked = block
        return block

    def call_block(self, node: Node, replications: range, generator: Any = None) -> Any:
        """A vectorized function on any part of the block: a checked value or a Failure."""
        sources = {name: self.evaluate(source, self.block) for name, source in node.inputs.items()}
        rows = len(replications)
        with self.caller.running(node, rows):
            value = self.caller.call(
                node, replications.start, self._block_arguments(node, sources, rows, generator)
            )
        return value if type(value) is Failure else self._checked(node, value, rows)

    def _vectorized(self, node: Node, generator: Any = None) -> Result:
        result, block, failure = Result(), self.block, None
        self._inputs(node, block, result)
        if len(result.errors) == len(block):
            return result
        try:
            value = self.call_block(node, block, generator)
        except Ragged:
            pass
        else:
            if type(value) is Failure:
                failure = value
            else:
                result.stacked = value
                if not self.caller.warned:
                    return result
        self._row_by_row(node, result, value if len(block) == 1 else _NONE)
        if failure and not result.errors and self._is_slip(node, failure):
            raise StudyError(
                f"{node.wired.function.place} is vectorized and works on one replication, but not on a "
                f"block of {len(block)} ({failure.message}); is `[..., None]` or `axis=-1` missing?"
            )
        return result

    def _is_slip(self, node: Node, failure: Failure) -> bool:
        """Running out of memory or time is no slip: the rows fit one at a time."""
        died = (node.identity, self.block.start, len(self.block)) in self.caller.deaths
        return not died and "MemoryError" not in failure.message

    def _row_by_row(self, node: Node, result: Result, known: Any) -> None:
        """Find the rows that failed or warned. If the block only warned, its values stand."""
        for replication in self.block:
            if replication in result.errors:
                continue
            value = self.call_block(node, range(replication, replication + 1)) if known is _NONE else known
            if self.caller.warned:
                self._warn(result, replication, self._signed(node))
            if result.stacked is not _NONE:
                continue
            if type(value) is Failure:
                result.errors[replication] = value
            else:
                result.each[replication] = value if isinstance(value, Outputs) else own_copy(take(value, 0))

    def _checked(self, node: Node, value: Any, rows: int) -> Any:
        try:
            if node.wired.function.role == "method":
                return block_outputs(value, rows, node.grid)
            values.check_block(value, rows)
        except (BadOutput, NotABlock) as problem:
            raise StudyError(f"{node.wired.function.place} returned {problem}") from None
        return value

    def _signed(self, node: Node) -> tuple[str, ...]:
        function = node.wired.function
        prefix = "" if function.role == "method" else f"{function.name}: "
        return tuple(prefix + text for text in self.caller.warned)

    @staticmethod
    def _warn(result: Result, replication: int, texts: tuple[str, ...]) -> None:
        result.warnings[replication] = tuple(dict.fromkeys(result.warnings.get(replication, ()) + texts))
