"""Eight doubles as one value in compiled code, for kernels that LLVM would not vectorize by itself.

`+ − * /` act lane by lane, and a number stands for eight copies. LLVM splits the value over as many
registers as the processor needs.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable
from numpy.typing import NDArray

LANES = 8
_VECTOR, _INT = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _LanesType()


def _pick(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, LANES), order))


def _vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    def spread(number: Any, kind: Any) -> Any:
        double = context.cast(builder, number, kind, types.float64)
        return _pick(builder, builder.insert_element(_VECTOR(None), double, _INT(0)), [0] * LANES)

    return [
        arg if kind == _lanes else spread(arg, kind) for arg, kind in zip(args, signature.args, strict=True)
    ]


def _address(context: Any, builder: Any, kind: Any, array: Any, index_kinds: Any, index: Any) -> Any:
    given = zip(cgutils.unpack_tuple(builder, index), index_kinds, strict=True)
    position = [context.cast(builder, each, each_kind, types.intp) for each, each_kind in given]
    position += [context.get_constant(types.intp, 0)] * (kind.ndim - len(position))
    view = context.make_array(kind)(context, builder, array)
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kind, view, position), _VECTOR.as_pointer()
    )


def _holds_lanes(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The eight values from `array[index]` on. `index` is a tuple, is not checked, and may omit final 0s."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], index, args[1]), align=8)

    return (_lanes(array, index), emit) if _holds_lanes(array) else None


@intrinsic
def load_first(_: Any, array: Any, start: Any, count: Any) -> Any:
    """As `load` from a flat array of floats or booleans, but lanes from `count` on are 0 and are not read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, index, wanted = args
        kind = ir.VectorType(context.get_data_type(array.dtype), LANES)
        numbers = ir.VectorType(wanted.type, LANES)
        limit = _pick(builder, builder.insert_element(numbers(None), wanted, _INT(0)), [0] * LANES)
        place = builder.gep(context.make_array(array)(context, builder, values).data, [index])
        mask = builder.icmp_signed("<", numbers(list(range(LANES))), limit)
        operands = [builder.bitcast(place, kind.as_pointer()), _INT(1), mask, kind(None)]
        name = f"llvm.masked.load.v{LANES}{kind.element.intrinsic_name}.p0"
        function = ir.FunctionType(kind, [operand.type for operand in operands])
        loaded = builder.call(cgutils.get_or_insert_function(builder.module, function, name), operands)
        if kind == _VECTOR:
            return loaded
        return builder.select(builder.icmp_unsigned("!=", loaded, kind(None)), _VECTOR(1.0), _VECTOR(0.0))

    flat = array.ndim == 1 and array.layout == "C" and array.dtype in (types.float64, types.boolean)
    return (_lanes(array, types.intp, types.intp), emit) if flat else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], index, args[1]), align=8)

    return (types.void(array, index, _lanes), emit) if _holds_lanes(array) else None


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Eight copies of a number."""
    return _lanes(number), lambda *call: _vectors(*call)[0]


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = args[0]
        for distance in (4, 2, 1):
            vector = builder.fadd(vector, _pick(builder, vector, [i ^ distance for i in range(LANES)]))
        return builder.extract_element(vector, _INT(0))

    return types.float64(_lanes), emit


@intrinsic
def root(_: Any, value: Any) -> Any:
    """The square root of each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), args
        )

    return _lanes(_lanes), emit


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a > b else otherwise`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right, *choices = _vectors(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered(">", left, right), *choices)

    return _lanes(a, b, then, otherwise), emit


@intrinsic
def transpose(_: Any, rows: Any) -> Any:
    """A tuple of eight values, with lane j of value i moved to lane i of value j."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors, mask = cgutils.unpack_tuple(builder, args[0]), ir.VectorType(_INT, LANES)
        for bit in (1, 2, 4):
            low = mask([LANES + j - bit if j & bit else j for j in range(LANES)])
            high = mask([LANES + j if j & bit else j + bit for j in range(LANES)])
            vectors = [
                builder.shuffle_vector(vectors[i & ~bit], vectors[i | bit], high if i & bit else low)
                for i in range(LANES)
            ]
        return context.make_tuple(builder, rows, vectors)

    return (rows(rows), emit) if rows == types.UniTuple(_lanes, LANES) else None


def _define(instruction: str, *operators: Callable[[Any, Any], Any]) -> None:
    def result_type(a: Any, b: Any) -> Any:
        return _lanes if {a, b} in ({_lanes}, {_lanes, types.float64}) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*_vectors(context, builder, signature, args), flags=["contract"])

    for each in operators:
        type_callable(each)(lambda _: result_type)
        for operands in ((_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)):
            lower_builtin(each, *operands)(emit)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)


@register_jitable(_nrt=False)
def to_cache_line(memory: NDArray[np.float64]) -> Any:
    """How many values to skip to reach a cache line: a load that straddles two costs double."""
    return -(np.int64(memory.ctypes.data) // 8) % LANES


@register_jitable
def aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Zeros that start on a cache line, for Python and kernels."""
    size = 1
    for length in shape:
        size *= length
    spare = np.zeros(size + LANES)
    skip = to_cache_line(spare)
    return spare[skip : skip + size].reshape(shape)


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start bringing `array.flat[position]` into the cache. It never faults, even past the array's end."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # to read, into the second level, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *hints]
        )

    return types.void(array, types.intp), emit
