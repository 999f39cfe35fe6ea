"""Making draws from the global generators reproducible, at no cost to studies that never use them."""

import contextlib
import functools
import pickle
import random
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

GLOBAL_GENERATORS = frozenset({"numpy", "python", "numba"})
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)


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
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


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
        if "numba" in generators:
            state = random.Random(f"{key} {replication}").getstate()[1]
            _helperlib.rnd_set_state(_helperlib.rnd_get_np_state_ptr(), (state[-1], list(state[:-1])))

    return seed
