"""The back end for processors that LLVM reaches: an object in an archive."""

from collections.abc import Callable, Mapping, Sequence

from barejax.backends import assembling
from barejax.backends.protocol import Order
from barejax.codegen import llvm, qpu_calls
from barejax.deploy.library import build_library
from barejax.loops.tuning import Tuning
from barejax.registry import Target
from barejax.support.artifacts import Library, Lowered
from barejax.support.signature import Signature


class LlvmBackend:
    caller_owns_memory = True

    def tuning(self, asked: Tuning) -> Tuning:
        return asked

    def runtime_modules(self, signature: Signature) -> Sequence[str]:
        return [qpu_calls.dispatchers_ir()] if signature.qubits else []

    def llvm_passes(self) -> llvm.Passes:
        return "optimize"

    def machine_code(self, llvm_ir: str, target: Target) -> bytes:
        return assembling.object_code(llvm_ir, target)

    def deliver(self, lowered: Lowered, code: bytes, order: Order) -> Library:
        reserved = {"reserve_ram": order.options.reserve_ram, "reserve_flash": order.options.reserve_flash}
        return build_library(lowered, code, board=order.board, c_sources=order.c_sources, **reserved)

    def listings(self, library: Library) -> Mapping[str, Callable[[], str]]:
        return {"assembly": lambda: assembling.assembly(library.lowered.llvm_ir, library.target)}
