"""Write .mlir files, with their inputs and results, into a folder. It needs only JAX, of any release."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax
from jax.sharding import NamedSharding, PartitionSpec


def factorisations(a, x):
    positive = a @ a.T + jnp.eye(5)
    return (
        jnp.linalg.solve(a, x),
        jnp.linalg.cholesky(positive),
        *jnp.linalg.qr(a),
        *jnp.linalg.eigh(positive),
        jnp.linalg.svd(a, compute_uv=False),
        lax.linalg.tridiagonal_solve(a[0], a[1] + 3, a[2], a[:, :2]),
    )


def sharded(a, x):
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("rows",))
    a = lax.with_sharding_constraint(a, NamedSharding(mesh, PartitionSpec("rows")))
    return (jax.nn.softmax(a @ x),)


def assorted(a, x):
    key = jax.random.key(x.argmax())
    return (
        *lax.top_k(a, 2),
        jnp.fft.rfft(x),
        jax.random.normal(key, (3,)),
        jax.nn.gelu(a, approximate=False),
        jnp.arcsinh(x) + jnp.arccos(jnp.tanh(x)) + jnp.square(x) + jnp.sinh(x) + jnp.exp2(x) + lax.erf(x),
        *lax.scan(lambda c, row: (c + row, c @ row), x, a),
        jnp.cumsum(a.at[x.argsort()].add(x), 1),
    )


PROGRAMS = {function.__name__: function for function in (factorisations, sharded, assorted)}

if __name__ == "__main__":
    generator = np.random.default_rng(0)
    inputs = generator.standard_normal((5, 5), np.float32), generator.standard_normal(5, np.float32)
    for name, function in PROGRAMS.items():
        exported = export.export(jax.jit(function))(*inputs)
        (Path(sys.argv[1]) / f"{name}.mlir").write_text(exported.mlir_module())
        np.savez(Path(sys.argv[1]) / name, *inputs, *jax.jit(function)(*inputs))
