"""The back end for any processor that has a C compiler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from barejax.backends.c.portable import to_c
from barejax.backends.protocol import Order
from barejax.codegen import llvm
from barejax.deploy.library import build_library
from barejax.loops.tuning import Tuning
from barejax.registry import Target
from barejax.support.artifacts import Library, Lowered
from barejax.support.signature import Signature


class CBackend:
    caller_owns_memory = True

    def tuning(self, asked: Tuning) -> Tuning:
        """The C compiler shapes the loops. With sanitizers, Clang 14 takes minutes over a tiled one."""
        return replace(asked, unroll=1, kernels=False)

    def runtime_modules(self, signature: Signature) -> Sequence[str]:
        return ()

    def llvm_passes(self) -> llvm.Passes:
        return "clean_up"

    def machine_code(self, llvm_ir: str, target: Target) -> bytes:
        return b""

    def deliver(self, lowered: Lowered, code: bytes, order: Order) -> Library:
        reserved = {"reserve_ram": order.options.reserve_ram, "reserve_flash": order.options.reserve_flash}
        return build_library(lowered, to_c(lowered), board=order.board, c_sources=order.c_sources, **reserved)

    def listings(self, library: Library) -> Mapping[str, Callable[[], str]]:
        return {"c": library.files[f"{library.signature.name}.c"].decode}
