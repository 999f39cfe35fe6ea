"""Compiling a kernel that another kernel calls, only as far as its caller needs it.

numba gives every function a Python wrapper, optimises it and generates its machine code. But a caller reads
only the callee's LLVM IR, which it optimises and turns into machine code again.
"""

import gc
from typing import Any, NamedTuple

from llvmlite.binding import parse_bitcode
from numba.core import compiler, typing
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from mcstudy.numeric.caching import KernelCache


class _OnlyForLinking(JITCodeLibrary):
    is_inlined = False

    def _optimize_final_module(self) -> None:
        """A loop vectorizes only if what is inlined into it has been simplified. The rest can wait."""
        if self.is_inlined:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _Callee(NamedTuple):
    signature: Any
    descriptor: Any
    library: _OnlyForLinking

    def _reduce(self) -> tuple[Any, ...]:
        self.descriptor.typemap = self.descriptor.calltypes = None  # large, and of no more use
        return self.signature, self.descriptor, self.library._final_module.as_bitcode()

    @classmethod
    def _rebuild(cls, context: Any, signature: Any, descriptor: Any, bitcode: bytes) -> "_Callee":
        library = _OnlyForLinking(context.codegen(), descriptor.qualname)
        library._final_module, library._finalized = parse_bitcode(bitcode), True
        return cls(signature, descriptor, library)


class Kernel(CPUDispatcher):
    """Called from Python, an ordinary cached, jitted function. It must not call itself."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cache = KernelCache(self.py_func, compiler.CompileResult)
        self._callees: dict[tuple[Any, ...], _Callee] = {}

    def __reduce__(self) -> str:
        """By name: code that was pickled by another release must not be cached as this one's."""
        return self.py_func.__qualname__

    @global_compiler_lock
    def compile(self, sig: Any) -> Any:
        usual = gc.get_threshold()
        gc.set_threshold(50_000)  # the compiler makes many objects and little garbage
        try:
            return super().compile(sig)
        finally:
            gc.set_threshold(*usual)

    def get_call_template(self, args: Any, kws: Any) -> tuple[Any, ...]:
        """numba asks this when it infers the types in a caller."""
        parameters, folded = self.fold_argument_types(args, kws)
        types, name = tuple(folded), self.py_func.__name__
        template = typing.make_concrete_template(name, name, [self._callee(types).signature])
        return template, parameters, types, {}

    def get_overload(self, sig: Any) -> Any:
        """The key under which numba looks for the code to call."""
        return self._callee(tuple(sig)).descriptor

    def _callee(self, types: tuple[Any, ...]) -> _Callee:
        if types not in self._callees:
            cache = KernelCache(self.py_func, _Callee)
            if not (callee := cache.load_overload(types, self.targetctx)):
                cache.save_overload(types, callee := self._compile_callee(types))
            self.targetctx.insert_user_function(callee.descriptor, callee.descriptor, [callee.library])
            self._callees[types] = callee
        return self._callees[types]

    def _compile_callee(self, types: tuple[Any, ...]) -> _Callee:
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_cpython_wrapper = flags.no_compile = True
        library = _OnlyForLinking(self.targetctx.codegen(), self.py_func.__qualname__)
        library.is_inlined = flags.forceinline
        compiled = compiler.compile_extra(
            self.typingctx, self.targetctx, self.py_func, types, None, flags, {}, library
        )
        library.finalize()
        return _Callee(compiled.signature, compiled.fndesc, library)
