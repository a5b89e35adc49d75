"""Optimisation and code generation. The work is done in `llvm_process.py`."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from barejax.codegen.isolation import ask
from barejax.registry import Target

Passes: TypeAlias = Literal["optimize", "clean_up"]  # for machine code, or for code that becomes C


class Linked(NamedTuple):
    text: str
    undefined: list[str]  # the functions that it calls and does not have


def _addressing(target: Target, text: str) -> str:
    """When a loop moves its pointers. VLDR cannot do so first, as LDR can, and LLVM would then hold two copies."""
    if target.architecture != "arm" or not target.wide_multiply:
        return "none"
    loads = re.findall(r"= load (?:volatile )?(\w)", text)
    is_mostly_floats = target.fpu != "none" and 2 * loads.count("i") < len(loads)
    return "postindexed" if is_mostly_floats or target.kernel == "helium" else "preindexed"


def _machine(target: Target, text: str = "", level: int = 2) -> dict[str, object]:
    return {
        # With the GNU environment, LLVM calls memcpy and not __aeabi_memcpy4, which libgcc lacks.
        "triple": target.llvm_triple.replace("-eabi", "-gnueabi"),
        "keeps_order": target.keeps_our_order,
        "addressing": _addressing(target, text),
        "cpu": target.llvm_cpu,
        "features": target.llvm_features,
        "opt": level,
        "reloc": "pic" if target.architecture == "host" else "static",
        "abiname": target.llvm_abi,
    }


def link(texts: Sequence[str], target: Target, exported: Sequence[str], passes: Passes) -> Linked:
    """One module for the target, in which only `exported` can be seen from outside, after the passes."""
    return Linked(*ask("link", _machine(target), texts, exported, passes))


def object_code(text: str, target: Target, level: int = 2) -> bytes:
    return ask("object_code", _machine(target, text, level), text)


def assembly(text: str, target: Target) -> str:
    return ask("assembly", _machine(target, text), text)
