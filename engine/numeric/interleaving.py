"""SIMD loops that keep several vectors in flight."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcstudy.numeric.jit import inline

_VECTORS_IN_FLIGHT = 4
# Iterations that one pass of the loop takes with the widest vectors of float64.
STEP = 8 * _VECTORS_IN_FLIGHT


def interleaved(body: Callable[..., None]) -> Any:
    """Turn `body(i, *arguments)` into `loop(count, arguments)`, for kernels to call.

    LLVM vectorizes a long loop body one vector at a time, and the processor then waits on a single chain
    of results. numba cannot ask for more, so this loop is written in LLVM's own terms, with the hint.
    """
    compiled = inline(body)

    @intrinsic
    def loop(typing: Any, count: Any, arguments: Any) -> Any:
        step = types.Dispatcher(compiled)
        signature = step.get_call_type(typing, (types.intp, *arguments), {})

        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            unpacked = cgutils.unpack_tuple(builder, values[1])
            with cgutils.for_range(builder, values[0]) as iteration:
                context.get_function(step, signature)(builder, [iteration.index, *unpacked])
                latch = builder.block
            latch.terminator.set_metadata("llvm.loop", _interleaving_hint(builder.module))

        return types.void(types.intp, arguments), emit

    return loop


def _interleaving_hint(module: Any) -> Any:
    hint = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(_VECTORS_IN_FLIGHT)])
    # LLVM wants a loop's node to begin with itself, which llvmlite allows only by a later edit.
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, hint)
    return node
