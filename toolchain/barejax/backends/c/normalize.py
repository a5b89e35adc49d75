"""Rewrite a function into the smaller language that the translator reads.

Afterwards, only unconditional branches lead to phis, each way out has its own `ret`, and no value is a struct.
"""

from collections import defaultdict

from barejax.backends.c.ir import Block, Function, Value, bits, unsupported


def normalize(function: Function) -> None:
    _split_edges(function)
    _copy_returns(function)
    _split_overflow_pairs(function)
    _restore_signed_forms(function)
    copies = {
        v: v.operands[0] for v in function.instructions() if v.opcode in ("phi", "freeze") and len(v.operands) == 1
    }
    function.replace(copies)  # the translation gives poison a fixed value, so `freeze` has nothing to do
    for value in function.instructions():
        if value.opcode in ("phi", "select", "load", "call") and value.type in ("struct", "array"):
            raise unsupported("a structure held as one value", value.location)


def predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    found = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            found[successor].append(block)
    return found


def users(function: Function) -> dict[Value, list[Value]]:
    found = defaultdict(list)
    for value in function.instructions():
        for operand in value.operands:
            found[operand].append(value)
    return found


def _restore_signed_forms(function: Function) -> None:
    """Undo two of LLVM's canonical forms, which hide from range analysis, and from readers, that a value is signed."""
    readers = users(function)
    for value in list(function.instructions()):
        if value.opcode not in ("lshr", "ashr") or not value.operands[1].is_constant:
            continue
        source, kept = value.operands[0], bits(value.type) - value.operands[1].number
        if value.opcode == "lshr" and all(
            user.opcode == "trunc" and bits(user.type) <= kept for user in readers[value]
        ):
            value.opcode = "ashr"
        elif value.opcode == "ashr" and source.opcode == "shl" and kept in (8, 16, 32) and value.parent:
            amount = source.operands[1]
            if amount.is_constant and amount.number == value.operands[1].number > 0:
                narrow = Value("trunc", f"i{kept}", source.operands[:1], location=value.location)
                value.opcode, value.operands = "sext", [value.parent.add(narrow, value.parent.body.index(value))]


def _split_edges(function: Function) -> None:
    sources = predecessors(function.blocks)
    for block in list(function.blocks):
        for index, successor in enumerate(block.successors):
            if len(block.successors) > 1 and len(sources[successor]) > 1:
                block.successors[index] = middle = Block()
                middle.add(Value("br", "void", blocks=[successor]))
                function.blocks.append(middle)
                for phi in successor.phis:
                    phi.blocks[phi.blocks.index(block)] = middle


def _copy_returns(function: Function) -> None:
    """An early return then needs no flag to leave its loops."""
    sources = predecessors(function.blocks)
    exits = [block for block in function.blocks if block.terminator.opcode == "ret"]
    while exits:
        block = exits.pop()
        if len(block.body) > 1 or len(sources[block]) < 2:
            continue
        for source in sources[block]:
            results = [v.operands[v.blocks.index(source)] if v in block.phis else v for v in block.terminator.operands]
            source.body.pop()
            source.add(Value("ret", "void", results))
            exits.append(source)
        function.blocks.remove(block)


def _split_overflow_pairs(function: Function) -> None:
    for value in function.instructions():
        if value.opcode == "extractvalue":
            pair = value.operands[0]
            if not pair.opcode.endswith(".with.overflow"):
                raise unsupported("a structure held as one value", value.location)
            operation = pair.opcode.split(".")[0]
            value.opcode = f"{operation}.overflows" if value.number else operation[1:]
            value.operands = list(pair.operands)
