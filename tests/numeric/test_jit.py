import gc
import pickle
from typing import NamedTuple

import numba
import numpy as np
import pytest

from mcstudy.numeric import caching
from mcstudy.numeric.callees import Kernel
from mcstudy.numeric.elementary import exp
from mcstudy.numeric.jit import kernel, leaf


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_folder", lambda: tmp_path)
    return tmp_path


def total(x, scale=1.0):
    if not len(x):
        raise ValueError("nothing to add")
    result = 0.0
    for value in x:
        result += value * scale
    return result


def mean_with(add):
    return numba.njit(lambda x: add(x) / add(x**0, scale=0.5) / 2)


def refuse(*_):
    raise AssertionError("compiled again")


def test_a_callee_takes_defaults_and_keywords_raises_and_stays_callable_from_python():
    add, thresholds = leaf(total), gc.get_threshold()
    mean = mean_with(add)
    assert mean(np.arange(5.0)) == 2
    with pytest.raises(ValueError, match="nothing to add"):
        mean(np.empty(0))
    assert not add.signatures
    assert add(np.arange(5.0), 2.0) == 20
    assert gc.get_threshold() == thresholds


def test_a_callee_is_compiled_once_for_all_processes(monkeypatch):
    mean_with(leaf(total))(np.arange(5.0))
    monkeypatch.setattr(Kernel, "_compile_callee", refuse)
    assert mean_with(leaf(total))(np.arange(7.0)) == 3


def test_each_signature_gets_its_own_code_back():
    arrays = np.arange(6.0), np.arange(6.0)[::2], np.arange(4)
    for x in arrays:
        kernel(total)(x)
    again = kernel(total)
    assert [again(x) for x in arrays] == [15, 6, 6]
    assert sum(again.stats.cache_hits.values()) == 3


def test_types_of_the_same_name_do_not_share_code():
    def first(pair):
        return pair.a

    for names, expected in (("ab", 1), ("ba", 2)):
        pair = NamedTuple("Pair", [(name, int) for name in names])
        assert kernel(first)(pair(1, 2)) == expected


@pytest.mark.parametrize("kept", [0, 100])
def test_an_unfinished_file_is_compiled_again(folder, kept):
    kernel(total)(np.arange(3.0))
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:kept])
    assert kernel(total)(np.arange(4.0)) == 6
    assert path.stat().st_size > kept


def test_a_cache_that_cannot_be_written_costs_only_time(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setattr(caching, "_folder", lambda: folder / "file" / "kernels")
    assert kernel(total)(np.arange(4.0)) == 6


def test_code_is_filed_under_the_sources_it_was_imported_from(folder, monkeypatch):
    add = kernel(total)
    monkeypatch.setattr(caching, "_folder", lambda: folder / "upgraded")
    add(np.arange(4.0))
    assert [path.name.partition("-")[0] for path in folder.iterdir()] == ["total"]


def test_a_pickled_kernel_carries_no_code():
    pickled = pickle.dumps(exp)
    assert pickle.loads(pickled) is exp
    assert exp.py_func.__code__.co_code not in pickled
