"""Making draws from the global generators reproducible, at no cost to studies that never use them."""

import contextlib
import functools
import gc
import pickle
import random
import secrets
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mcstudy.tracebacks import is_library

GLOBAL_GENERATORS = frozenset({"numpy", "python", "numba", "entropy"})
SHARED_GENERATORS = {"numpy": np.random.mtrand._rand, "python": random._inst}  # type: ignore[attr-defined]
_SEARCH_DEPTH = 5  # reaches an attribute of an object in a list
_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
_entropy = random.Random()  # stands in for the system's, behind `default_rng()` and its like
_usual_start = random.Random.__init__


def scrambled_states() -> dict[str, Any]:
    """From a state that no study can return to, so that even seeding a generator shows as a move."""
    seeder(GLOBAL_GENERATORS if "numba" in sys.modules else GLOBAL_GENERATORS - {"numba"})(
        secrets.randbits(64), 0
    )
    return states()


def own_generators(namespaces: Iterable[Mapping[str, Any]]) -> dict[Any, str]:
    """The generators that the study keeps in or under global variables, each with that variable's name."""
    found: dict[Any, str] = {}
    for name, value in (item for namespace in namespaces for item in list(namespace.items())):
        level = list(vars(value).values()) if isinstance(value, type) else [value]
        for _ in range(_SEARCH_DEPTH if not name.startswith("__") else 0):
            found |= {each: name for each in level if is_private_generator(each)}
            inside = gc.get_referents(*(each for each in level if not _is_namespace(each)))
            level = list({id(each): each for each in inside if gc.is_tracked(each)}.values())
    return found


def shared_name(value: Any) -> str | None:
    """Which global generator `value` is, if any. A copy of one would never be seeded."""
    return next((name for name, generator in SHARED_GENERATORS.items() if value is generator), None)


def is_private_generator(value: Any) -> bool:
    kind = type(value)
    return issubclass(kind, _GENERATOR_TYPES) and kind is not random.SystemRandom and not shared_name(value)


def _is_namespace(value: Any) -> bool:
    return issubclass(type(value), type | types.ModuleType) or (type(value) is dict and "__name__" in value)


class Unseeded:
    """Stands for a generator in a value that many calls get copies of: each copy holds a new one."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __deepcopy__(self, _: Any) -> Any:
        if isinstance(self._generator, random.Random):
            return random.Random(_entropy.getrandbits(128))
        return (
            np.random.default_rng()
            if isinstance(self._generator, np.random.Generator)
            else np.random.RandomState()
        )


def states() -> dict[str, Any]:
    found = {"numpy": pickle.dumps(np.random.get_state(legacy=False)), "python": random.getstate()}
    found["entropy"] = _entropy.getstate()
    if "numba" in sys.modules:
        from numba import _helperlib

        found["numba"] = _helperlib.rnd_get_state(_helperlib.rnd_get_np_state_ptr())
    return found


@contextlib.contextmanager
def global_generators_at(key: int) -> Iterator[None]:
    """Seed them for a while, and leave the caller's as they were."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    seeder(GLOBAL_GENERATORS - {"numba"})(key, 0)
    try:
        with seeded_entropy():
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@contextlib.contextmanager
def seeded_entropy() -> Iterator[None]:
    """A generator that is made without a seed takes one from the current call's stream."""
    namespace = vars(np.random.bit_generator)  # where SeedSequence looks up its source
    usual = namespace.get("randbits"), random.Random.__init__
    namespace["randbits"], random.Random.__init__ = _seed_bits, _start_python  # type: ignore[assignment]
    try:
        yield
    finally:
        namespace["randbits"], random.Random.__init__ = usual  # type: ignore[method-assign]


def _start_python(self: random.Random, x: Any = None) -> None:
    """Libraries keep the system's entropy: `tempfile` makes its generator once, in whichever call."""
    is_studys = x is None and not is_library(sys._getframe(1).f_code.co_filename)
    _usual_start(self, _seed_bits(128, depth=2) if is_studys else x)


def _seed_bits(bits: int, depth: int = 1) -> int:
    """A module is imported once in a process, in any call, so it must not take from that call's stream."""
    for frame, _ in traceback.walk_stack(sys._getframe(depth)):
        name = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "<module>" and Path(frame.f_code.co_filename).suffix == ".py":
            if is_library(frame.f_code.co_filename):
                return secrets.randbits(bits)
            return frame.f_globals.setdefault("__entropy__", random.Random(name)).getrandbits(bits)
        if name.startswith("mcstudy."):
            break
    return _entropy.getrandbits(bits)


@functools.cache
def seeder(generators: frozenset[str]) -> Callable[[int, int], None]:
    """A function that moves `generators` to the stream `(key, replication)`."""
    if "numba" in generators:
        from numba import _helperlib

    def seed(key: int, replication: int) -> None:
        words = [key & 0xFFFFFFFF, key >> 32, replication & 0xFFFFFFFF, replication >> 32]
        if "numpy" in generators:
            np.random.seed(words)
        if "python" in generators:
            random.seed(key << 64 | replication)
        if "entropy" in generators:
            _entropy.seed(1 << 128 | key << 64 | replication)
        if "numba" in generators:
            state = random.Random(f"{key} {replication}").getstate()[1]
            _helperlib.rnd_set_state(_helperlib.rnd_get_np_state_ptr(), (state[-1], list(state[:-1])))

    return seed
