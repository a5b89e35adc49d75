"""A program's arrays as the ports and the state of a module."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from barejax.backends.circuits.nets import Range, limits
from barejax.backends.circuits.operations import check_integer
from barejax.errors import CompileError
from barejax.support import dtypes
from barejax.support.signature import Leaf, Signature

HANDSHAKES = ("in_valid", "in_ready", "out_valid", "out_ready")


@dataclass(frozen=True, eq=False)
class Port:
    leaf: Leaf
    role: Literal["input", "state", "output"]
    bits: int  # of an element
    initial: tuple[int, ...] = ()  # of a state

    @property
    def name(self) -> str:
        return self.leaf.name

    @property
    def size(self) -> int:
        return self.leaf.size

    @property
    def limits(self) -> Range:
        return limits(self.bits, self.leaf.dtype.kind == "i")

    def pack(self, array: np.ndarray) -> int:
        """Row-major, with element 0 in the lowest bits."""
        words = (f"{int(number) % (1 << self.bits):0{self.bits}b}" for number in reversed(np.ravel(array).tolist()))
        return int("0" + "".join(words), 2)

    def unpack(self, packed: int) -> np.ndarray:
        text, least = f"{packed:0{self.size * self.bits}b}", self.limits[0]
        words = (int(text[i * self.bits : (i + 1) * self.bits], 2) for i in reversed(range(self.size)))
        numbers = [(word - least) % (1 << self.bits) + least for word in words]
        return np.array(numbers, self.leaf.dtype).reshape(self.leaf.shape)


def ports_of(signature: Signature, initial_state: Sequence[np.ndarray], word: int | None) -> list[Port]:
    """In the order of the entry's parameters. `word` is the length of a fixed-point number, if there are any."""
    ports, initial = [], iter(initial_state)
    for i, leaf in enumerate(signature.inputs + signature.outputs):
        check_integer(leaf.dtype, leaf.name)
        if leaf.name in ("clk", "rst", "out_last", *HANDSHAKES):
            raise CompileError(f"the module has a port called {leaf.name} of its own\n  try: rename the argument")
        bits = dtypes.bits(leaf.dtype)
        if leaf.is_state:
            ports.append(Port(leaf, "state", bits, tuple(map(int, np.ravel(next(initial)).tolist()))))
        else:
            bits = min(bits, word) if word and leaf.scale is not None else bits
            ports.append(Port(leaf, "input" if i < len(signature.inputs) else "output", bits))
    return ports


def wired(ports: Sequence[Port], role: str) -> list[Port]:
    """An empty array has no wires."""
    return [port for port in ports if port.role == role and port.size]


def beats(ports: Sequence[Port], role: str) -> int:
    """How many transfers a call's inputs or results take on a stream."""
    return max((port.size for port in wired(ports, role)), default=1)
