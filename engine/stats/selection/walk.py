"""The stepwise search through the models of one data set."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf, plain_int
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.status import NO_RESIDUAL_DF, OK
from mcstudy.stats.selection.candidates import Integers
from mcstudy.stats.selection.coordinates import INTERCEPT, STATUS, N
from mcstudy.stats.selection.criteria import AIC, evidence, statistic, surely_lacks
from mcstudy.stats.selection.updating import (
    ALIASED,
    Model,
    add_term,
    begin,
    drop_term,
    gain_from,
    holds,
    loss_from,
    mark_fixed,
    new_model,
    residual_ss,
)

# The columns of a trace. A row whose term is -1 is the step's own model.
STEP, TERM, ADDED, DF, RANK, RSS, STATISTIC, EVIDENCE, CHOSEN, TRACED = range(10)
_MEMORY = 256  # the longest circle of moves that is noticed


class Rule(NamedTuple):
    criterion: int
    forward: bool
    backward: bool
    enter: float  # the evidence that a term must exceed to be added
    stay: float  # and to be left in


@kernel
def walk_rows(start: int, stop: int, settings: tuple[int, bool, bool, float, float], *arrays: Any) -> int:
    """Fill `entry` with the step at which each term of the final model entered, and -1 for the others.

    `settings` are the fields of a `Rule`. Returns the path's length, and puts what fits into `trace`.
    """
    vectors, limits, facts, starts, columns, margins, kept, first, entry, trace = arrays
    rule, terms, traced = Rule(*settings), len(kept), plain_int(0)
    fixed, blocked, visited = np.empty(terms, np.bool_), np.empty(terms, np.bool_), np.empty(_MEMORY, np.intp)
    for r in range(start, stop):
        model, n, intercept = new_model(vectors[r], limits[r]), int(facts[r, N]), int(facts[r, INTERCEPT])
        mark_fixed(intercept, starts, columns, kept, fixed)
        for t in range(terms):
            blocked[t] = fixed[t] or first[t]
            entry[r, t] = 0 if blocked[t] else -1
        rank, state, step = begin(model, intercept, starts, columns, blocked), 0, plain_int(0)
        if facts[r, STATUS] == OK and rank >= n:
            facts[r, STATUS] = NO_RESIDUAL_DF
        while facts[r, STATUS] == OK:
            visited[step % _MEMORY], line = state, traced
            _block(margins, fixed, entry[r], blocked)
            term, df, traced = _best_move(
                model, n, rank, starts, columns, blocked, rule, entry[r], step, trace, traced
            )
            state, step = state ^ _signature(term), step + 1
            if term < 0 or holds(visited[:step], state):  # tests in both directions can go round in a circle
                break
            for k in range(line, min(traced, len(trace))):
                trace[k, CHOSEN] = trace[k, TERM] == term
            own = columns[starts[term] : starts[term + 1]]
            if entry[r, term] < 0:
                entry[r, term], rank = step, rank + add_term(model, own)
            else:
                entry[r, term], rank = -1, rank - df
                drop_term(model, own)
    return traced


@leaf
def _signature(term: int) -> int:
    """64 well-mixed bits; a model is known by the exclusive or of those of the moves that led to it."""
    bits = np.uint64(term + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.intp(bits ^ (bits >> np.uint64(29))))


@leaf
def _block(margins: Integers, fixed: NDArray[np.bool_], entry: Integers, blocked: NDArray[np.bool_]) -> None:
    """Mark the terms that may not move."""
    for t in range(len(fixed)):
        blocked[t] = fixed[t]
    for pair in range(len(margins)):
        lower, higher = margins[pair, 0], margins[pair, 1]
        blocked[lower] |= entry[higher] >= 0
        blocked[higher] |= entry[lower] < 0


@leaf
def _best_move(
    model: Model,
    n: int,
    rank: int,
    starts: Integers,
    columns: Integers,
    blocked: NDArray[np.bool_],
    rule: Rule,
    entry: Integers,
    step: int,
    trace: Floats,
    traced: int,
) -> tuple[int, int, int]:
    """The term to add or drop (-1 for none), its df, and the path's new length."""
    rss, criterion, any_aliased = residual_ss(model), rule.criterion, holds(model.roles, ALIASED)
    _record(trace, traced, (step, -1.0, 0.0, 0.0, rank, rss, np.nan, np.nan))
    traced, move, move_df, margin = traced + 1, -1, 0, -math.inf
    for adding in range(0 if rule.backward else 1, 2 if rule.forward else 1):
        sign, best, best_gain, best_df, best_value = 2 * adding - 1, -1, 0.0, plain_int(-1), math.nan
        for t in range(len(entry)):
            if blocked[t] or (entry[t] < 0) != adding:
                continue
            own = columns[starts[t] : starts[t + 1]]
            gain, df = gain_from(model, own) if adding else loss_from(model, own, any_aliased)
            if rank + adding * df >= n:
                continue
            if traced < len(trace):
                test = _comparison(model, criterion, gain, df, adding, rss, rank, n)
                after = test[2] if adding else rss + gain
                _record(
                    trace,
                    traced,
                    (step, t, adding, df, rank + sign * df, after, statistic(*test), evidence(*test)),
                )
            traced += 1
            value = math.nan  # tail probabilities are slow, and terms of equal df need none to be compared
            if best < 0 or df == 0 or best_df == 0:
                better = best < 0 or (best_df == 0 if adding else df == 0)
            elif df == best_df:
                better = sign * gain > sign * best_gain
            else:
                if math.isnan(best_value):
                    best_value = evidence(
                        *_comparison(model, criterion, best_gain, best_df, adding, rss, rank, n)
                    )
                value = evidence(*_comparison(model, criterion, gain, df, adding, rss, rank, n))
                better = sign * value > sign * best_value
            if better:
                best, best_gain, best_df, best_value = t, gain, df, value
        if best < 0 or (adding and best_df == 0):
            continue
        if math.isnan(best_value):
            test = _comparison(model, criterion, best_gain, best_df, adding, rss, rank, n)
            best_value = 0.0 if surely_lacks(rule.stay, *test) else evidence(*test)
        if adding and best_value - rule.enter > max(margin, 0.0):
            move, move_df = best, best_df
        elif not adding and (best_value <= rule.stay or best_df == 0):
            # Information criteria take the better move of the two; tests drop before they add.
            move, move_df, margin = (
                best,
                best_df,
                rule.stay - best_value if criterion >= AIC and best_df else math.inf,
            )
    return move, move_df, traced


@leaf
def _comparison(
    model: Model, criterion: int, gain: float, df: int, adding: int, rss: float, rank: int, n: int
) -> tuple[int, float, float, int, int, int]:
    """The arguments of `evidence` for a move from a model with this `rss` and `rank`."""
    return criterion, gain, max(rss - adding * gain, model.limits[-1]), df, n - rank - adding * df, n


@leaf
def _record(trace: Floats, line: int, values: tuple[float, ...]) -> None:
    if line < len(trace):
        trace[line, STEP], trace[line, TERM], trace[line, ADDED], trace[line, DF] = values[:4]
        trace[line, RANK], trace[line, RSS], trace[line, STATISTIC], trace[line, EVIDENCE] = values[4:]
        trace[line, CHOSEN] = 0.0
