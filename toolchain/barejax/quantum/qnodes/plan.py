"""What a QNode asks of the QPU, with nothing of PennyLane left in it."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from barejax.locations import Location
from barejax.quantum.qnodes.circuit import Jaxpr, opened
from barejax.quantum.qnodes.gates import NativeGate
from barejax.transforms.inliner import Body

# A slot is an index into Plan.wires: one of the qubits that are measured at the end of a shot.
Word = tuple[tuple[int, str], ...]  # a product of Paulis, as sorted (slot, "X" | "Y" | "Z")

INVALID_SAMPLE = int(np.iinfo(np.int32).min)  # Catalyst's mark for a shot that postselection rejected


@dataclass(frozen=True)
class Rotation:
    """One gate of a change of basis."""

    native: NativeGate
    slots: tuple[int, ...]
    angle: float


@dataclass(frozen=True, eq=False)
class Readout:
    """A result other than the mean of a Pauli word.

    What it sees of a shot is either the bits of `slots`, or the circuit's output number `value`.
    """

    kind: Literal[
        "frequencies", "counts", "samples", "mean", "state", "density"
    ]  # the last two have (real, imaginary) last
    shape: tuple[int, ...]
    dtype: np.dtype
    slots: tuple[int, ...] = ()
    value: int | None = None
    eigenvalues: np.ndarray | None = None  # samples are these, indexed by the bits, and not the bits themselves
    rotations: tuple[Rotation, ...] = ()  # into its basis and back, for a simulator that is asked without shots
    undo: tuple[Rotation, ...] = ()

    @property
    def is_linear(self) -> bool:
        """In the density matrix, so that it can be averaged over branches, and parameter shift applies."""
        return self.kind in ("frequencies", "mean", "density")


@dataclass(frozen=True)
class Setting:
    """Results that the same shots can give."""

    rotations: tuple[Rotation, ...]
    slots: tuple[int, ...]
    words: tuple[int, ...]  # indices into Plan.words
    readouts: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """Running a plan gives the share of shots that postselection kept, the words' means, and each readout.

    Means and frequencies count a rejected shot as 0. That keeps them linear in the state, as parameter shift needs.
    """

    circuit: Jaxpr  # returns the qubits of the slots that are computed, then the values that readouts see
    qubits: int
    named_qubits: int  # the first of them, which a computed wire may name
    wires: tuple[int | None, ...]  # each slot's qubit; None where it is computed
    words: tuple[Word, ...]
    readouts: tuple[Readout, ...]
    settings: tuple[Setting, ...]
    # "branches" weighs every sequence of measurement outcomes, and "once" follows one at random.
    method: Literal["shots", "branches", "once"]
    fill_shots: bool  # repeat the shots that postselection rejects
    x64: bool
    location: Location | None

    @property
    def computed_wires(self) -> int:
        return self.wires.count(None)

    @property
    def keeps_phase(self) -> bool:
        return any(readout.kind == "state" for readout in self.readouts)

    @functools.cached_property
    def body(self) -> Body:
        return opened(self.circuit)
