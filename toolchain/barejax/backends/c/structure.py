"""Turn a reducible control-flow graph into `for`, `while` and `if`, with no `goto`.

Blocks are laid out along the dominator tree, so that every jump goes forward or to the header of its loop. Most
jumps then are a fall-through or a `break`. Any other sets a flag, which skips what lies before its target.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Protocol

from barejax.backends.c import flow as graph
from barejax.backends.c.expressions import Expression, binary, negate
from barejax.backends.c.ir import Block
from barejax.backends.c.statements import If, Line, Loop, Statement

Skips = dict[Block, None]  # the targets whose flags may be set, in a fixed order


class BlockWriter(Protocol):
    def statements(self, block: Block) -> tuple[list[Statement], Expression | None]:
        """What a block does, and the condition that it branches on."""

    def for_heading(self, loop: graph.Loop) -> str | None:
        """The `for (...)` that does all the work of this loop's header, if there is one."""

    def new_variable(self, stem: str, c_type: str) -> str: ...


def _leaves(body: list[Statement]) -> bool:
    return bool(body) and isinstance(body[-1], Line) and body[-1].leaves


def _branch(condition: Expression, then: list[Statement], otherwise: list[Statement]) -> list[Statement]:
    if not then or (_leaves(otherwise) and (not _leaves(then) or len(otherwise) < len(then))):
        condition, then, otherwise = negate(condition), otherwise, then
    if _leaves(then):
        return [If(condition, then), *otherwise]
    return [If(condition, then, otherwise)]


class Structurer:
    def __init__(self, flow: graph.Flow, writer: BlockWriter) -> None:
        self._flow, self._writer = flow, writer
        self._flags: dict[Block, Expression] = {}
        self._nested: set[Block] = set()  # written inside an arm of the `if` that leads to them
        self._after: dict[Block | graph.Loop, list[Block]] = defaultdict(list)
        for block in flow.order[1:]:
            self._place(block)

    def _place(self, block: Block) -> None:
        dominator = self._flow.dominator[block]
        left, loop = None, self._flow.innermost.get(dominator)
        while loop and block not in loop.blocks:
            left, loop = loop, loop.parent
        others = [successor for successor in dominator.successors if successor is not block]
        is_arm = block in dominator.successors and bool(others)
        is_early_return = is_arm and not block.successors and not (left and left.header is dominator)
        if is_early_return or (is_arm and not left and self._is_alternative(others[0], loop)):
            self._nested.add(block)
        elif is_arm and left and left.header is dominator:
            self._after[left].insert(0, block)  # where the loop's own test leads comes straight after it
        else:
            self._after[left or dominator].append(block)

    @staticmethod
    def _is_alternative(other: Block, loop: graph.Loop | None) -> bool:
        """False where the other arm returns or breaks, so that this one can simply follow the `if`."""
        return bool(other.successors) and (loop is None or other in loop.blocks)

    def body(self) -> list[Statement]:
        return self._region(self._flow.order[0], None, None, None)[0]

    def _layout(self, start: Block, loop: graph.Loop | None) -> list[Block]:
        """The blocks that follow one another from `start`. A loop counts as its header."""
        blocks, waiting = [], [start]
        while waiting:
            blocks.append(block := waiting.pop())
            inner = self._flow.loops.get(block)
            waiting += reversed(self._after[inner if inner and inner is not loop else block])
        return blocks

    def _region(
        self, start: Block, following: Block | None, loop: graph.Loop | None, after_loop: Block | None
    ) -> tuple[list[Statement], Skips]:
        """Running off the end of the statements leads to `following`, and `break` to `after_loop`."""
        blocks = self._layout(start, loop)
        body: list[Statement] = []
        skips: Skips = {}
        for block, next_block in zip(blocks, [*blocks[1:], following]):
            skips.pop(block, None)
            inner = self._flow.loops.get(block)
            if inner and inner is not loop:
                statements, new_skips = self._loop(inner, next_block, loop, after_loop)
            else:
                statements, new_skips = self._block(block, next_block, loop, after_loop)
            if guards := [negate(self._flags[target]) for target in skips if loop is None or target in loop.blocks]:
                while len(guards) > 1:
                    guards[:2] = [binary(guards[0], "&&", guards[1])]
                statements = [If(guards[0], statements)]
            body += statements
            skips |= new_skips
        return body, skips

    def _block(
        self, block: Block, following: Block | None, loop: graph.Loop | None, after_loop: Block | None
    ) -> tuple[list[Statement], Skips]:
        statements, condition = self._writer.statements(block)
        if block.successors and not condition:  # a plain jump, or the header of a `for`
            targets = [s for s in block.successors if len(block.successors) == 1 or (loop and s in loop.blocks)]
            jump, skips = self._jump(targets[0], following, loop, after_loop)
            return statements + jump, skips
        if not condition:
            return statements, {}
        (then, first), (otherwise, second) = (self._jump(s, following, loop, after_loop) for s in block.successors)
        return statements + _branch(condition, then, otherwise), first | second

    def _jump(
        self, target: Block, following: Block | None, loop: graph.Loop | None, after_loop: Block | None
    ) -> tuple[list[Statement], Skips]:
        if target in self._nested and not (loop and target is loop.header):
            return self._region(target, following, loop, after_loop)
        if target is following:
            return [], {}
        if target is after_loop:
            return [Line("break")], {}
        if target not in self._flags:
            self._flags[target] = Expression(self._writer.new_variable("skip", "bool"), "bool")
        statements: list[Statement] = [Line(f"{self._flags[target].text} = true")]
        return statements + [Line("break")] * bool(loop and target not in loop.blocks), {target: None}

    def _loop(
        self, inner: graph.Loop, following: Block | None, loop: graph.Loop | None, after_loop: Block | None
    ) -> tuple[list[Statement], Skips]:
        heading = self._writer.for_heading(inner)
        body, skips = self._region(inner.header, inner.header, inner, following)
        skips.pop(inner.header, None)
        if not heading:
            heading, first = "while (true)", body[0] if body else None
            if (
                isinstance(first, If)
                and not first.otherwise
                and [getattr(s, "text", "") for s in first.then] == ["break"]
            ):
                heading, body = f"while ({negate(first.condition).text})", body[1:]
        statements: list[Statement] = [Loop(heading, body, inner)]
        for target in list(skips):
            if loop and target not in loop.blocks:
                statements.append(If(self._flags[target], [Line("break")]))
        return statements, skips
