"""Reverse mode by Enzyme, which Catalyst's driver runs on LLVM IR.

The function is compiled on its own and differentiated, and the program calls the result as it would a C function.
"""

import math
import re
import tempfile
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from barejax.catalyst.enzyme import lowering, suitability, tape
from barejax.catalyst.program import TookTooLong, run_catalyst
from barejax.support.jax_internals import core
from barejax.transforms import jaxprs
from barejax.transforms.gradients import settings

_TIMEOUT_SECONDS = 120


def differentiate(jaxpr: ClosedJaxpr, moving: Sequence[int]) -> Callable[..., Sequence[jax.Array]] | str:
    """A function from arguments and cotangents to results and gradients, or why Enzyme is not to be trusted."""
    context = settings.current()
    assert context.target is not None
    if not context.target.has_machine_code:
        return f"Enzyme's output is machine code, and {context.target.name} is written as source"
    if reason := suitability.objection(jaxpr):
        return reason
    jaxpr = jaxprs.rewritten(jaxpr, suitability.regular)
    name = f"barejax_vjp{len(context.modules)}"
    try:
        primal = lowering.differentiable_ir(jaxpr, f"{name}_primal", context.target)
        derivative = _run_enzyme(primal + _request(jaxpr, moving, name))
        taped = tape.place_on_tape(_for_any_target(derivative, name), name, context.tape_bytes)
        module, math_functions = lowering.with_math_functions(taped.llvm_ir, name, context.target)
    except tape.Unfit as reason:
        return str(reason)
    context.modules.update({name: module} | ({f"{name}_math": math_functions} if math_functions else {}))
    kinds = [*jaxpr.out_avals, *(jaxpr.in_avals[position] for position in moving)]
    results = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in kinds]
    scratch = jax.ShapeDtypeStruct((max(taped.nbytes // 4, 1),), np.int32)
    return lambda *operands: jax.ffi.ffi_call("barejax.call", [*results, scratch])(*operands, symbol=name)[:-1]


def _request(jaxpr: ClosedJaxpr, moving: Sequence[int], name: str) -> str:
    """The function that the program calls, with a marker where Enzyme puts the derivative."""
    inputs, outputs = jaxpr.in_avals, jaxpr.out_avals
    arguments, cotangents, values, gradients = (
        [f"ptr %{prefix}{i}" for i in positions]
        for prefix, positions in zip("acvg", (range(len(inputs)), range(len(outputs)), range(len(outputs)), moving))
    )
    # With strong zeros, a value that no result depends on adds 0 to a gradient even where its slope is infinite.
    # LLVM computes both sides of a cheap branch, so without them the side that is not taken could give NaN.
    lines, marked = [], ['metadata !"enzyme_strong_zero"']
    for i, kind in enumerate(outputs):  # Enzyme clears the cotangents that it is given
        lines.append(f"%seed{i} = alloca [{kind.size} x {suitability.FLOAT_TYPES[kind.dtype]}]")
    for i, kind in enumerate(inputs):
        marked.append(
            f'metadata !"enzyme_dup", ptr %a{i}, ptr %g{i}' if i in moving else f'metadata !"enzyme_const", ptr %a{i}'
        )
        if i in moving:
            lines.append(f"call void @llvm.memset.p0.i32(ptr %g{i}, i8 0, i32 {_bytes(kind)}, i1 false)")
    for i, kind in enumerate(outputs):
        marked.append(f'metadata !"enzyme_dup", ptr %v{i}, ptr %seed{i}')
        lines.append(f"call void @llvm.memcpy.p0.p0.i32(ptr %seed{i}, ptr %c{i}, i32 {_bytes(kind)}, i1 false)")
    lines += [f"call void (ptr, ...) @__enzyme_autodiff(ptr @{name}_primal, {', '.join(marked)})", "ret i32 0"]
    body = "\n  ".join(lines)
    return f"""
declare void @__enzyme_autodiff(ptr, ...)
define i32 @{name}({", ".join([*arguments, *cotangents, *values, *gradients])}, ptr %tape) optsize {{
entry:
  {body}
}}
"""


def _bytes(kind: core.ShapedArray) -> int:
    return math.prod(kind.shape) * kind.dtype.itemsize


def _run_enzyme(module: str) -> str:
    options = ["--enzyme-fast-math=false", "--enzyme-always-inline", "--enzyme-print-perf"]
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["--tool=llc", "-o", "-", f"--workspace={folder}", *options]
        try:
            done = run_catalyst(arguments, module, "Enzyme", _TIMEOUT_SECONDS)
        except TookTooLong as error:
            raise tape.Unfit(error) from None
    # After this warning, it would add gradients to a constant in place of that constant's shadow.
    if done.returncode or "Mismatched activity" in done.stderr or "@__enzyme_autodiff(" in done.stdout:
        said = re.search(r"Enzyme: (.{0,120})|$", done.stderr)
        raise tape.Unfit(f"Enzyme failed or warned{f' ({said[1].strip()})' if said and said[1] else ''}")
    return done.stdout


def _for_any_target(module: str, name: str) -> str:
    """Drop what LLVM assumed of the host and of `malloc`, and inferred while the tape was unused."""

    def bare(header: re.Match[str]) -> str:
        parameters = ", ".join(f"ptr {parameter}" for parameter in re.findall(r"%\w+", header[0]))
        return f"define i32 @{name}({parameters}) nounwind noinline {{"

    module = re.sub(rf"^define .*@{name}\(.*$", bare, module, flags=re.M)
    module = re.sub(r"^target .*\n", "", module, flags=re.M)
    return re.sub(r"\balign (8|16)\b", "align 4", module).replace(" tail call ", " call ")
