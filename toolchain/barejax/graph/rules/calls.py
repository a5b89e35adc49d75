"""Calls to C functions, and the operations that cannot run on a device.

The custom call "barejax.call" takes these attributes. The C function gets the operands, then a pointer for each
result, and returns an int32. A negative one ends the program with that code.

| symbol | the function's name |
| qpu | the program's QPU is passed first |
| by_value | operands of rank 0 are passed as they are, not by pointer |
| returns_value | the first result is the function's return value, and has no pointer |
| no_status | what the function returns, if anything, is no code, and may have any type |
"""

import re
from typing import Any

from barejax.errors import CompileError
from barejax.graph.rules.table import Op, Parts, rule
from barejax.support import dtypes

_CALLBACK = "a Python callback or jax.debug.print needs Python, which the device does not have"
_COLLECTIVE = "it needs several devices, and barejax compiles for one"
_REASONS = {
    r"python_(cpu|gpu)_callback|infeed|outfeed|\.send$|\.recv$": f"{_CALLBACK}\n  try: return the value, or call C "
    "with barejax.c_function",
    r"all_(reduce|gather|to_all)|collective_|reduce_scatter": _COLLECTIVE,
    r"(partition|replica)_id|manual_computation|SPMD": _COLLECTIVE,
}


def refusal(op: Op) -> CompileError:
    """The error for an operation that has no rule."""
    name = f"the custom call {op.name[1:]}" if op.name.startswith("@") else op.name
    for pattern, reason in _REASONS.items():
        if re.search(pattern, op.name):
            return CompileError(f"{name} cannot run on a device: {reason}", op.graph.location)
    hint = "\n  try: write it in JAX, or call C with barejax.c_function" if op.name.startswith("@") else ""
    return CompileError(f"{name} is not supported{hint}", op.graph.location)


@rule("@barejax.call")
def _call(op: Op) -> list[Parts]:
    graph = op.graph
    operands = [graph.stack(parts) if len(parts) == 2 else parts[0] for parts in op.operands if parts]
    if any(None in shape for _, shape in op.types):
        raise CompileError(f"{op['symbol']} returns an array of a bounded size: use variants= for it", graph.location)
    types = [(dtypes.real_part(t), shape + (2,) * (t.kind == "c")) for t, shape in op.types if t is not None]
    flags: dict[str, Any] = {
        name: bool(op.get(name, False)) for name in ("qpu", "by_value", "returns_value", "no_status")
    }
    effects = bool(op.get("has_side_effect", False))
    results = iter(graph.node("call", operands, types, has_effects=effects, symbol=op["symbol"], **flags))
    return [
        () if t is None else graph.unstack(next(results)) if t.kind == "c" else (next(results),) for t, _ in op.types
    ]
