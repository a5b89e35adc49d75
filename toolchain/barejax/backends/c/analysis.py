"""All that is known about one function before any C is written."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from barejax.backends.c.addresses import Address, Addresses
from barejax.backends.c.flow import Counter, Flow, Loop
from barejax.backends.c.guards import mark_guarded_arguments
from barejax.backends.c.ir import Block, Function, Module, Value
from barejax.backends.c.normalize import normalize, users
from barejax.backends.c.ranges import Ranges

MEMORY_INTRINSICS = ("memcpy", "memmove", "memset")


def has_effect(value: Value, module: Module) -> bool:
    """For instructions other than terminators. A function of scalars that calls nothing outside has none."""
    if value.opcode != "call":
        return value.opcode in ("store", *MEMORY_INTRINSICS)
    callee = module.functions[value.name]
    if not callee.blocks or any(operand.type == "ptr" for operand in value.operands):
        return True
    return any(inner.opcode == "call" and has_effect(inner, module) for inner in callee.instructions())


class Analysis:
    def __init__(self, function: Function, module: Module) -> None:
        normalize(function)
        mark_guarded_arguments(function)
        self.function, self.module = function, module
        self._resolver = Addresses(function)
        self.flow = Flow(function)
        self.ranges = Ranges(self.flow)
        self.users = users(function)
        self._addresses: dict[Value, Address] = {}
        self.for_counters = {loop: found for loop in self.flow.loops.values() if (found := self._for_counter(loop))}
        self._stepped = {counter.phi: counter for counter in self.for_counters.values()}
        # The block of each use of each value that matters. None marks an instruction kept for its effect.
        self.uses: dict[Value, list[Block | None]] = collections.defaultdict(list)
        self._find_uses()

    def address(self, pointer: Value) -> Address:
        if pointer not in self._addresses:
            self._addresses[pointer] = self._resolver.resolve(pointer, self.ranges)
        return self._addresses[pointer]

    def live(self, block: Block) -> list[Value]:
        """The instructions of a block that matter, without its phis and its terminator."""
        return [value for value in block.body[:-1] if value in self.uses]

    def accesses(self) -> Iterator[tuple[Value, Address]]:
        """Each instruction that is given a pointer, and where that points."""
        for block in self.flow.order:
            for value in self.live(block):
                yield from ((value, self.address(operand)) for operand in value.operands if operand.type == "ptr")

    def inputs(self, value: Value) -> list[Value]:
        """The scalars that the C for this instruction mentions."""
        return [v for x in value.operands for v in (self.address(x).inputs if x.type == "ptr" else [x])]

    def is_stepped_by_for(self, phi: Value, step: int | None = None) -> bool:
        return phi in self._stepped and step in (None, self._stepped[phi].step)

    def follows_counters(self, value: Value) -> bool:
        """Whether unrolling every loop makes this value a constant."""
        waiting, seen = [value], set()
        while waiting:
            if (value := waiting.pop()) not in seen and not self.is_stepped_by_for(value):
                if value.opcode in ("phi", "load", "call", "argument"):
                    return False
                seen.add(value)
                waiting += value.operands
        return True

    def _for_counter(self, loop: Loop) -> Counter | None:
        """The counter, where the loop's header does nothing but test it."""
        count, header = self.ranges.counts.get(loop), loop.header
        if not count or header.body[:-1] != [count.counter.test] or header.terminator.operands != header.body[:-1]:
            return None
        stays_in_parent = not loop.parent or all(successor in loop.parent.blocks for successor in header.successors)
        return count.counter if stays_in_parent and len(self.users[count.counter.test]) == 1 else None

    def _find_uses(self) -> None:
        waiting: list[Value] = []

        def use(value: Value, block: Block | None) -> None:
            if value not in self.uses:
                waiting.append(value)
            self.uses[value].append(block)

        for block in self.flow.order:
            if counter := self.for_counters.get(self.flow.loops.get(block)):  # type: ignore[arg-type]
                for value in (counter.phi, counter.start, counter.limit):
                    use(value, block)
            else:
                use(block.terminator, None)
            for value in block.body[:-1]:
                if has_effect(value, self.module):
                    use(value, None)
        while waiting:
            value = waiting.pop()
            if value.opcode == "phi" and value not in self._stepped:
                for operand, source in zip(value.operands, value.blocks):
                    use(operand, source)
            elif value.opcode != "phi":
                for operand in self.inputs(value):
                    use(operand, value.parent)
