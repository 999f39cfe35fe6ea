"""Making draws from the global generators reproducible, at no cost to studies that never use them."""

import contextlib
import functools
import pickle
import random
import secrets
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mcstudy.errors import StudyError
from mcstudy.tracebacks import is_library

GLOBAL_GENERATORS = frozenset({"numpy", "python", "numba", "entropy"})
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
_entropy = random.Random()  # stands in for the system's, behind `default_rng()` and its like


def scrambled_states() -> dict[str, Any]:
    """From a state that no study can return to, so that even seeding a generator shows as a move."""
    seeder(GLOBAL_GENERATORS if "numba" in sys.modules else GLOBAL_GENERATORS - {"numba"})(
        secrets.randbits(64), 0
    )
    return states()


def own_generators(namespaces: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The generators that the study keeps in global variables, by name."""
    return {
        name: value
        for namespace in namespaces
        for name, value in namespace.items()
        if isinstance(value, GENERATOR_TYPES) and not isinstance(value, random.SystemRandom)
    }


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
        with _entropy_from(_refused_to_users):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def seeded_entropy() -> contextlib.AbstractContextManager[None]:
    """A NumPy generator that is made without a seed takes one from the current call's stream."""
    return _entropy_from(_seeded_outside_imports)


@contextlib.contextmanager
def _entropy_from(source: Callable[[int], int]) -> Iterator[None]:
    namespace = vars(np.random.bit_generator)  # where SeedSequence looks up its source
    usual, namespace["randbits"] = namespace.get("randbits"), source
    try:
        yield
    finally:
        namespace["randbits"] = usual


def _seeded_outside_imports(bits: int) -> int:
    """A module is imported only once in a process, so what it takes must not shift the call's stream."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code.co_name == "<module>":
            return secrets.randbits(bits)
        if frame.f_globals.get("__name__", "").startswith("mcstudy."):
            break
    return _entropy.getrandbits(bits)


def _refused_to_users(bits: int) -> int:
    if not is_library(sys._getframe(1).f_code.co_filename):
        raise StudyError(
            "a generator without a seed would give every worker other numbers; "
            "give it a seed, or draw from the `rng` argument of a @study.setup"
        )
    return secrets.randbits(bits)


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
