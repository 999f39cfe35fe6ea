"""`panel_net`: from arguments to trained weights."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric.threads import in_threads
from mcstudy.random import Rng, stream_keys
from mcstudy.stats.arrays import Floats, as_floats, one_of, require
from mcstudy.stats.panel.estimation import fit_one
from mcstudy.stats.panel.layout import Layout
from mcstudy.stats.panel.options import Convolution, Dropout, EarlyStopping, Penalty, Training
from mcstudy.stats.panel.result import PanelNet, Settings
from mcstudy.stats.panel.samples import DataSetError, Sample, Schema, common_leading

MAX_NODE_VALUES = 10**9


def panel_net(
    X: Any,
    y: ArrayLike,
    units: ArrayLike | None = None,
    *,
    hidden: int | Sequence[int] | Sequence[Sequence[int]],
    parametric: ArrayLike | None = None,
    activation: str = "relu",
    penalty: float | Penalty = 0.0,
    training: Training | None = None,
    dropout: Dropout | None = None,
    convolution: Convolution | Sequence[Convolution | None] | None = None,
    early_stopping: EarlyStopping | None = None,
    initialization: str = "hzrs",
    start: PanelNet | ArrayLike | None = None,
    time: ArrayLike | None = None,
    rng: Rng = None,
) -> PanelNet:
    """Fit y = α[unit] + Pβ + network(X) + e by minimising mean(r²) + λθ′Dθ.

    `X` is (..., n, p), `y` and `units` are (..., n), and `parametric` is P, (..., n, q). `hidden` holds the
    layers' widths, lowest first; lists of matrices and of widths give additive nets. `start` is an earlier
    fit or its `weights`. `time` is only stored.

    >>> fit = panel_net(X, y, firm, hidden=(5, 3), activation="tanh", penalty=0.01, rng=1)
    >>> fit.predict(X_new, firm_new)
    """
    if y is None or (isinstance(early_stopping, EarlyStopping) and early_stopping.y is None):
        raise ValueError("y must hold real numbers, not None")
    stacks, widths, convolutions = _stacks(hidden, convolution)
    schema = Schema.of(stacks, X, units, parametric)
    sample = schema.join(X, y, units, parametric)
    penalty = penalty if isinstance(penalty, Penalty) else Penalty(penalty)
    columns = list(schema.columns.values())[: len(widths)]
    layout = Layout(columns, widths, len(schema.parametric_names), activation, penalty, convolutions)
    initialization = str(initialization).lower().replace("hrzs", "hzrs")
    settings = Settings(
        schema,
        layout,
        hidden,
        activation,
        one_of("initialization", initialization, ("hzrs", "xg", "uniform")),
        penalty,
        _option("training", training, Training) or Training(),
        _option("dropout", dropout, Dropout) or Dropout(),
        convolution,
        _option("early_stopping", early_stopping, EarlyStopping),
        time,
    )
    n = sample.y.shape[-1]
    if n < 2:
        raise ValueError(f"a fit needs at least 2 rows, but X has {n}")
    if n * layout.nodes > MAX_NODE_VALUES:
        raise ValueError(f"{n:,} rows × {layout.nodes:,} nodes is past the limit of {MAX_NODE_VALUES:,}")
    held_out = None
    if early_stopping is not None:
        held_out = schema.join(
            early_stopping.X, early_stopping.y, early_stopping.units, early_stopping.parametric
        )
        if held_out.y.shape[-1] == 0:
            raise ValueError("early_stopping has no rows")
    return _fit_all(settings, sample, held_out, _starting_weights(start, layout), rng)


def _option(name: str, value: Any, kind: type) -> Any:
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"{name} must be a {kind.__name__}(...) or None, not {value!r}")
    return value


def _stacks(hidden: Any, convolution: Any) -> tuple[int | None, list[Any], list[Any]]:
    """The number of additive nets, None for a plain one, and each net's widths and convolution."""
    hidden = [hidden] if isinstance(hidden, Integral) else hidden
    if not np.iterable(hidden) or isinstance(hidden, str):
        raise ValueError(f"hidden needs one or more positive integer widths, not {hidden!r}")
    additive = any(map(np.iterable, hidden))
    widths = [list(each) if np.iterable(each) else [each] for each in hidden] if additive else [list(hidden)]
    if not isinstance(convolution, list | tuple):
        convolution = [convolution] + [None] * (len(widths) - 1)
    if len(convolution) != len(widths):
        raise ValueError(f"convolution has {len(convolution)} entries for {len(widths)} nets")
    return (
        len(widths) if additive else None,
        widths,
        [_option("convolution", each, Convolution) for each in convolution],
    )


def _starting_weights(start: PanelNet | ArrayLike | None, layout: Layout) -> Floats | None:
    if start is None:
        return None
    weights = as_floats("start", start.weights if isinstance(start, PanelNet) else start)
    if weights.shape[-1:] != (layout.size,):
        raise ValueError(f"start has shape {weights.shape}, but this network has {layout.size} weights")
    if isinstance(start, PanelNet) and start.settings.layout.matrices != layout.matrices:
        raise ValueError("start was fitted with other layers than this network's")
    if weights.ndim == 1:
        require("start", weights, np.isfinite(weights), "finite")
    return weights


def _fit_all(
    settings: Settings, sample: Sample, held_out: Sample | None, start: Floats | None, rng: Rng
) -> PanelNet:
    layout, n = settings.layout, sample.y.shape[-1]
    leading = common_leading(
        data=sample.y.shape[:-1],
        early_stopping=() if held_out is None else held_out.y.shape[:-1],
        start=() if start is None else start.shape[:-1],
    )
    sample, held_out = sample.spread(leading), held_out and held_out.spread(leading)
    starts = None if start is None else np.broadcast_to(start, (*leading, layout.size))
    indices = list(np.ndindex(leading))
    draws = start is None or settings.in_batches(n)
    keys = stream_keys(rng, leading) if draws else np.zeros(len(indices), np.uint64)

    def fit(row: int) -> dict[str, Any]:
        index, key = indices[row], keys[row]
        weights = layout.starting_weights(settings.initialization, key) if starts is None else starts[index]
        return fit_one(
            settings, sample.at(index), held_out and held_out.at(index), weights, key, starts is None
        )

    if not leading:
        return PanelNet(**fit(0), **sample._asdict(), settings=settings)
    fields = _failed_fields(settings, sample)

    def fill(first: int, stop: int) -> None:
        for row in range(first, stop):
            try:
                values = fit(row)
            except DataSetError as error:
                values = {"status": error.status}
            for name, value in values.items():
                fields[name][(*indices[row], *map(slice, np.shape(value)))] = value

    in_threads(fill, len(indices), 0.1 * n * layout.size * min(settings.training.max_epochs, 200))
    return PanelNet(**fields, **sample._asdict(), settings=settings)


def _failed_fields(settings: Settings, sample: Sample) -> dict[str, Any]:
    """A block's fields before any row is fitted."""
    *leading, n, columns = sample.inputs.shape
    history, size = (settings.training.max_epochs + 1,), (settings.layout.size,)
    shapes: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("mse", "loss", "validation_mse", "final_improvement"), ()),
        **{"coef": (settings.layout.parametric,), "fitted": (n,), "effects": (n,), "scaling": (2, columns)},
        **{"weights": size, "mse_history": history, "loss_history": history},
    }
    fields = {name: np.full((*leading, *shape), np.nan) for name, shape in shapes.items()}
    counts = {name: np.zeros(leading, np.int64) for name in ("epochs", "best_epoch", "status")}
    return {
        **fields,
        **counts,
        "converged": np.zeros(leading, bool),
        "_unit_rows": np.full((*leading, n), -1),
    }
