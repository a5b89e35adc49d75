"""How much code and RAM may be spent on speed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    tiny: int  # tensors of up to this many elements live in registers
    small: int  # and so do these, where they come from or go to straight-line code
    straight_terms: int  # a product with up to this many terms is straight-line code
    unroll: int  # copies of a cheap loop body
    kernels: bool = True  # tile contractions and repack their constants
    outline: bool = True  # a large loop nest is a function, which equal nests share
    sums_in_blocks: bool = True  # a long sum of floats is made of shorter ones, and so keeps its low bits
    one_packing: bool = False  # repack a constant in one way whatever it is multiplied with
    winograd: bool = False  # int8 layers may take larger weights, and more scratch, for fewer multiplications
    workspace_bytes: int | None = None  # chains of layers run a row at a time until about this much is enough


SPEED = Tuning(tiny=8, small=64, straight_terms=343, unroll=4, winograd=True)
MEMORY = Tuning(tiny=8, small=64, straight_terms=343, unroll=4, workspace_bytes=0)
SIZE = Tuning(tiny=4, small=9, straight_terms=27, unroll=1)
# For tools that restructure loops themselves: HLS and Enzyme.
PLAIN = Tuning(tiny=1, small=1, straight_terms=1, unroll=1, kernels=False, outline=False)
