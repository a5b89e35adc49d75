import os
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.driver import generation
from barejax.support import cache

ENTRY = {"code": bytes(range(256)), "empty": b""}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BAREJAX_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("BAREJAX_CACHE", raising=False)
    return tmp_path / "programs"


def test_work_is_done_once_for_each_key():
    assert cache.cached(lambda: ENTRY, "a", "b") == cache.cached(pytest.fail, "a", "b") == ENTRY
    assert cache.cached(dict, "ab") == cache.cached(dict, "a", "c") == {}


def test_another_toolchain_or_the_switch_does_the_work_again(monkeypatch):
    cache.cached(lambda: ENTRY, "key")
    with monkeypatch.context() as changed:
        changed.setattr(cache, "_toolchain", lambda: "newer")
        assert cache.cached(dict, "key") == {}
    monkeypatch.setenv("BAREJAX_CACHE", "off")
    assert cache.cached(dict, "key") == {}


def test_a_damaged_entry_is_never_believed(folder):
    cache.cached(lambda: ENTRY, "key")
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    for position in np.random.default_rng(0).permutation(len(whole))[:300]:
        for damaged in (whole[:position], whole[:position] + bytes([whole[position] ^ 0x41]) + whole[position + 1 :]):
            file.write_bytes(damaged)
            assert cache.cached(lambda: ENTRY, "key") == ENTRY


def test_ctrl_c_while_writing_leaves_nothing(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cache.cached(lambda: ENTRY, "key")
    assert not list(folder.iterdir())


def test_parallel_builds_get_whole_entries_while_others_are_evicted(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 250_000)

    def build(number):
        entry = {"code": bytes([number % 5]) * 100_000}
        return cache.cached(lambda: entry, str(number % 5)) == entry

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(build, range(200)))
    cache.cached(lambda: ENTRY, "last")
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 250_000


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    folder.write_text("a file is in the way")
    assert cache.cached(lambda: ENTRY, "key") == ENTRY


def compiled(weight=2.0, state=0.0, **options):
    def smooth(average, x):
        return average * weight + jnp.sort(x)

    average = np.zeros(2000, np.float32)
    average[1000] = state
    return barejax.compile(smooth, average, average, **{"target": "cortex-m4f", "state": (0,)} | options)


def test_an_unchanged_rebuild_is_looked_up_and_any_change_is_compiled(folder, monkeypatch):
    programs = []
    for _ in range(2):
        programs.append(compiled())
        monkeypatch.setattr(generation, "translate", lambda *_, **__: 1 / 0)
    assert programs[0].library == programs[1].library and programs[0].library.lowered.placements
    assert programs[0].stages["loops"] == programs[1].stages["loops"]
    changes = [{"weight": 2.0000002}, {"state": 1}, {"strict": True}, {"optimize": "size"}, {"name": "other"}]
    changes += [{"float_abi": "soft"}, {"target": "rv32imc"}, {"passes": {"loops": ["cse"]}}]
    for change in changes:
        with pytest.raises(ZeroDivisionError):
            compiled(**change)
