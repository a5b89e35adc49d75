"""Optimisation and code generation. The work is done in `llvm_process.py`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from barejax.codegen.isolation import ask
from barejax.registry import Target

Passes: TypeAlias = Literal["optimize", "clean_up"]  # for machine code, or for code that becomes C


class Linked(NamedTuple):
    text: str
    undefined: list[str]  # the functions that it calls and does not have


def _machine(target: Target, level: int = 2) -> dict[str, object]:
    return {
        # With the GNU environment, LLVM calls memcpy and not __aeabi_memcpy4, which libgcc lacks.
        "triple": target.llvm_triple.replace("-eabi", "-gnueabi"),
        "keeps_order": target.keeps_our_order,
        # LLVM would move a pointer before its access, which VLDR cannot do, and would then hold two copies of it.
        "addressing": "postindexed" if target.architecture == "arm" and target.wide_multiply else "none",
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
    return ask("object_code", _machine(target, level), text)


def assembly(text: str, target: Target) -> str:
    return ask("assembly", _machine(target), text)
