import errno

import pytest
from numba.core import caching

from stair_core import jit


def double(x):
    return 2 * x


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("STAIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(jit, "_cache_dir", jit._cache_dir.__wrapped__)
    return tmp_path / "cache"


def test_kernels_are_kept_in_stair_cache(cache):
    assert jit.kernel(double)(4) == 8
    again = jit.kernel(double)
    assert again(5) == 10 and again.stats.cache_hits
    assert list(cache.glob("numba/*/*/*.nbc"))


@pytest.mark.parametrize("fault", ["full", "unwritable"])
def test_a_cache_that_takes_nothing_is_named_and_stops_nothing(cache, monkeypatch, capsys, fault):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if fault == "full":
        monkeypatch.setattr(caching.IndexDataCacheFile, "save", full)
    else:
        cache.touch()
    assert jit.kernel(double)(4) == 8
    assert f"cannot be kept in {cache}/numba" in capsys.readouterr().err
