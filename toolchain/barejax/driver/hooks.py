"""Takes a build through the user's passes at "linalg", "loops" and "llvm"."""

import re
from collections.abc import Sequence

from barejax.catalyst import upstream
from barejax.catalyst.program import has_catalyst, needs_catalyst
from barejax.codegen.llvm_ir import Untranslatable
from barejax.codegen.translation import Hooks, deep_recursion, import_version
from barejax.driver.user_passes import Passes, run_passes
from barejax.errors import CompileError
from barejax.graph.ir import Region
from barejax.graph.linalg import read_linalg, write_linalg
from barejax.loops import mathlib
from barejax.support.artifacts import StableHlo
from barejax.support.signature import Signature

_NAMED_OPERATION = re.compile(r'"linalg\.(?!generic"|matmul"|fill"|yield"|index")')


class UserHooks(Hooks):
    def __init__(self, passes: Passes) -> None:
        self.passes = passes
        self._after_passes: list[str] = []

    def on_graph(self, graph: Region) -> Region:
        if not self.passes.get("linalg"):
            return graph
        written = write_linalg(graph)
        text = run_passes("linalg", written.text, self.passes)
        self._after_passes.append(text)
        if has_catalyst() and _NAMED_OPERATION.search(text):
            text = run_passes("linalg", text, {"linalg": ("linalg-generalize-named-ops",)})
        return read_linalg(text, written, mathlib.FUNCTIONS)

    def linalg(self, sources: Sequence[StableHlo], signature: Signature) -> list[str]:
        """Each version as the passes left it. With Catalyst it is verified, and in the form that people read."""
        with deep_recursion():
            texts = self._after_passes[-len(sources) :] or [
                write_linalg(import_version(x, signature).graph).text for x in sources
            ]
        return list(map(upstream.printed, texts)) if has_catalyst() else texts

    def on_loops(self, text: str) -> str:
        return run_passes("loops", text, self.passes)

    def to_llvm_ir(self, text: str) -> str:
        """Upstream's lowering takes over where the user's passes go beyond barejax's own."""
        if self.passes.get("llvm"):
            needs_catalyst("a pass at the stage 'llvm'")
        else:
            try:
                return super().to_llvm_ir(text)
            except CompileError as error:  # jaxlib cannot parse every dialect
                if not self.passes.get("loops"):
                    raise
                needs_catalyst(f"lowering {error}" if isinstance(error, Untranslatable) else "what the passes left")
        return upstream.to_llvm_ir(run_passes("llvm", upstream.to_llvm_dialect(text), self.passes))
