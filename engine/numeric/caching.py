"""Compiled kernels on disk, one file for each signature and processor.

numba's own cache misses an edit to another file's callee. It also numbers its files through a shared index,
so two processes that save at once, as in a job array, can leave one's code under the other's name.
"""

import contextlib
import functools
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import xxhash
from numba.core.caching import NullCache
from numba.core.serialize import dumps

from mcstudy.cache import cache_folder

_PACKAGES_WITH_KERNELS = ("numeric", "random", "stats")


@functools.cache
def _folder() -> Path:
    digest = xxhash.xxh3_64(f"{sys.version} {numba.__version__} {np.__version__}".encode())
    for package in _PACKAGES_WITH_KERNELS:
        for path in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return cache_folder() / "kernels" / digest.hexdigest()


class KernelCache(NullCache):
    """`form` is a class whose `_reduce` and `_rebuild` turn compiled code into plain data and back."""

    def __init__(self, function: Callable[..., Any], form: Any) -> None:
        self._function, self._form = function, form
        self._folder = _folder()  # now: by the first call, an upgrade may have replaced the sources

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            types, reduced = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # a power cut may leave a file unfinished
            return None
        if types != sig:  # two types can have one name
            return None
        target_context.refresh()
        return self._form._rebuild(target_context, *reduced)

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        path = self._path(sig, cres.library.codegen)
        draft = path.with_name(uuid.uuid4().hex)
        with contextlib.suppress(OSError):  # a full disk costs only another compile
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(dumps((sig, cres._reduce())))
            draft.replace(path)

    def _path(self, sig: Any, codegen: Any) -> Path:
        function = self._function
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        key = function.__module__, function.__qualname__, captured, self._form, sig, codegen.magic_tuple()
        return self._folder / f"{function.__name__}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}"
