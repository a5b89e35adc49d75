"""Flash and stack for a program that leaves as C, where the user's compiler has the last word."""

import re

from barejax.codegen import llvm
from barejax.deploy.library.elf import Elf
from barejax.deploy.library.stack import stack_bound
from barejax.support.artifacts import Lowered

_SLOT_BYTES = 8
_CALL_BYTES = 256  # saved registers, arguments, a red zone


def c_footprint(lowered: Lowered) -> tuple[int, int]:
    """Return the flash that the program takes on the target's neutral 32-bit core, and a generous bound on its stack.

    The bound adds a slot for every variable to the frames on that core, so it also holds without optimisation.
    """
    elf = Elf(llvm.object_code(lowered.llvm_ir, lowered.target, level=1))
    results = re.findall(r"^ +%\S+ = (\w+)", lowered.llvm_ir, re.MULTILINE)
    variables = len(results) + results.count("phi")  # C copies a phi through a second variable
    stack = stack_bound(elf, lowered.external_functions) + _SLOT_BYTES * variables + _CALL_BYTES * len(elf.functions)
    return elf.code_bytes + elf.constant_bytes, stack
