"""Graphs of JAX functions, as text, after some of the passes."""

import jax
import numpy as np

from barejax.frontends.jax.tracing import stablehlo_text
from barejax.graph.importer import import_module
from barejax.graph.passes import run_passes
from barejax.graph.printer import print_graph
from barejax.loops import mathlib
from barejax.loops.builder import Builder
from barejax.loops.emitter import settings_of
from barejax.registry import find_target
from barejax.support import mlir


def array(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def graph_of(function, *examples):
    text = stablehlo_text(jax.jit(function, keep_unused=True).trace(*examples))
    return import_module(mlir.parse(text), [(x.dtype, x.shape) for x in examples], (), mathlib.FUNCTIONS)


def after(passes, function, *examples, strict=False):
    """The lines of the graph's body."""
    settings = settings_of(Builder(find_target("cortex-m4f"), strict))
    graph = run_passes(graph_of(function, *examples), settings, passes)
    return [line.strip() for line in print_graph(graph).splitlines()[1:-1]]


def operations(lines):
    return [line.split(" = ")[1].split()[0] for line in lines if " = " in line]
