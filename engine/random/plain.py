"""Per-replication streams for plain functions, and the keys of all streams."""

import hashlib
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence


def stream_key(seed: int, parameters: str, stream: str) -> int:
    """A 64-bit Philox key. Stored results depend on this formula."""
    text = f"{seed}\0{parameters}\0{stream}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


class PlainStream(ISpawnableSeedSequence):
    """One Generator that is moved to a replication's stream, ten times cheaper than making a new one."""

    def __init__(self, key: int) -> None:
        self._key, self._spawned = key, 0
        self._counter = [0, 0, 0, 0]
        self._state: Any = {
            "bit_generator": "Philox",
            "state": {"counter": self._counter, "key": [key, 0]},
            "buffer": [0, 0, 0, 0],
            "buffer_pos": 4,
            "has_uint32": 0,
            "uinteger": 0,
        }
        self._bits = np.random.Philox(self)  # type: ignore[arg-type]
        self._generator = np.random.Generator(self._bits)

    def at(self, replication: int) -> np.random.Generator:
        self._counter[2], self._spawned = replication, 0
        self._bits.state = self._state
        return self._generator

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.zeros(n_words, dtype)  # `at` sets the whole state

    def spawn(self, n_children: int) -> list[Any]:
        """Behind `rng.spawn`: children depend on the replication, not on earlier ones."""
        first, self._spawned = self._spawned, self._spawned + n_children
        keys = [(self._counter[2], child) for child in range(first, self._spawned)]
        return [np.random.SeedSequence(self._key, spawn_key=key) for key in keys]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the Generator keeps the children that it would have spawned."""
        return _seed_sequence, (self._key, self._counter[2], self._spawned)


def _seed_sequence(key: int, replication: int, spawned: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(key, spawn_key=(replication,), n_children_spawned=spawned)
