"""What a function is handed: its inputs' results, sliced if it is plain and stacked if vectorized."""

from dataclasses import dataclass, field
from typing import Any

import mcstudy.random
from mcstudy.errors import StudyError
from mcstudy.run.calls import Arguments, Node
from mcstudy.run.tasks import Failure
from mcstudy.study.values import SCALARS, NotABlock, own_copy, read_only, stack, take

ABSENT: Any = object()


@dataclass(slots=True)
class Result:
    """What a function gave, in one of three forms, and the replications where it failed or warned."""

    shared: Any = ABSENT  # a setup's value
    stacked: Any = ABSENT  # the whole block's
    each: dict[int, Any] = field(default_factory=dict)
    errors: dict[int, Failure] = field(default_factory=dict)
    warnings: dict[int, tuple[str, ...]] = field(default_factory=dict)

    def warn(self, replication: int, texts: tuple[str, ...]) -> None:
        self.warnings[replication] = tuple(dict.fromkeys(self.warnings.get(replication, ()) + texts))

    def inherit(self, source: "Result", replications: range) -> None:
        """An input's failures and warnings are its user's too."""
        for replication in replications if source.errors or source.warnings else ():
            if replication in source.errors:
                self.errors.setdefault(replication, source.errors[replication])
            if replication in source.warnings:
                self.warn(replication, source.warnings[replication])

    def row(self, replication: int, block: range) -> Any:
        """A copy of one replication's value."""
        if self.each:
            return own_copy(self.each[replication])
        if self.shared is ABSENT:
            return own_copy(take(self.stacked, replication - block.start))
        return read_only(self.shared)

    def rows(self, replications: range, block: range) -> Any:
        """The values of `replications`, as a block."""
        if self.shared is not ABSENT:
            return self.shared
        if self.stacked is not ABSENT:
            return rows_of(self.stacked, replications, block)
        # A failed row is filled with a good one, to keep the block's size; its result is discarded.
        filler = next(iter(self.each.values()))
        stacked = stack([self.each.get(replication, filler) for replication in replications])
        if replications == block:
            self.stacked = stacked
        return stacked


def rows_of(stacked: Any, replications: range, block: range) -> Any:
    if replications == block:
        return stacked
    return take(stacked, slice(replications.start - block.start, replications.stop - block.start))


def row_arguments(node: Node, sources: dict[str, Result], block: range) -> Arguments:
    fixed, stream = node.arguments, node.stream
    mutable = [name for name, value in fixed.items() if not isinstance(value, SCALARS)]
    inputs = list(sources.items())

    def arguments(replication: int) -> dict[str, Any]:
        given = fixed.copy()
        for name in mutable:
            given[name] = own_copy(given[name])
        for name, source in inputs:
            given[name] = source.row(replication, block)
        if stream:
            given["rng"] = stream.at(replication)
        return given

    return arguments


def block_arguments(
    node: Node, sources: dict[str, Result], block: range, rows: int, generator: Any = None
) -> Arguments:
    def arguments(first: int) -> dict[str, Any]:
        given = read_only(node.arguments)
        for name, source in sources.items():
            try:
                given[name] = read_only(source.rows(range(first, first + rows), block))
            except NotABlock as problem:
                place = node.wired.function.place
                raise StudyError(f"{place} is vectorized, but `{name}` holds {problem}") from None
        if node.wired.takes_rng:
            given["rng"] = (generator or mcstudy.random.BlockGenerator)(node.key, first, rows)
        return given

    return arguments
