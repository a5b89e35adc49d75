"""scf's loops and branches as blocks."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from barejax.codegen.llvm_ir.body import Body, Rule
from barejax.codegen.llvm_ir.types import Value, parse_type


class _Head:
    """The block that a loop returns to. Its phis are written once the body has given their next values."""

    def __init__(self, body: Body, initial: Sequence[Value]) -> None:
        self.body, self.name, self._initial, self._entry = body, body.fresh(), initial, body.label
        body.emit(f"br label %{self.name}.head")
        body.start(f"{self.name}.head")
        self._position = len(body.lines)
        body.lines.append("")
        self.values = [Value(f"%{body.fresh()}", x.type) for x in initial]

    def enter_if(self, condition: Value, debug: str = "") -> None:
        self.body.emit(f"br {condition}, label %{self.name}.body, label %{self.name}.end", debug)
        self.body.start(f"{self.name}.body")

    def repeat(self, following: Sequence[Value], condition: Value | None = None, debug: str = "") -> None:
        body = self.body
        body.lines[self._position] = "\n".join(
            f"  {x.name} = phi {x.type.text} [ {new.name}, %{body.label} ], [ {old.name}, %{self._entry} ]{body.debug}"
            for x, old, new in zip(self.values, self._initial, following, strict=True)
        )
        head = f"label %{self.name}.head"
        body.emit(f"br {condition}, {head}, label %{self.name}.end" if condition else f"br {head}", debug)
        body.start(f"{self.name}.end")


def _marked_for(body: Body, op: ir.Operation, first: Value, limit: Value, step: Value) -> None:
    """Tested at the bottom, as LLVM would make it anyway, so that the marked branch runs exactly once a trip."""
    name, flag = body.fresh(), parse_type("i1")
    body.emit(f"br {body.value(f'icmp slt {first}, {limit.name}', flag)}, label %{name}.first, label %{name}.end")
    body.start(f"{name}.first")
    head = _Head(body, [first])
    body.block(op.regions[0].blocks[0], head.values)
    marked = body.marked(op)
    following = body.value(f"add {head.values[0]}, {step.name}", first.type, marked)
    head.repeat([following], body.value(f"icmp slt {following}, {limit.name}", flag, marked), marked)
    body.emit(f"br label %{name}.end")
    body.start(f"{name}.end")


def _for(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    first, limit, step, *initial = operands
    if not initial and body.marked(op) != body.debug:
        _marked_for(body, op, first, limit, step)
        return ()
    head = _Head(body, [first, *initial])
    counter, less = head.values[0], "ult" if "unsignedCmp" in op.attributes else "slt"
    head.enter_if(body.value(f"icmp {less} {counter}, {limit.name}", parse_type("i1")))
    carried = body.block(op.regions[0].blocks[0], head.values)
    head.repeat([body.value(f"add {counter}, {step.name}", counter.type), *carried])
    return head.values[1:]


def _while(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    head = _Head(body, operands)
    condition, *passed = body.block(op.regions[0].blocks[0], head.values)
    head.enter_if(condition, body.marked(op))
    head.repeat(body.block(op.regions[1].blocks[0], passed))
    return passed


def _if(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    name, blocks = body.fresh(), [block for region in op.regions for block in region.blocks]
    body.emit(
        f"br {operands[0]}, label %{name}.yes, label %{name}.{'no' if len(blocks) > 1 else 'end'}", body.marked(op)
    )
    arms = []
    for side, block in zip(("yes", "no"), blocks):
        body.start(f"{name}.{side}")
        arms.append([(x, body.label) for x in body.block(block)])
        body.emit(f"br label %{name}.end")
    body.start(f"{name}.end")
    return [
        body.value(f"phi {a.type.text} [ {a.name}, %{from_a} ], [ {b.name}, %{from_b} ]", a.type)
        for (a, from_a), (b, from_b) in zip(*arms)
    ]


def _call(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return body.call(body.attribute(op, "callee"), operands, body.result_type(op))


RULES: dict[str, Rule] = {"scf.for": _for, "scf.while": _while, "scf.if": _if, "func.call": _call}
