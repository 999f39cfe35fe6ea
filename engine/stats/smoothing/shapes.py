"""The built-in kernel functions, each scaled to K(0) = 1, and the bandwidths they accept."""

from mcstudy.numeric.elementary import exp
from mcstudy.numeric.jit import inline
from mcstudy.stats.arrays import Floats, require

UNIFORM, EPANECHNIKOV, GAUSSIAN = 0, 1, 2
SHAPES = {"uniform": UNIFORM, "epanechnikov": EPANECHNIKOV, "gaussian": GAUSSIAN}
MAX_DEGREE = 3
# What a local fit is: the kernel's shape, the polynomial's degree, and the derivative wanted.
Form = tuple[int, int, int]

# The square of a bandwidth and of its inverse must be ordinary numbers.
SMALLEST_BANDWIDTH, LARGEST_BANDWIDTH = 1e-100, 1e100


@inline
def is_bandwidth(h: float) -> bool:
    return (h >= SMALLEST_BANDWIDTH) & (h <= LARGEST_BANDWIDTH)


def reject_bad_bandwidths(name: str, h: Floats) -> None:
    valid = (h >= SMALLEST_BANDWIDTH) & (h <= LARGEST_BANDWIDTH)
    require(name, h, valid, f"positive ({SMALLEST_BANDWIDTH:g} to {LARGEST_BANDWIDTH:g})")


@inline
def epanechnikov(distance: float, h: float, inverse_h: float) -> float:
    """1 − u², factored so that it is positive exactly where distance < h."""
    distance = distance if distance < h else h
    return (h - distance) * (inverse_h + distance * (inverse_h * inverse_h))


@inline
def gaussian_exponent(distance: float, reference: float, inverse_h: float) -> float:
    """log K relative to its value at the distance `reference`: a ratio survives where K underflows."""
    return (reference - distance) * (reference + distance) * (0.5 * inverse_h * inverse_h)


@inline
def bell(z: float) -> float:
    return exp(-0.5 * z * z)
