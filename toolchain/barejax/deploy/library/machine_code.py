"""Read from a function's instructions how much stack it takes and where it branches.

A frame is the sum of everything that lowers the stack pointer, on whichever path it lies. An instruction that
writes the stack pointer in a way that no rule knows is an error, so that a bound is never a guess.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import capstone

from barejax.deploy.library.elf import Function
from barejax.errors import CompileError


class Instruction(NamedTuple):
    address: int
    size: int
    text: str


class Match:
    """An instruction that fits a rule. `match[1]` is its first group as a number."""

    def __init__(self, listing: "Listing", index: int, groups: re.Match[str]) -> None:
        self.listing, self.index, self.groups = listing, index, groups
        self.address = listing.instructions[index].address

    def __getitem__(self, group: int) -> int:
        return int(self.groups[group] or "0", 0)

    def register(self, group: int) -> int:
        """The constant that the register named by the group holds here."""
        return self.listing.trace(self.groups[group], self.index, self.listing.architecture.constants)

    def alignment(self, group: int) -> int:
        """What is lost when the stack pointer is set to the register named by the group."""
        return self.listing.trace(self.groups[group], self.index, self.listing.architecture.stack_copies)

    def word(self, address: int) -> int:
        start = address - self.listing.function.start
        return int.from_bytes(self.listing.function.code[start : start + 4], "little")


Rules = Sequence[tuple[str, Callable[[Match], int]]]


@dataclass(frozen=True)
class Architecture:
    decoder: tuple[int, int]
    length: Callable[[bytes], int]  # of an instruction that the decoder does not know
    writes_stack_pointer: str
    growth: Rules  # bytes taken; the first rule that fits counts
    branches: Rules  # the address branched to
    reads_only: str  # instructions whose first operand is not their result
    constants: Rules = ()
    stack_copies: Rules = ()
    spell: Callable[[int], str] = lambda word: "unknown"  # such an instruction, where it could move the stack
    call_bytes: int = 0  # what every function takes without an instruction of its own


def _signed(word: int) -> int:
    return (word + 2**31) % 2**32 - 2**31


def _list_bytes(match: Match) -> int:
    return sum(8 if name.startswith("d") else 4 for name in match.groups[1].split(", "))


def _zcmp_push_bytes(word: int) -> int:
    """The extension Zcmp puts cm.push among the encodings of c.fsdsp, and the decoder knows only the latter."""
    registers, extra = word >> 4 & 15, word >> 2 & 3
    return 16 * (max(registers // 4 + (registers == 15), 1) + extra) if word & 0xFF03 == 0xB802 else 0


def _spell_riscv(word: int) -> str:
    """Of the extensions that the decoder lacks, Zba and Zbs can size a frame. For the rest, the result is enough."""
    result, first, second = (_RISCV_REGISTERS[word >> shift & 31] for shift in (7, 15, 20))
    if word & 3 != 3:
        return "unknown"
    if word & 0xFE00107F == 0x20000033:
        return f"sh{word >> 13 & 3}add {result}, {first}, {second}"
    if word & 0xFE0FF07F == 0x28001013:
        return f"addi {result}, zero, {1 << (word >> 20 & 31)}"
    is_float = word & 0x7F in (0x07, 0x27, 0x43, 0x47, 0x4B, 0x4F, 0x53)
    return "unknown" if is_float else f"unknown {result}, {word:#x}"


def _nothing(_: Match) -> int:
    return 0


_RISCV_REGISTERS = ["zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", *(f"a{n}" for n in range(8))]
_RISCV_REGISTERS += [*(f"s{n}" for n in range(2, 12)), "t3", "t4", "t5", "t6"]
N = r"#?(-?(?:0x[0-9a-f]+|\d+))"
R = r"([a-z]\w*)"

THUMB = Architecture(
    (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8),
    length=lambda code: 4 if code[1] >= 0xE8 else 2,
    writes_stack_pointer=r"v?push|(?!v?ldm|v?stm|cmp|str)(add|sub|mov|ldr|and|bic)\S* sp,|.*\bsp!|.*\[sp[^\]]*\][!,]",
    growth=[
        (r"(?:v?push\S*|v?stmdb\S* sp!,) \{(.*)\}", _list_bytes),
        (r"v?ldm\S* sp!, .*", _nothing),
        (rf".*\[sp, {N}\]!", lambda m: -m[1]),
        (rf".*\[sp\], {N}", lambda m: -m[1]),
        (rf"sub\S* sp, (?:sp, )?{N}", lambda m: m[1]),
        (rf"add\S* sp, (?:sp, )?{N}", lambda m: -m[1]),
        (rf"sub\S* sp, (?:sp, )?{R}", lambda m: _signed(m.register(1))),
        (rf"add\S* sp, (?:sp, )?{R}(?:, sp)?", lambda m: -_signed(m.register(1))),
        (r"mov\S* sp, r7", _nothing),
        (rf"mov\S* sp, {R}", lambda m: m.alignment(1)),
    ],
    branches=[(rf"(?:bl?|b(?:eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le))(?:\.w)? {N}", lambda m: m[1])],
    reads_only=r"str|stm|cmp|cmn|tst|cb|push",
    constants=[
        (rf"ldr\S* {R}, \[pc, {N}\]", lambda m: m.word((m.address + 4 & ~3) + m[2])),
        (rf"mov(?:s|w|\.w)? {R}, {N}", lambda m: m[2]),
        (rf"movt {R}, {N}", lambda m: m.register(1) & 0xFFFF | m[2] << 16),
        (rf"lsls {R}, {R}, {N}", lambda m: m.register(2) << m[3]),
        (rf"adds {R}, {N}", lambda m: m.register(1) + m[2]),
        (rf"rsbs {R}, {R}, #0", lambda m: -m.register(2)),
    ],
    stack_copies=[
        (rf"mov {R}, (?:sp|r7)|sub\S* {R}, r7, {N}", _nothing),
        (rf"bfc {R}, #0, {N}", lambda m: m.alignment(1) + 2 ** m[2]),
        (rf"lsrs {R}, {R}, {N}", lambda m: m.alignment(2) + 2 ** m[3]),
        (rf"lsls {R}, {R}, {N}", lambda m: m.alignment(2)),
        (rf"subs {R}, {N}", lambda m: m.alignment(1)),  # an epilogue's way from r7 down to the saved registers
    ],
)

RISCV = Architecture(
    (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
    length=lambda code: 4 if code[0] & 3 == 3 else 2,
    writes_stack_pointer=r"(?!(c\.)?(s[bhw]|b[a-z]+) |c\.swsp)\S+ sp,|c\.fsdsp",
    growth=[
        (r"c\.fsdsp .*", lambda m: _zcmp_push_bytes(m.word(m.address))),
        (rf"(?:c\.)?addi(?:16sp)? sp, (?:sp, )?{N}", lambda m: -m[1]),
        (rf"sh([123])add sp, {R}, sp", lambda m: -_signed(m.register(2) << m[1])),
        (rf"andi sp, sp, {N}", lambda m: -m[1]),
        (rf"sub sp, sp, {R}", lambda m: _signed(m.register(1))),
        (rf"(?:c\.)?add sp, (?:sp, )?{R}", lambda m: -_signed(m.register(1))),
        (r"\S+ sp, s0(?:, \S+)?|sh[123]add sp, \w+, s0", _nothing),  # restored from the frame pointer
    ],
    branches=[
        (rf"(?:c\.)?j(?:al)? (?:{R}, )?{N}", lambda m: m.address + m[2]),
        (rf"jalr {R}, {R}, {N}", lambda m: _far_target(m, m[3])),
        (rf"(?:jalr|jr) {R}", lambda m: _far_target(m, 0)),
    ],
    reads_only=r"(c\.)?(s[bhw]|swsp|b[a-z]+) ",
    constants=[
        (rf"(?:c\.)?lui {R}, {N}", lambda m: m[2] << 12),
        (rf"(?:c\.li {R}|addi {R}, zero), {N}", lambda m: m[3]),
        (rf"addi {R}, {R}, {N}", lambda m: m.register(2) + m[3]),
        (rf"c\.addi {R}, {N}", lambda m: m.register(1) + m[2]),
        (rf"slli {R}, {R}, {N}", lambda m: m.register(2) << m[3]),
        (rf"c\.slli {R}, {N}", lambda m: m.register(1) << m[2]),
        (rf"sh([123])add {R}, {R}, {R}", lambda m: (m.register(3) << m[1]) + m.register(4)),
    ],
    spell=_spell_riscv,
)


def _far_target(match: Match, low: int) -> int:
    """RISC-V calls with a pair of instructions. A jump through any other register stays inside the function."""
    before = match.listing.instructions[match.index - 1]
    high = re.fullmatch(rf"auipc \w+, {N}", before.text)
    return (before.address + (int(high[1], 0) << 12) + low) % 2**32 if high else match.address


X86_64 = Architecture(
    (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
    length=lambda code: 1,
    writes_stack_pointer=r"push|(?!cmp|test)\S+ rsp,",
    growth=[
        (r"push.*", lambda m: 8),
        (rf"sub rsp, {N}", lambda m: _signed(m[1])),
        (rf"(?:add|and) rsp, {N}", lambda m: -_signed(m[1])),
        (rf"lea rsp, \[rsp - {N}\]", lambda m: m[1]),
        (r"mov rsp, rbp|lea rsp, \[(?:rbp|rsp \+).*\]", _nothing),
    ],
    branches=[(rf"(?:call|j[a-z]+) {N}", lambda m: m[1])],
    reads_only=r"cmp|test|push",
    call_bytes=8,
)

AARCH64 = Architecture(
    (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
    length=lambda code: 4,
    writes_stack_pointer=r"(?!cmp)\S+ sp,|.*\[sp[^\]]*\][!,]",
    growth=[
        (rf".*\[sp, {N}\]!", lambda m: -m[1]),
        (rf".*\[sp\], {N}", lambda m: -m[1]),
        (rf"sub sp, sp, {N}(?:, lsl {N})?", lambda m: m[1] << m[2]),
        (r"add sp, sp, #.*|(?:mov|sub) sp, x29.*", _nothing),
        (rf"and sp, {R}, {N}", lambda m: m.alignment(1) - _signed(m[2])),
    ],
    branches=[(rf"(?:bl?|b\.\w+) {N}", lambda m: m[1])],
    reads_only=r"st|cmp|cmn|tst|cb|tb",
    stack_copies=[
        (rf"sub {R}, sp, {N}(?:, lsl {N})?", lambda m: m[2] << m[3]),
        (rf"sub {R}, {R}, {N}(?:, lsl {N})?", lambda m: m.alignment(2) + (m[3] << m[4])),
    ],
)

ARCHITECTURES = {"EM_ARM": THUMB, "EM_RISCV": RISCV, "EM_X86_64": X86_64, "EM_AARCH64": AARCH64}


class Listing:
    """One function, disassembled."""

    def __init__(self, function: Function, machine: str) -> None:
        if machine not in ARCHITECTURES:
            raise CompileError(
                f"the stack cannot be bounded on {machine}: only Thumb, RV32, x86-64 and AArch64 are known"
            )
        self.function, self.architecture = function, ARCHITECTURES[machine]

    @cached_property
    def instructions(self) -> list[Instruction]:
        decoder, found = capstone.Cs(*self.architecture.decoder), []
        for address, end in self.function.runs:
            while address < end:
                code = self.function.code[address - self.function.start : end - self.function.start]
                decoded = [Instruction(a, n, f"{m} {o}".strip()) for a, n, m, o in decoder.disasm_lite(code, address)]
                text = self.architecture.spell(int.from_bytes(code[:4], "little"))
                found += decoded or [Instruction(address, self.architecture.length(code.ljust(2)), text)]
                address = found[-1].address + found[-1].size
        return found

    def _apply(self, rules: Rules, index: int) -> int:
        text = self.instructions[index].text
        for pattern, rule in rules:
            if groups := re.fullmatch(pattern, text):
                return rule(Match(self, index, groups))
        raise CompileError(f"the stack of {self.function.name} cannot be bounded: it depends on `{text}`")

    def trace(self, register: str, index: int, rules: Rules) -> int:
        """Apply `rules` to the last instruction before `index` that wrote the register."""
        writer = re.compile(rf"(?!{self.architecture.reads_only})\S+ {register},")
        for earlier in reversed(range(index)):
            if writer.match(self.instructions[earlier].text):
                return self._apply(rules, earlier)
        return self._apply((), index)

    def _indices(self, pattern: str) -> Iterator[int]:
        fits = re.compile(pattern).match
        return (index for index, instruction in enumerate(self.instructions) if fits(instruction.text))

    def frame_bytes(self) -> int:
        changes = [
            self._apply(self.architecture.growth, i) for i in self._indices(self.architecture.writes_stack_pointer)
        ]
        return self.architecture.call_bytes + sum(change for change in changes if change > 0)

    def branch_targets(self) -> set[int]:
        """Where calls and jumps go, but for those that the linker has yet to fill in."""
        rules, targets = self.architecture.branches, set()
        for index in self._indices("|".join(f"{pattern}$" for pattern, _ in rules)):
            instruction = self.instructions[index]
            if self.function.references.keys().isdisjoint(
                range(instruction.address, instruction.address + instruction.size)
            ):
                targets.add(self._apply(rules, index))
        return targets
