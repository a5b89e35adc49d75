"""What cannot run on a device is refused by its name and its line."""

import jax
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.sharding import PartitionSpec

import barejax


def on_two_devices(function):
    mesh = jax.sharding.AbstractMesh((2,), ("i",))
    return jax.shard_map(function, mesh=mesh, in_specs=PartitionSpec("i"), out_specs=PartitionSpec())


REFUSED = {
    "pure_callback": lambda x: jax.pure_callback(np.sin, x, x),
    "io_callback": lambda x: io_callback(np.sin, x, x),
    "debug.print": lambda x: (jax.debug.print("{}", x), x)[1],
    "debug.callback": lambda x: lax.fori_loop(0, 3, lambda i, x: (jax.debug.callback(print, x), x)[1], x),
    "my_kernel": lambda x: jax.ffi.ffi_call("my_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(x),
    "psum": lambda x: on_two_devices(lambda x: lax.psum(x, "i"))(x),
}


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_by_name_and_line(name):
    with pytest.raises(barejax.CompileError, match=name) as caught:
        barejax.compile(REFUSED[name], np.ones(4, np.float32), target="cortex-m4f")
    assert f"test_refusals.py:{REFUSED[name].__code__.co_firstlineno}" in str(caught.value)
