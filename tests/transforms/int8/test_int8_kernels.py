"""Random int8 layers on each family of kernels.

The generated code differs with the core and with the shape, so each program holds many unrelated layers.
"""

import numpy as np
import pytest

from barejax.loops.routines import ROUTINE_PREFIX
from tests.transforms.int8.layers import TARGETS, assert_exact, random_chain, random_mobile_network, random_network

GOALS = ["speed", "memory", "speed", "size"]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 13))]


def assert_exact_in_routines(chains, random, **options):
    program = assert_exact(chains, random, **options)
    assert options["optimize"] == "size" or ROUTINE_PREFIX in program.library.lowered.llvm_ir


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_layers_are_exact(target, seed):
    random = np.random.default_rng([seed, TARGETS.index(target)])
    assert_exact_in_routines([random_chain(random) for _ in range(8)], random, target=target, optimize=GOALS[seed % 4])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_networks_are_exact(target, seed):
    random = np.random.default_rng([seed, TARGETS.index(target), 1])
    assert_exact_in_routines([random_network(random)], random, target=target, optimize=GOALS[(seed + 1) % 4])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_mobile_networks_are_exact(target, seed):
    random = np.random.default_rng([seed, TARGETS.index(target), 2])
    assert_exact_in_routines([random_mobile_network(random)], random, target=target, optimize=GOALS[seed % 4])
