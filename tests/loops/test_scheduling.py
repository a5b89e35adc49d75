"""The order of straight float code, and its registers, on a few lines of the loop IR."""

import functools
import operator

import pytest

from barejax.loops import ir
from barejax.loops.builder import Builder
from barejax.loops.memory import MemoryPlan
from barejax.loops.scalar import Scalar
from barejax.loops.scheduling import schedule_module
from barejax.registry import find_target
from barejax.support.dtypes import F32, I32


def scheduled(builder):
    builder.module.entries.append(ir.Function("f", (), builder.block))
    schedule_module(builder, MemoryPlan({}, {}, (), 0))
    return list(ir.walk(builder.block))


@pytest.mark.parametrize("target", ["cortex-m4f", "cortex-m7"])
def test_all_that_a_store_may_overwrite_is_loaded_before_it(target):
    builder, state = Builder(find_target(target)), ir.Buffer(F32, 50, "state")
    old = [builder.load(state, i) for i in range(50)]
    builder.store(state, Scalar(builder, I32, within=(0, 49)), builder.constant(7, F32))
    builder.store(state, 0, functools.reduce(operator.mul, old, builder.load(state, 3)))
    accesses = [x.is_store for x in scheduled(builder) if isinstance(x, ir.Access) and x.buffer is state]
    assert accesses == [False] * 50 + [True, False, True]


def test_a_state_is_read_for_the_last_time_before_its_next_value_is_made():
    builder = Builder(find_target("cortex-m4f"))
    first, second = (builder.variable(builder.constant(1, F32)) for _ in range(2))
    with builder.loop(10):
        a, b = first.get(), second.get()
        first.set(made := b * 0.3)
        second.set((reader := b * b * 0.7 + a) * 0.9)
    results = [x.result for x in scheduled(builder) if isinstance(x, ir.Op)]
    assert results.index(reader) < results.index(made)
