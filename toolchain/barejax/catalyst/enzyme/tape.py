"""Make Enzyme's output fit a device: 32-bit pointers, and one buffer in place of the heap.

llvmlite cannot change IR that it has parsed, so this works on the text, which LLVM prints an instruction a line.
"""

import itertools
import re
from dataclasses import dataclass

from barejax.errors import Status

_ALIGNMENT = 8
_LARGEST_ON_STACK = 64
_NAME = r'(?:[-\w.$]+|"[^"]*")'
_ALLOCATION = re.compile(rf"  (%{_NAME}) = .*call .*@(malloc|calloc|realloc)\((.*)\)[^)]*$")
_ARRAY = re.compile(rf"  (%{_NAME}) = alloca (?:\[(\d+) x (\w+)\]|(\w+), i\d+ (\d+))")
_BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8}

# Enzyme grows a block by doubling it. The last block grows in place; any other moves to the end.
_ALLOCATOR = """
define internal ptr @tape_grow(ptr %arena, ptr %old, i64 %bytes) nounwind noinline {
  %last.field = getelementptr ptr, ptr %arena, i32 1
  %end.field = getelementptr ptr, ptr %arena, i32 2
  %top = load ptr, ptr %arena
  %last = load ptr, ptr %last.field
  %end = load ptr, ptr %end.field
  %in.place = icmp eq ptr %old, %last
  %block = select i1 %in.place, ptr %old, ptr %top
  %room = call i64 @tape_distance(ptr %block, ptr %end)
  %some = call i64 @llvm.umax.i64(i64 %bytes, i64 1)
  %fits = icmp ule i64 %some, %room
  br i1 %fits, label %take, label %full
take:
  %padded = add i64 %some, 7
  %size = and i64 %padded, -8
  %next = getelementptr i8, ptr %block, i64 %size
  store ptr %next, ptr %arena
  store ptr %block, ptr %last.field
  %is.new = icmp eq ptr %old, null
  %stays = or i1 %is.new, %in.place
  br i1 %stays, label %done, label %move
move:
  %used = call i64 @tape_distance(ptr %old, ptr %top)
  %length = call i64 @llvm.umin.i64(i64 %used, i64 %bytes)
  call void @llvm.memcpy.p0.p0.i64(ptr %block, ptr %old, i64 %length, i1 false)
  br label %done
done:
  ret ptr %block
full:
  ret ptr null
}

define internal i64 @tape_distance(ptr %from, ptr %to) nounwind alwaysinline {
  %first = ptrtoint ptr %from to i64
  %second = ptrtoint ptr %to to i64
  %distance = sub i64 %second, %first
  ret i64 %distance
}
"""


class Unfit(Exception):
    """The derivative has a form that this file cannot vouch for."""


@dataclass(frozen=True)
class Taped:
    llvm_ir: str
    nbytes: int


def place_on_tape(module: str, name: str, tape_bytes: int) -> Taped:
    """Rewrite the function `name`, which returns an i32 and whose last parameter, `%tape`, is 8-byte aligned.

    Blocks of a fixed size get a fixed place. Those that depend on data share `tape_bytes` after them.
    """
    found = re.search(rf"^define [^\n]*@{name}\([^\n]*\n(.*?)^}}", _with_wide_pointers(module), re.M | re.S)
    assert found is not None
    blocks = _blocks(found[1])
    in_loops = _labels_in_loops(blocks)
    fixed, serial, last_labels = 0, itertools.count(), {}
    lines: list[str] = []
    for label, instructions in blocks.items():
        lines += [f"{label}:"] if label else []
        for line in instructions:
            value, size = _fixed_block(line, label in in_loops)
            if value:
                lines.append(f"  {value} = getelementptr i8, ptr %tape, i32 {fixed}")
                lines += [_clear(value, str(size))] if "@calloc(" in line else []
                fixed += -(-size // _ALIGNMENT) * _ALIGNMENT
            elif allocation := _ALLOCATION.match(line):
                _check_doubles(_operands(allocation[3])[-1], found[1])
                last_labels[label] = f"tape.granted{next(serial)}"
                lines += _growing_block(allocation[1], allocation[2], allocation[3], last_labels[label])
            elif not re.search(r"call void @(free|llvm\.lifetime\.\w+\.p0)\(", line):
                lines.append(line)
    spare = tape_bytes // _ALIGNMENT * _ALIGNMENT if last_labels else 0
    if "" in last_labels:
        raise Unfit("the first block has no name, and allocates")
    if last_labels:
        first = 0 if blocks[""] else 1
        lines[first:first] = _arena(fixed, fixed + spare)
        lines += ["tape.full:", f"  ret i32 {int(Status.TAPE_FULL)}"]
    body = _follow_splits("\n".join(lines) + "\n", last_labels)
    text = found.string[: found.start(1)] + body + found.string[found.end(1) :] + _ALLOCATOR * bool(last_labels)
    if re.search(r"call [^\n]*@(malloc|calloc|realloc|free)\(", text):
        raise Unfit("a function that was not inlined allocates")
    return Taped(re.sub(r"^declare [^\n]*@(malloc|calloc|realloc|free)\(.*\n", "", text, flags=re.M), fixed + spare)


def _with_wide_pointers(module: str) -> str:
    """Enzyme runs with the host's layout, and has counted 8 bytes for each pointer that it puts on the tape.

    Some of its addresses are byte offsets and some are indices. Indexing by i64 makes them agree on any target.
    """
    module = re.sub(r"(getelementptr(?: inbounds| nusw| nuw)*) ptr,", r"\1 i64,", module)
    if re.search(r"x ptr[\]>]|[{,] ptr[^\n(%@]* }|alloca ptr", re.sub(r"^[!@].*$", "", module, flags=re.M)):
        raise Unfit("pointers are stored in an aggregate")
    return module


def _blocks(body: str) -> dict[str, list[str]]:
    blocks: dict[str, list[str]] = {"": []}
    current = blocks[""]
    for line in filter(None, body.splitlines()):
        if label := re.match(rf"({_NAME}):", line):
            current = blocks.setdefault(label[1], [])
        else:
            current.append(line)
    return blocks


def _labels_in_loops(blocks: dict[str, list[str]]) -> set[str]:
    successors = {label: set(re.findall(rf"label %({_NAME})", "\n".join(lines))) for label, lines in blocks.items()}

    def returns_to(start: str) -> bool:
        reached, pending = set(), list(successors[start])
        while pending:
            if (label := pending.pop()) not in reached:
                reached.add(label)
                pending += successors[label]
        return start in reached

    return {label for label, lines in blocks.items() if any(map(_ALLOCATION.match, lines)) and returns_to(label)}


def _operands(arguments: str) -> list[str]:
    return re.findall(rf"(%{_NAME}|null|undef|poison|-?\d+)(?:, |$)", arguments)


def _fixed_block(line: str, in_loop: bool) -> tuple[str | None, int]:
    """The pointer and the size, if this line makes a block that can have one place for the whole call."""
    if array := _ARRAY.match(line):
        size = int(array[2] or array[5]) * _BYTES.get(array[3] or array[4], 0)
        return (array[1], size) if size > _LARGEST_ON_STACK else (None, 0)
    allocation = _ALLOCATION.match(line)
    if not allocation or in_loop or not all(map(str.isdigit, operands := _operands(allocation[3]))):
        return None, 0
    return allocation[1], int(operands[0]) * int(operands[1] if allocation[2] == "calloc" else 1)


def _check_doubles(size: str, body: str) -> None:
    """Enzyme sizes some blocks from a loop's count less one, and asks for gigabytes if the loop then never runs."""
    if not size.isdigit() and not re.search(rf"^  {re.escape(size)} = shl (nuw |nsw )*i64 \d+, ", body, re.M):
        raise Unfit("a loop's count is computed, and Enzyme would ask for gigabytes where it is zero")


def _clear(pointer: str, size: str) -> str:
    return f"  call void @llvm.memset.p0.i64(ptr {pointer}, i8 0, i64 {size}, i1 false)"


def _growing_block(pointer: str, function: str, arguments: str, label: str) -> list[str]:
    operands = _operands(arguments)
    old = operands[0] if function == "realloc" and operands[0] not in ("undef", "poison") else "null"
    factor = operands[0] if function == "calloc" else "1"
    return [
        f"  %{label}.bytes = mul i64 {operands[-1]}, {factor}",
        f"  {pointer} = call ptr @tape_grow(ptr %tape.arena, ptr {old}, i64 %{label}.bytes)",
        f"  %{label}.not = icmp eq ptr {pointer}, null",
        f"  br i1 %{label}.not, label %tape.full, label %{label}",
        f"{label}:",
        *([_clear(pointer, f"%{label}.bytes")] if function == "calloc" else []),
    ]


def _follow_splits(body: str, last_labels: dict[str, str]) -> str:
    """A block that was cut at an allocation now leaves from its last piece."""

    def renamed(phi: re.Match[str]) -> str:
        return re.sub(rf", %({_NAME}) \]", lambda source: f", %{last_labels.get(source[1], source[1])} ]", phi[0])

    return re.sub(r" = phi .*", renamed, body)


def _arena(start: int, end: int) -> list[str]:
    """The allocator's state: the first free byte, the last block, and the end."""
    lines = ["  %tape.arena = alloca [3 x ptr]"]
    for field, offset in enumerate((start, start, end)):
        lines += [
            f"  %tape.field{field} = getelementptr ptr, ptr %tape.arena, i32 {field}",
            f"  %tape.value{field} = getelementptr i8, ptr %tape, i32 {offset}",
            f"  store ptr %tape.value{field}, ptr %tape.field{field}",
        ]
    return lines
