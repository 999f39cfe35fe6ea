"""One source for a single fit and for eight at a time.

A kernel that keeps to arithmetic and the functions here compiles both for arrays of floats and for
*stacks*: arrays whose elements are eight lanes, one for each data set. Lanes never mix.
"""

import math
from typing import Any

from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload
from numba.np.arrayobj import populate_array

from mcstudy.numeric.jit import merged
from mcstudy.numeric.lanes import LANES, if_greater, root, splat, total
from mcstudy.stats.arrays import Floats

Elements = Any  # an array of floats, or a stack
Element = Any


@intrinsic
def _regrouped(_: Any, array: Any, element: Any) -> Any:
    kind = types.Array(element, 2, "C")

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        view = context.make_array(kind)(context, builder)
        rows, step = (builder.extract_value(each, 0) for each in (source.shape, source.strides))
        size, data = step.type(8 * LANES), builder.bitcast(source.data, view.data.type)
        populate_array(view, data, [rows, builder.udiv(step, size)], [step, size], size, source.meminfo)
        return impl_ret_borrowed(context, builder, kind, view._getvalue())

    return kind(array, element), emit


@merged
def as_stack(array: Floats) -> Elements:
    """A 2-D view of aligned memory, in which each eight values of a row are one element."""
    return _regrouped(array, splat(0.0))


@intrinsic
def zero(_: Any, array: Any) -> Any:
    """0, as an element of `array`."""
    return array.dtype(array), lambda context, *_: context.get_constant_null(array.dtype)


def sqrt(x: Element) -> Element:
    return math.sqrt(x)


def if_above(a: Element, b: Element, then: Element, otherwise: Element) -> Element:
    return then if a > b else otherwise


def as_element(sums: Any, array: Elements) -> Element:
    """Eight running sums as an element of `array`: one fit's partial sums, or a sum for each of eight."""
    return total(sums)


@overload(sqrt, strict=False)
def _sqrt(x: Any) -> Any:
    return sqrt if isinstance(x, types.Number) else lambda x: root(x)


@overload(if_above, strict=False)
def _if_above(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    if all(isinstance(each, types.Number) for each in (a, b, then, otherwise)):
        return if_above
    return lambda a, b, then, otherwise: if_greater(a, b, then, otherwise)


@overload(as_element, strict=False)
def _as_element(sums: Any, array: Any) -> Any:
    return (lambda sums, array: sums) if array.dtype == sums else as_element
