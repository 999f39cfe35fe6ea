"""The ways to make a resample. A scheme draws a tile of resamples, and can turn draws into data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling import draws
from mcstudy.stats.resampling.draws import Indices, Keys, gather, other_keys, uniform_indices
from mcstudy.stats.resampling.sample import Codes, Sample, in_groups, ranges

BLOCK_SCHEMES = ("block", "moving_block", "stationary")
REGRESSION_SCHEMES = ("residual", "x_and_residual", "wild", "parametric")
MULTIPLIERS = ("rademacher", "mammen", "webb", "normal")

_TILE_BYTES = 2**19


class Tile(NamedTuple):
    """Some resamples of some data sets, few enough to stay in the cache."""

    data_sets: slice
    resamples: slice
    stream: int

    @property
    def size(self) -> int:
        return self.resamples.stop - self.resamples.start


@register_jitable
def resamples_a_tile(bytes_each: int) -> int:
    return max(1, _TILE_BYTES // max(bytes_each, 128))


@lru_cache(maxsize=16)
def tiles(data_sets: int, resamples: int, bytes_each: int) -> list[Tile]:
    """The cuts between resamples, and so the draws, do not depend on the number of data sets."""
    fitting = resamples_a_tile(bytes_each)
    across, down = min(fitting, resamples), max(1, fitting // resamples)
    return [
        Tile(slice(r, r + down), slice(b, min(b + across, resamples)), b // across)
        for r in range(0, data_sets, down)
        for b in range(0, resamples, across)
    ]


class Draw(NamedTuple):
    """Arrays of shape (data sets, resamples, units): what was drawn, and new errors times √w."""

    indices: Any = None
    errors: Any = None

    def of(self, data_set: int, resamples: Any) -> Draw:
        return Draw(*(None if array is None else array[data_set, resamples] for array in self))


@dataclass(frozen=True)
class Scheme:
    sample: Sample
    keys: Keys
    resamples: int

    @property
    def bytes_a_resample(self) -> int:
        return 4 * self.sample.units

    def tiles(self) -> list[Tile]:
        return tiles(len(self.sample), self.resamples, self.bytes_a_resample)

    def each_tile(self, work: Callable[[Tile, Draw], object]) -> None:
        pieces = self.tiles()

        def some(start: int, stop: int) -> None:
            with np.errstate(all="ignore"):
                for tile in pieces[start:stop]:
                    work(tile, self.draw(tile))

        in_threads(some, len(pieces), max(_TILE_BYTES / 8, self.sample.units))

    def draw(self, tile: Tile) -> Draw:
        raise NotImplementedError

    def data(self, data_set: int, draw: Draw) -> Iterator[Sample]:
        """The resamples of one data set, in order, from a draw without the data sets' axis."""
        raise NotImplementedError


class Pairs(Scheme):
    """Rows or clusters with replacement. A stratum's draws take the places of its own members."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.members = strata_by_size(self.sample.unit_strata)

    def draw(self, tile: Tile) -> Draw:
        keys, units = self.keys[tile.data_sets], self.sample.units
        if not self.members:
            return Draw(uniform_indices(keys, tile.stream, tile.size, units, units))
        out = np.empty((len(keys), tile.size, units), np.uint32)
        for members in self.members:
            size = members.shape[1]
            drawn = uniform_indices(other_keys(keys, size), tile.stream, tile.size, members.size, size)
            draws.place_in_strata(drawn, members, out)
        return Draw(out)

    def data(self, data_set: int, draw: Draw) -> Iterator[Sample]:
        sample = self.sample
        if sample.clusters is None:
            yield Sample(
                tuple(_rows(array[data_set], draw.indices) for array in sample.arrays), sample.strata
            )
            return
        order, edges = sample.unit_rows
        sizes = np.diff(edges)
        together = len(draw.indices) if (sizes == sizes[0]).all() else 1
        for drawn in draw.indices.reshape(-1, together, sample.units):
            rows = order[ranges(edges[drawn.ravel()], sizes[drawn.ravel()])].reshape(together, -1)
            strata = None if sample.strata is None else sample.strata[rows[0]]
            # A cluster that is drawn twice counts as two clusters.
            yield Sample(sample.take(data_set, rows), strata, np.arange(sample.units).repeat(sizes[drawn[0]]))


class Blocks(Pairs):
    """Runs of consecutive rows: circular, moving (no wrapping) or stationary (of geometric length)."""

    def __init__(self, *arguments: Any, kind: str, length: int) -> None:
        super().__init__(*arguments)
        self.kind, self.length = kind, min(length, self.sample.n)

    def draw(self, tile: Tile) -> Draw:
        keys, n = self.keys[tile.data_sets], self.sample.n
        if self.kind == "stationary":
            out = uniform_indices(keys, tile.stream, tile.size, n, n)
            uniforms = np.empty(out.shape)
            draws.draw_uniforms(other_keys(keys, -1), tile.stream, uniforms)
            draws.continue_blocks(uniforms, 1 / self.length, out)
        else:
            places = n - self.length + 1 if self.kind == "moving_block" else n
            starts = uniform_indices(keys, tile.stream, tile.size, -(-n // self.length), places)
            out = np.empty((len(keys), tile.size, n), np.uint32)
            draws.lay_blocks(starts, self.length, out)
        return Draw(out)


class NewErrors(Scheme):
    """A regression's fitted values plus new errors."""

    moves_rows = False

    @property
    def bytes_a_resample(self) -> int:
        return 16 * self.sample.n

    def data(self, data_set: int, draw: Draw) -> Iterator[Sample]:
        sample, fit = self.sample, self.sample.fit
        rows = slice(None) if draw.indices is None else draw.indices.astype(np.intp)
        roots = fit.root_weights[data_set]
        fitted = sample.arrays[1][data_set] - fit.residuals[data_set] / roots
        y = fitted[rows] + draw.errors / roots[rows]
        if isinstance(rows, slice):
            arrays = [array[data_set, None].repeat(len(y), axis=0) for array in sample.arrays]
        else:
            arrays = list(sample.take(data_set, rows))
        yield Sample((arrays[0], y, *arrays[2:]), sample.strata, sample.clusters)


class Residuals(NewErrors):
    """Errors from the weighted residuals, centred, and scaled up for the degrees of freedom lost."""

    def __init__(self, *arguments: Any, with_rows: bool = False) -> None:
        super().__init__(*arguments)
        sample, fit = self.sample, self.sample.fit
        self.residual_draws = Pairs(sample, other_keys(self.keys, -(2**32)), self.resamples)
        self.row_draws, self.moves_rows = Pairs(*arguments), with_rows
        self.pool = centred_in(sample.strata, fit.residuals) * np.sqrt(sample.n / fit.df)[:, None]

    def draw(self, tile: Tile) -> Draw:
        chosen = self.residual_draws.draw(tile).indices
        rows = self.row_draws.draw(tile).indices if self.moves_rows else None
        return Draw(rows, gather(self.pool[tile.data_sets], chosen))


class Wild(NewErrors):
    """Each residual times a multiplier of mean 0 and variance 1, which a cluster's rows share.

    The residuals are scaled so that the replicates' variance is the HC2 one, or with clusters CR1.
    """

    def __init__(self, *arguments: Any, multipliers: str) -> None:
        from mcstudy.stats.regression.sandwich import FULL

        super().__init__(*arguments)
        self.multipliers = multipliers
        sample, fit = self.sample, self.sample.fit
        if sample.clusters is None:
            scale = np.where(fit.leverage > FULL, np.inf, 1 - fit.leverage)
        else:
            scale = (fit.df * (sample.units - 1) / (sample.units * (sample.n - 1)))[:, None]
        self.residuals = fit.residuals / np.sqrt(scale)

    def draw(self, tile: Tile) -> Draw:
        keys, sample = self.keys[tile.data_sets], self.sample
        residuals = self.residuals[tile.data_sets]
        if sample.clusters is None:
            return Draw(None, multiplied(residuals, self.multipliers, keys, tile))
        shared = multiplied(np.ones((len(keys), sample.units)), self.multipliers, keys, tile)
        return Draw(None, shared.take(sample.clusters, axis=2) * residuals[:, None])


class NormalErrors(NewErrors):
    def __init__(self, *arguments: Any, sigma2: Floats | None = None) -> None:
        super().__init__(*arguments)
        self.sigma = np.sqrt(self.sample.fit.sigma2 if sigma2 is None else sigma2)

    def draw(self, tile: Tile) -> Draw:
        keys = self.keys[tile.data_sets]
        errors = np.empty((len(keys), tile.size, self.sample.n))
        draws.draw_normals(keys, tile.stream, errors)
        errors *= self.sigma[tile.data_sets, None, None]
        return Draw(None, errors)


class Simulated(Scheme):
    """The user's own model: `simulate(rng, *arrays)` returns a new data set."""

    def __init__(self, *arguments: Any, simulate: Callable[..., Any]) -> None:
        super().__init__(*arguments)
        self.simulate = simulate

    def draw(self, tile: Tile) -> Draw:
        """Only the resamples' numbers: the draws are the model's own."""
        numbers = np.arange(tile.resamples.start, tile.resamples.stop, dtype=np.uint32)
        return Draw(np.tile(numbers[:, None], (len(self.keys[tile.data_sets]), 1, 1)))

    def data(self, data_set: int, draw: Draw) -> Iterator[Sample]:
        rng = np.random.default_rng([self.keys[data_set], draw.indices[0, 0]])
        original = [array[data_set] for array in self.sample.arrays]
        made = [self.simulate(rng, *map(np.copy, original)) for _ in draw.indices]
        columns = zip(*made, strict=True) if isinstance(made[0], tuple) else [made]
        arrays = tuple(np.array(column) for column in columns)
        wanted, got = [array.shape for array in original], [array.shape[1:] for array in arrays]
        if got != wanted:
            raise ValueError(f"scheme must return arrays shaped like the data, {wanted}, but returned {got}")
        yield Sample(arrays)


def _rows(array: Any, indices: Indices) -> Any:
    if array.ndim == 1 and array.dtype == float:
        return gather(array[None], indices[None])[0]
    return array.take(indices, axis=0)


def multiplied(values: Floats, kind: str, keys: Keys, tile: Tile) -> Floats:
    """Each data set's values times wild multipliers, for each resample of a tile."""
    out = np.empty((len(keys), tile.size, values.shape[1]))
    if kind == "rademacher":
        draws.draw_signed(keys, tile.stream, values, out)
        return out
    if kind == "normal":
        draws.draw_normals(keys, tile.stream, out)
    elif kind == "webb":
        sizes = np.sqrt([0.5, 1, 1.5])
        out = gather(np.append(-sizes, sizes)[None], uniform_indices(keys, tile.stream, *out.shape[1:], 6))
    else:
        draws.draw_uniforms(keys, tile.stream, out)
        root5 = np.sqrt(5)
        out = (1 - root5) / 2 + root5 * (out > (root5 + 1) / (2 * root5))
    out *= values[:, None]
    return out


def strata_by_size(strata: Codes | None) -> list[Indices]:
    """For each size of stratum, a row of members for each stratum of that size."""
    if strata is None:
        return []
    order, edges = in_groups(strata)
    sizes = np.diff(edges)
    return [
        order[edges[:-1][sizes == size, None] + np.arange(size)].astype(np.uint32)
        for size in np.unique(sizes)
    ]


def centred_in(strata: Codes | None, values: Floats) -> Floats:
    """Values less the mean of their stratum, along the last axis."""
    if strata is None:
        return values - values.mean(axis=-1, keepdims=True)
    order, edges = in_groups(strata)
    means = np.add.reduceat(values.take(order, axis=-1), edges[:-1], axis=-1) / np.diff(edges)
    return values - means.take(strata, axis=-1)
