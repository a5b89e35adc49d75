"""Calls from the loops to functions in assembly."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from barejax.loops import ir
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.support import dtypes
from barejax.support.affine import Index

ROUTINE_PREFIX = "barejax_routine_"
NUMBER = "{number}"  # in a routine's text, it makes a symbol unique


@dataclass(frozen=True)
class Span:
    """Bytes that a routine reads or writes, from the element `index` on."""

    buffer: ir.Buffer
    index: Index
    nbytes: int
    is_store: bool = False


@dataclass(eq=False, slots=True)
class RoutineCall(ir.Call):
    """Its arguments are the addresses of `spans`. Any write may come before any read."""

    spans: tuple[Span, ...] = ()
    text: str = ""


def call_routine(builder: Builder, text: str, spans: Sequence[Span]) -> None:
    """`text` is the body of a function. Equal ones are stored once."""
    name = f"{ROUTINE_PREFIX}{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    builder.module.external_functions[name] = None
    addresses = []
    for span in spans:
        start = Scalar(builder, dtypes.I32)
        builder.block.append(ir.AddressOf(start, span.buffer, builder.location))
        addresses.append(start + builder.scalar(span.index * span.buffer.dtype.itemsize))
    written = tuple(span.buffer for span in spans if span.is_store)
    builder.block.append(RoutineCall(None, name, tuple(addresses), written, builder.location, tuple(spans), text))


def assembly_of(module: ir.Module) -> str:
    """All the module's routines, as local functions."""
    calls = (x for function in module.entries for x in ir.walk(function.body) if isinstance(x, RoutineCall))
    routines = {call.callee: call.text for call in calls}
    lines = ['.pushsection .text.routines,"ax",%progbits']
    for number, (name, text) in enumerate(routines.items()):
        lines += [".p2align 2", f".type {name},%function", f"{name}:", text.replace(NUMBER, str(number))]
        lines.append(f".size {name},.-{name}")
    return "\n".join([*lines, ".popsection"]) if routines else ""
