"""Carry what a branch has tested about an argument, such as a size within its bound, to the code behind it."""

from __future__ import annotations

from barejax.backends.c.flow import NEGATED, Flow, requirements
from barejax.backends.c.ir import Function, Value, constant, is_integer
from barejax.backends.c.ranges import Range, whole, within


def _tested_range(test: Value, holds: bool) -> tuple[Value, Range] | None:
    """For `x + offset <predicate> limit`, which is LLVM's form for a test of both ends."""
    (subject, limit), offset = test.operands, 0
    if subject.opcode == "add" and subject.operands[1].is_constant:
        subject, offset = subject.operands[0], subject.operands[1].number
    if subject.opcode != "argument" or not is_integer(subject.type) or subject.type == "i1" or not limit.is_constant:
        return None
    (lowest, highest), n = whole(subject.type), limit.number
    spans = {"eq": (n, n), "slt": (lowest, n - 1), "sle": (lowest, n), "sgt": (n + 1, highest), "sge": (n, highest)}
    if n >= 0:
        spans |= {"ult": (0, n - 1), "ule": (0, n)}
    elif n > lowest:  # as unsigned numbers, the negative ones are the largest
        spans |= {"ugt": (n + 1, -1), "uge": (n, -1)}
    span = spans.get(test.name if holds else NEGATED[test.name])
    found = span and (span[0] - offset, span[1] - offset)
    return (subject, found) if found and found[0] <= found[1] and within(found, (lowest, highest)) else None


def mark_guarded_arguments(function: Function) -> None:
    """Behind each such branch, read the argument through a `guarded(x, low, high)`."""
    if not any(is_integer(argument.type) for argument in function.arguments):
        return
    flow = Flow(function)
    guards = [
        (successor, *found)
        for block in flow.order
        for successor, outcome in zip(block.successors, (True, False))
        if len(block.successors) == 2 and block not in flow.innermost
        for test, holds in requirements(block.terminator.operands[0], outcome)
        if (found := _tested_range(test, holds))
    ]
    for start, argument, span in reversed(guards):  # an outer guard then comes to stand before an inner one
        guarded = Value("guarded", argument.type, [argument, *(constant(argument.type, end) for end in span)])
        for block in flow.order:
            for value in block.body if flow.dominates(start, block) else []:
                value.operands = [guarded if operand is argument else operand for operand in value.operands]
        start.add(guarded, 0)
