"""Turning a method's gathered outputs into rows: one for each variant, target and replication."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.errors import StudyError
from mcstudy.kinds import Kind, kind_of, widest
from mcstudy.rows import (
    IDENTITY_COLUMNS,
    MEASURED_OUTPUTS,
    MESSAGE_COLUMNS,
    TRUTH_COLUMNS,
    impossible_intervals,
)
from mcstudy.run.collect import NOT_FINITE, Collected
from mcstudy.run.scenario import Scenario
from mcstudy.store.part import Header, Part, Segment, merged_kinds
from mcstudy.store.texts import NULL, Texts
from mcstudy.study.outputs import BadOutput, Label, Outputs, true_values

_RESERVED = {*IDENTITY_COLUMNS, *MESSAGE_COLUMNS, "truth_mcse"}
_ALWAYS_NUMBERS = {*MEASURED_OUTPUTS, *TRUTH_COLUMNS}
_MOST_VALUES = 200_000_000
Where = slice | NDArray[np.intp]


class _Table:
    """Columns of shape (variants, targets, replications), and which of their places are rows."""

    def __init__(self, variants: int, labels: Sequence[Label], replications: int) -> None:
        self.index = {label: i for i, label in enumerate(labels)}
        self.shape = (variants, len(labels), replications)
        self.present = np.zeros(self.shape[1:], bool)
        self.estimated = np.zeros(self.shape[1:], bool)
        self.columns: dict[str, NDArray[Any]] = {}

    def column(self, name: str, is_text: bool = False) -> NDArray[Any]:
        if name not in self.columns:
            self.columns[name] = np.full(self.shape, np.nan, object if is_text else float)
        elif is_text:
            self.columns[name] = self.columns[name].astype(object, copy=False)
        return self.columns[name]

    def places(self, labels: Sequence[Label], where: Where) -> tuple[Where, Where]:
        if tuple(self.index) == tuple(labels):
            return slice(None), where
        targets = np.array([self.index[label] for label in labels])
        return targets if isinstance(where, slice) else targets[:, None], where

    def rows(self, column: NDArray[Any]) -> NDArray[Any]:
        full = np.broadcast_to(column, self.shape)
        return full.ravel() if self.present.all() else full[:, self.present].ravel()


def tabulate(
    scenario: Scenario,
    call: Collected,
    replications: range,
    failure_labels: Sequence[Label],
    template: Header,
) -> Part:
    """`template` holds what the rows do not tell: the method, its fingerprint and its files."""
    errors = {r - replications.start: failure for r, failure in call.errors.items() if r in replications}
    groups = list(_alike(call.pieces, replications, errors))
    labels = dict.fromkeys(label for _, outputs in groups for label in outputs.row_labels)
    labels |= dict.fromkeys(failure_labels if errors else ())
    function = call.node.wired.function
    if len(call.variants) * len(labels) * len(replications) > _MOST_VALUES:
        raise StudyError(
            f"{function.place} returned {len(labels)} different targets; replications must share them"
        )
    table = _Table(len(call.variants), list(labels), len(replications))
    for where, outputs in groups:
        for own, arrays in ((outputs.labels, outputs.targeted), ((None,), outputs.untargeted)):
            if own and own[0] in outputs.row_labels:
                _fill(table, scenario, call, replications, own, where, arrays)
    if errors:
        for own in (tuple(x for x in failure_labels if x is not None), (None,) * (None in failure_labels)):
            if own:
                _fill(table, scenario, call, replications, own, np.array(list(errors)), {})
    numbers = np.arange(replications.start, replications.stop)
    part = Part(template, {"replication": table.rows(numbers)})
    if scenario.group_size:
        part.numbers["group"] = table.rows(numbers // scenario.group_size)
    for name, column in table.columns.items():
        if column.dtype == object:
            part.texts[name] = _texts(name, table.rows(column), function.place)
        elif name in _ALWAYS_NUMBERS or not np.isnan(column).all():
            part.numbers[name] = table.rows(column)
    _add_messages(part, table, call, errors, replications)
    return Part(
        _header(template, scenario, call, table, part, errors, replications), part.numbers, part.texts
    )


def _alike(
    pieces: Sequence[tuple[Sequence[int], Outputs]], replications: range, failed: dict[int, Any]
) -> Iterator[tuple[Where, Outputs]]:
    """The pieces that have the same outputs and targets as one, with their places in `replications`."""
    groups: dict[Any, list[tuple[Sequence[int], Outputs]]] = {}
    for piece in pieces:
        groups.setdefault((piece[1].labels, tuple(piece[1].targeted), tuple(piece[1].untargeted)), []).append(
            piece
        )
    for (labels, targeted, untargeted), group in groups.items():
        own = [np.arange(each.start, each.stop) if isinstance(each, range) else each for each, _ in group]
        where = np.concatenate(own) - replications.start
        kept: Where = slice(None)
        if failed or where.max() >= len(replications):  # a block may reach past where the task stopped
            kept = np.flatnonzero((where < len(replications)) & ~np.isin(where, list(failed)))
        if len(where := where[kept]):
            yield (
                slice(None) if len(where) == len(replications) and (np.diff(where) > 0).all() else where,
                Outputs(
                    labels,
                    {
                        name: np.concatenate([each.targeted[name] for _, each in group])[kept]
                        for name in targeted
                    },
                    {
                        name: np.concatenate([each.untargeted[name] for _, each in group])[kept]
                        for name in untargeted
                    },
                ),
            )


def _fill(
    table: _Table,
    scenario: Scenario,
    call: Collected,
    replications: range,
    labels: Sequence[Label],
    where: Where,
    arrays: dict[str, NDArray[Any]],
) -> None:
    places, positions = table.places(labels, where), list(call.variants.values())
    table.present[places], table.estimated[places] = True, "estimate" in arrays
    if "truth" not in arrays:
        for name, values in _truths(scenario, call, labels, replications, where).items():
            table.column(name)[:, *places] = values
    for name, values in arrays.items():
        if name in _RESERVED:
            raise StudyError(
                f"{call.node.wired.function.place} returned {name!r}, which is a result column; rename it"
            )
        chosen = values if positions == list(range(values.shape[1])) else values[:, positions]
        table.column(name, values.dtype == object)[:, *places] = chosen.transpose(1, 2, 0)


def _truths(
    scenario: Scenario, call: Collected, labels: Sequence[Label], replications: range, where: Where
) -> dict[str, NDArray[np.float64]]:
    """Arrays that broadcast to (variants, labels, replications)."""
    if not any(call.truth_nodes):
        return {}
    by_group: dict[str, NDArray[np.float64]] = {}
    shape, columns = (len(call.variants), len(labels), len(call.truths)), {}
    for i, truths in enumerate(call.truths.values()):
        for variant, truth in enumerate(truths):
            if id(truth) not in columns:
                try:
                    columns[id(truth)] = true_values(truth, labels)
                except BadOutput as problem:
                    raise StudyError(
                        f"the truth returned {problem} of {call.node.wired.function.name}"
                    ) from None
            for name, values in columns[id(truth)].items():
                if name not in by_group:
                    by_group[name] = np.full(shape, np.nan)
                by_group[name][variant, :, i] = values
    if len(call.truths) == 1 or not scenario.group_size:
        return by_group
    groups = np.arange(replications.start, replications.stop)[where] // scenario.group_size - min(call.truths)
    return {name: values[:, :, groups] for name, values in by_group.items()}


def _texts(name: str, column: NDArray[Any], place: str) -> Texts:
    values = [value if value == value else None for value in column.tolist()]
    if not all(isinstance(value, str | None) for value in values):
        raise StudyError(f"{place} returned {name!r} as text in some replications and as a number in others")
    return Texts.of([text and text.encode(errors="backslashreplace").decode() for text in values])


def _add_messages(
    part: Part, table: _Table, call: Collected, errors: dict[int, Any], replications: range
) -> None:
    method = call.node.wired.function.name
    raised = {
        i: f.message if f.function == method else f"{f.function}: {f.message}" for i, f in errors.items()
    }
    warned = {r - replications.start: "; ".join(own) for r, own in call.warnings.items() if r in replications}
    for name, messages in (("error", raised), ("warning", warned)):
        if messages:
            each = Texts.nulls(len(replications))
            each.codes[list(messages)] = list(map(each.code, messages.values()))
            part.texts[name] = Texts(np.array(table.rows(each.codes)), each.distinct)
    for rows, message in _impossible(part, table):
        if len(rows):
            column = part.texts["error"] = part.texts.get("error") or Texts.nulls(len(part))
            column.codes[rows] = column.code(message)


def _impossible(part: Part, table: _Table) -> Iterator[tuple[NDArray[np.intp], str]]:
    """Rows whose outputs make them failures, with the reason."""
    yield from impossible_intervals(part.numbers)
    if (reject := part.numbers.get("reject")) is not None:
        yield np.flatnonzero((reject < 0) | (reject > 1)), "reject is outside [0, 1]"
    if "p_value" in part.numbers:  # rounding may take one just below 0, and doubling above 1
        yield np.flatnonzero(part.numbers["p_value"] < -1e-9), "p_value is negative"
    if "estimate" in part.numbers and not (finite := np.isfinite(part.numbers["estimate"])).all():
        rows = np.flatnonzero(~finite & table.rows(table.estimated))
        values = part.numbers["estimate"][rows]
        for text, has_it in (("nan", np.isnan), ("inf", np.isposinf), ("-inf", np.isneginf)):
            yield rows[has_it(values)], f"{NOT_FINITE}: {text}"


def _header(
    template: Header,
    scenario: Scenario,
    call: Collected,
    table: _Table,
    part: Part,
    errors: dict[int, Any],
    span: range,
) -> Header:
    targets = list(zip(table.index, table.present.sum(axis=1).tolist(), strict=True))
    failed = np.zeros(len(call.variants), int)
    if "error" in part.texts:
        failed = np.count_nonzero(part.texts["error"].codes.reshape(len(failed), -1) != NULL, axis=1)
    segments = [
        Segment(scenario.seed, scenario.text, variant, span.start, span.stop, targets, count)
        for variant, count in zip(call.variants, failed.tolist(), strict=True)
    ]
    cells = [scenario.values, *map(json.loads, call.variants)]
    # An output that is missing throughout may yet turn out to be text.
    outputs: dict[str, Kind] = {name: "float" if name in part.numbers else "null" for name in table.columns}
    outputs |= dict.fromkeys(part.texts.keys() - {"error"}, "text")
    outputs["target"] = widest(map(kind_of, table.index))
    if scenario.group_size:
        outputs["group"] = "int"
    first = errors[min(errors)] if errors else None
    return Header(
        template.method,
        template.code,
        template.files,
        segments,
        merged_kinds([{name: kind_of(value) for name, value in cell.items()} for cell in cells]),
        outputs,
        template.seconds,
        timeout=min((failure.timeout for failure in errors.values() if failure.timeout), default=None),
        traceback=scenario.caller.tracebacks.get(first) if first else None,
    )
