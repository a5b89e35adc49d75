"""The C statements of one function: variables for phis, and expressions that are as long as stays readable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from barejax.backends.c import arrays, operations
from barejax.backends.c import expressions as c
from barejax.backends.c.addresses import Address
from barejax.backends.c.analysis import MEMORY_INTRINSICS, Analysis, has_effect
from barejax.backends.c.arrays import Array, Offset
from barejax.backends.c.expressions import Expression
from barejax.backends.c.flow import Loop
from barejax.backends.c.ir import Block, Value
from barejax.backends.c.statements import If, Line, Statement, assignment, declare, identifiers
from barejax.backends.c.structure import Structurer

_LONGEST_INLINED = 80
_COUNTER_NAMES = "ijklmn"
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "ne": "!="}


class Names:
    """Hands out identifiers that are not taken."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self._counts: dict[str, int] = {}

    def numbered(self, stem: str) -> str:
        while True:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            if (name := f"{stem}{self._counts[stem]}") not in self.taken:
                self.taken.add(name)
                return name

    def like(self, wanted: str) -> str:
        if wanted in self.taken:
            return self.numbered(wanted + "_")
        self.taken.add(wanted)
        return wanted


class FunctionWriter:
    def __init__(
        self,
        analysis: Analysis,
        arrays: Mapping[Value, Array],
        scalars: Mapping[Value, str],
        callees: Mapping[str, str],
        names: Names,
    ) -> None:
        self._analysis, self._arrays, self._callees, self._names = analysis, arrays, callees, names
        self._named = {value: Expression(name, c.c_type(value.type)) for value, name in scalars.items()}
        self._variables: dict[str, str] = {}
        self._counter_names: dict[int, str] = {}
        self._pending: dict[Value, Expression] = {}  # to be written inside their one user, later in the block
        self._lines: list[Statement] = []

    def body(self) -> list[Statement]:
        statements = Structurer(self._analysis.flow, self).body()
        declare(statements, self._variables)
        return statements

    def new_variable(self, stem: str, c_type: str) -> str:
        name = self._names.numbered(stem)
        self._variables[name] = c_type
        return name

    def for_heading(self, loop: Loop) -> str | None:
        counter = self._analysis.for_counters.get(loop)
        if not counter:
            return None
        declaration = ""
        if self._stays_in(loop, counter.phi):
            declaration = c.c_type(counter.phi.type) + " "
            self._named[counter.phi] = Expression(self._counter_name(loop.depth), declaration.strip())
        name, start, limit = (self._operand(value).text for value in (counter.phi, counter.start, counter.limit))
        step = {1: "++", -1: "--"}.get(counter.step, f" += {counter.step}")
        return f"for ({declaration}{name} = {start}; {name} {_RELATIONS[counter.predicate[-2:]]} {limit}; {name}{step})"

    def _stays_in(self, loop: Loop, value: Value) -> bool:
        return all(block in loop.blocks for block in self._analysis.uses[value])

    def _counter_name(self, depth: int) -> str:
        if depth not in self._counter_names:
            self._counter_names[depth] = self._names.like(_COUNTER_NAMES[min(depth, len(_COUNTER_NAMES) - 1)])
        return self._counter_names[depth]

    def statements(self, block: Block) -> tuple[list[Statement], Expression | None]:
        self._lines = []
        if self._analysis.flow.loops.get(block) in self._analysis.for_counters:
            return [], None
        for value in self._analysis.live(block):
            self._instruction(value)
        terminator = block.terminator
        operands = [self._operand(operand) for operand in terminator.operands]
        if len(block.successors) == 1:
            self._copy_to_phis(block, block.successors[0])
        elif not block.successors:
            result = operands[0].text if operands else "0" * (self._analysis.function.result != "void")
            self._lines.append(Line(f"return {result}".strip()))
        return self._lines, operands[0] if len(block.successors) == 2 else None

    def _operand(self, value: Value) -> Expression:
        if value.is_constant:
            return c.constant(value.type, value.number)
        if value in self._pending:
            return self._pending.pop(value)
        if value not in self._named:
            assert value.opcode == "phi", value
            is_sum = any(x.opcode in ("add", "fadd") and value in x.operands for x in value.operands)
            self._name(value, "sum" if is_sum else "v")
        return self._named[value]

    def _name(self, value: Value, stem: str) -> str:
        type_ = c.c_type(value.type)
        self._named[value] = Expression(self.new_variable(stem, type_), type_)
        return self._named[value].text

    def _assign(self, value: Value, expression: Expression) -> None:
        self._lines.append(assignment(self._name(value, "t"), expression, value.location))

    def _write_pending(self, wanted: Callable[[Expression], bool]) -> None:
        for value in [value for value, expression in self._pending.items() if wanted(expression)]:
            self._assign(value, self._pending.pop(value))

    def _instruction(self, value: Value) -> None:
        if value.opcode == "store":
            self._store(value)
            return
        expression = self._expression(value)
        uses = self._analysis.uses[value]
        if has_effect(value, self._analysis.module):
            self._write_pending(lambda pending: pending.reads_memory)
            if len(uses) == 1:  # only the mark that keeps it
                self._lines.append(Line(expression.text, location=value.location))
            else:
                self._assign(value, expression)
        elif uses == [value.parent] and len(expression.text) <= _LONGEST_INLINED:
            self._pending[value] = expression
        elif expression.text.isidentifier() and expression.text not in self._counter_names.values():
            self._named[value] = expression
        else:
            self._assign(value, expression)

    def _expression(self, value: Value) -> Expression:
        if value.opcode == "load":
            address = self._analysis.address(value.operands[0])
            offset = self._offset(address, value.alignment)
            return self._by_root(address, lambda array: arrays.load(array, offset, value.type))
        if value.opcode == "call":
            return c.call(self._callees[value.name], c.c_type(value.type), *map(self._argument, value.operands))
        if value.opcode in MEMORY_INTRINSICS:
            destination, source, count = map(self._argument, value.operands[:3])
            roots = [set(self._analysis.address(x).roots.values()) for x in value.operands if x.type == "ptr"]
            name = "memmove" if len(roots) == 2 and roots[0] & roots[1] else value.opcode  # LLVM's may copy onto itself
            return c.call(
                name, "void", destination, source, c.cast("size_t", count) if count.literal is None else count
            )
        if value.opcode in ("add", "fadd") and value.operands[1].opcode == "phi" != value.operands[0].opcode:
            value.operands.reverse()  # a running sum reads better first
        return operations.translate(
            value, [self._operand(operand) for operand in value.operands], self._analysis.ranges
        )

    def _offset(self, address: Address, alignment: int) -> Offset:
        terms = tuple((self._operand(term), factor) for term, factor in address.offset.terms.items())
        return Offset(terms, address.offset.constant, alignment, address.wraps)

    def _choices(self, address: Address) -> list[tuple[Expression | None, Array]]:
        """The arrays that an address may be in, from the last resort on, each with the test for it."""
        selector = self._operand(address.selector) if address.selector else None
        return [
            (c.binary(selector, "==", c.integer(number)) if selector and index else None, self._arrays[root])
            for index, (number, root) in enumerate(address.roots.items())
        ]

    def _by_root(self, address: Address, express: Callable[[Array], Expression]) -> Expression:
        result = Expression("0", "pointer")
        for test, array in self._choices(address):
            result = c.choose(test, express(array), result) if test else express(array)
        return result

    def _argument(self, value: Value) -> Expression:
        if value.type != "ptr":
            return self._operand(value)
        address = self._analysis.address(value)
        offset = self._offset(address, 1)
        return self._by_root(address, lambda array: c.cast("void *", arrays.pointer(array, offset)))

    def _store(self, store: Value) -> None:
        pointer, stored = store.operands
        address = self._analysis.address(pointer)
        shape = Offset(
            tuple((c.integer(0), f) for f in address.offset.terms.values()), address.offset.constant, store.alignment
        )
        if not all(arrays.is_one_element(self._arrays[root], shape, stored.type) for root in address.roots.values()):
            self._write_pending(lambda pending: True)  # the store takes several statements
        offset, expression = self._offset(address, store.alignment), self._operand(stored)
        lines: list[Statement] = []
        for test, array in self._choices(address):
            written = arrays.store(array, offset, stored.type, expression)
            written = [replace(line, location=store.location) for line in written]  # type: ignore[arg-type]
            lines = [If(test, written, lines)] if test else written
        self._write_pending(lambda pending: pending.reads_memory)
        self._lines += lines

    def _copy_to_phis(self, block: Block, successor: Block) -> None:
        """All the phis change at once, so none may be assigned while another's new value still reads it."""
        copies: dict[str, Expression] = {}
        steps: dict[str, str] = {}
        for phi in successor.phis:
            if phi in self._analysis.uses and not self._analysis.is_stepped_by_for(phi):
                source = phi.operands[phi.blocks.index(block)]
                name, expression = self._operand(phi).text, self._operand(source)
                if expression.text != name:
                    copies[name] = expression
                is_step = source.opcode in ("add", "fadd", "sub", "fsub") and source.operands[0] is phi
                if is_step and expression.text.startswith((f"{name} + ", f"{name} - ")):
                    steps[name] = f"{name} {expression.text[len(name) + 1]}={expression.text[len(name) + 2 :]}"
        reads = {name: identifiers(expression.text) - {name} for name, expression in copies.items()}
        while copies:
            blocked = set().union(*reads.values())
            for name in [name for name in copies if name not in blocked]:
                line = assignment(name, copies.pop(name))
                self._lines.append(Line(steps[name]) if name in steps else line)
                del reads[name]
            if copies and all(name in set().union(*reads.values()) for name in copies):
                name = next(name for name in copies if reads[name] & copies.keys())
                spare = self.new_variable("t", self._variables[name])
                self._lines.append(assignment(spare, copies[name]))
                copies[name], reads[name] = Expression(spare, self._variables[name]), set()
                steps.pop(name, None)
