"""Gathering one method's outputs over a span of replications."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcstudy.errors import StudyError
from mcstudy.kinds import canonical
from mcstudy.run.calls import Node
from mcstudy.run.handover import rows_of
from mcstudy.run.scenario import Scenario
from mcstudy.run.tasks import Failure, Variants
from mcstudy.study.outputs import BadOutput, Label, Outputs, is_no_result, plain_outputs
from mcstudy.study.parameters import REQUIRED

NOT_FINITE = "the estimate is not finite"
_LABEL_TRIES = 32


@dataclass
class Collected:
    """One call of a method for each replication; with Grid parameters it serves several variants."""

    node: Node
    variants: dict[str, int]  # each one's position on the flattened Grid axes
    truth_nodes: list[Node | None]  # by variant
    pieces: list[tuple[Sequence[int], Outputs]] = field(default_factory=list)
    errors: dict[int, Failure] = field(default_factory=dict)
    warnings: dict[int, tuple[str, ...]] = field(default_factory=dict)
    truths: dict[int, list[Any]] = field(default_factory=dict)  # by group, then variant
    rows_each: int = 1

    def gather(self, scenario: Scenario, replications: range) -> None:
        """Evaluate `replications`, which lie in the block that `scenario` has entered."""
        result = scenario.evaluate(self.node, replications)
        for found, kept in ((result.errors, self.errors), (result.warnings, self.warnings)):
            if found:
                kept.update({r: found[r] for r in replications if r in found})  # type: ignore[misc]
        if isinstance(result.stacked, Outputs):
            self.pieces.append((replications, rows_of(result.stacked, replications, scenario.block)))
        elif self.node.wired.function.vectorized:
            self.pieces += [([r], result.each[r]) for r in replications if r in result.each]
        elif replications == scenario.block:
            self._gather_plain(result.each.copy())
        else:
            self._gather_plain({r: result.each[r] for r in replications if r in result.each})
        if self.pieces:
            self.rows_each = len(self.variants) * (len(self.pieces[-1][1].labels) or 1)
        truth = scenario.wiring.truth
        group = scenario.group_of(replications.start) if truth and truth.grouped else 0
        if group not in self.truths:
            self.truths[group] = [node and _true_value(scenario, node, group) for node in self.truth_nodes]

    def _gather_plain(self, returned: dict[int, Any]) -> None:
        name = self.node.wired.function.name
        for replication in [r for r, value in returned.items() if is_no_result(value)]:
            is_none = returned.pop(replication) is None
            self.errors[replication] = Failure(
                name, "the method returned None" if is_none else f"{NOT_FINITE}: nan"
            )
        try:
            self.pieces += plain_outputs(returned, self.node.grid)
        except BadOutput as problem:
            raise StudyError(f"{self.node.wired.function.place} returned {problem}") from None


def calls_for(scenario: Scenario, variants: Variants) -> Iterator[Collected]:
    wiring = scenario.wiring
    for method, texts in variants.items():
        wired = wiring.functions[method]
        grids = [name for name, parameter in wired.parameters.items() if parameter.grid]
        alike: dict[str, dict[str, dict[str, Any]]] = {}
        for text in texts:
            variant = json.loads(text)
            fixed = (
                canonical({name: value for name, value in variant.items() if name not in grids})
                if grids
                else text
            )
            alike.setdefault(fixed, {})[text] = variant
        for fixed, group in alike.items():
            positions, axes = dict.fromkeys(group, 0), {}
            for name in grids:
                axis = {repr(each[name]): each[name] for each in group.values()}
                index = {key: i for i, key in enumerate(axis)}
                positions = {t: at * len(axis) + index[repr(group[t][name])] for t, at in positions.items()}
                axes[name] = list(axis.values())
            node = scenario.node(wired, json.loads(fixed) | axes)
            yield Collected(node, positions, [_truth_node(scenario, variant) for variant in group.values()])


def with_trouble_apart(scenario: Scenario, call: Collected, replications: range) -> list[Collected]:
    """Where a Grid call raised or warned, ask each variant alone: one bad value must not fail the rest."""
    functions = scenario.wiring.functions
    failed = {
        r for r, f in call.errors.items() if any(p.grid for p in functions[f.function].parameters.values())
    }
    troubled = sorted(r for r in failed | call.warnings.keys() if r in replications)
    if len(call.variants) == 1 or not troubled:
        return [call]
    method = call.node.wired.function.name
    apart = [next(calls_for(scenario, {method: (variant,)})) for variant in call.variants]
    for replication in troubled:
        scenario.enter_around(replication, [call.node], 1)
        for own in apart:
            found = Collected(own.node, own.variants, [])
            found.gather(scenario, range(replication, replication + 1))
            own.warnings |= found.warnings
            if replication in failed:  # where it only warned, its values stand
                own.errors |= found.errors
                own.pieces += found.pieces
    for i, (own, position) in enumerate(zip(apart, call.variants.values(), strict=True)):
        own.errors |= {r: failure for r, failure in call.errors.items() if r not in failed}
        own.truths = {group: truths[i : i + 1] for group, truths in call.truths.items()}
        own.pieces += [(where, outputs.of_variant(position)) for where, outputs in call.pieces]
    return apart


def labels_of_failures(scenario: Scenario, failed: Collected) -> tuple[Label, ...]:
    """A failed call gets a row for each target of the first replication that works, whoever computes it."""
    probe = Collected(failed.node, failed.variants, [])
    for replication in range(_LABEL_TRIES):
        scenario.enter_around(replication, [failed.node], 1)
        probe.gather(scenario, range(replication, replication + 1))
        if probe.pieces and replication not in probe.errors:
            return probe.pieces[-1][1].row_labels
    return (None,)


def _truth_node(scenario: Scenario, variant: dict[str, Any]) -> Node | None:
    """None for a method that lacks a parameter which the truth needs."""
    truth = scenario.wiring.truth
    if truth is None:
        return None
    lacking = {
        name: each
        for name, each in truth.named.items()
        if name not in variant and name not in scenario.values
    }
    if any(each.default is REQUIRED for each in lacking.values()):
        return None
    return scenario.node(truth, variant | {name: each.coerce(each.default) for name, each in lacking.items()})


def _true_value(scenario: Scenario, node: Node, group: int) -> Any:
    value, _ = scenario.once(node, group)
    if not isinstance(value, Failure):
        return value
    if value.function != node.wired.function.name:  # a setup failed, which its users' rows record
        return math.nan
    place = scenario.caller.places.get(value, f"{node.wired.function.place}: {value.message}")
    raise StudyError(f"the truth failed at {scenario.text}: {place}")
