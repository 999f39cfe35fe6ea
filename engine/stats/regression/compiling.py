"""Kernels without reference counting, whose atomic updates would cost more than a small fit."""

from typing import Any

from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

from mcstudy.numeric.jit import _compiler

in_place = _compiler(fastmath={"contract", "reassoc"}, _nrt=False)
allocating = _compiler(fastmath={"contract", "reassoc"}, _nrt=True)


@in_place
def own(block: Any, index: int) -> int:
    """Where `row` would look: a kernel without reference counting cannot be handed a new view."""
    return index if len(block) > 1 else 0


@intrinsic
def read_only(_: Any, array: Any) -> Any:
    """The array as the type that `as_floats` gives, so that a kernel is not compiled a second time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, args[0])

    return array.copy(readonly=True)(array), emit
