"""Loops and branches come back as `for`, `while` and `if`, and do what the IR does."""

import random
import re

import numpy as np
import pytest

from barejax import CompileError
from barejax.backends.c.portable import to_c
from tests.backends.c.harness import COMPILERS, check_against_llvm, lower

VARIABLES = 4


class RandomFunction:
    """Nested loops and branches with jumps forward, out of several loops at once, and to any enclosing loop's end."""

    def __init__(self, seed):
        self.random, self.lines, self.allocas, self.count = random.Random(seed), [], [], 0
        for i in range(VARIABLES):
            self.allocas.append(f"%s{i} = alloca i32")
            start = self.add(f"load i32, ptr {self.add(f'getelementptr i32, ptr %x, i32 {i}')}")
            self.lines.append(f"store i32 {start}, ptr %s{i}")
        self.scope(3, [], [])
        for i in range(VARIABLES):
            self.lines.append(
                f"store i32 {self.add(f'load i32, ptr %s{i}')}, ptr {self.add(f'getelementptr i32, ptr %y, i32 {i}')}"
            )
        self.lines.append("ret i32 0")

    def name(self):
        self.count += 1
        return f"n{self.count}"

    def add(self, text):
        self.lines.append(f"%{(name := self.name())} = {text}")
        return f"%{name}"

    def read(self, counters):
        return self.add(f"load i32, ptr {self.random.choice([*counters, *(f'%s{i}' for i in range(VARIABLES))])}")

    def condition(self, counters):
        bit = self.add(f"and i32 {self.read(counters)}, {self.random.choice([1, 2, 6, 12])}")
        return self.add(f"icmp eq i32 {bit}, 0")

    def scope(self, depth, targets, counters):
        end = self.name()
        for _ in range(self.random.randint(1, 4)):
            kinds = [self.compute, self.swap, self.touch_memory, self.jump] + [
                self.loop,
                self.branch,
                self.scope,
            ] * bool(depth)
            self.random.choice(kinds)(depth - 1, [*targets, end], counters)
        self.lines += [f"br label %{end}", f"{end}:"]

    def compute(self, depth, targets, counters):
        operation = self.random.choice(["add", "sub", "xor", "mul"])
        value = self.add(f"{operation} i32 {self.read(counters)}, {self.add(f'add i32 {self.read(counters)}, 7')}")
        self.lines.append(f"store i32 {value}, ptr %s{self.random.randrange(VARIABLES)}")

    def swap(self, depth, targets, counters):
        places = self.random.sample(range(VARIABLES), self.random.randint(2, 3))
        values = [self.add(f"load i32, ptr %s{i}") for i in places]
        self.lines += [f"store i32 {value}, ptr %s{i}" for value, i in zip(values, places[1:] + places[:1])]

    def touch_memory(self, depth, targets, counters):
        first, second = (
            self.add(f"getelementptr i32, ptr %w, i32 {self.add(f'and i32 {self.read(counters)}, 3')}") for _ in "ab"
        )
        old = self.add(f"load i32, ptr {first}")
        self.lines += [
            f"store i32 {self.read(counters)}, ptr {second}",
            f"store i32 {old}, ptr %s{self.random.randrange(VARIABLES)}",
        ]

    def jump(self, depth, targets, counters):
        condition, stay, target = self.condition(counters), self.name(), self.random.choice([*targets, None])
        leave = target or self.name()
        self.lines.append(f"br i1 {condition}, label %{leave}, label %{stay}")
        if not target:
            self.lines.append(f"{leave}:")
            self.lines.append(f"ret i32 {self.read(counters)}")
        self.lines.append(f"{stay}:")

    def branch(self, depth, targets, counters):
        yes, no, end = self.name(), self.name(), self.name()
        self.lines.append(f"br i1 {self.condition(counters)}, label %{yes}, label %{no}")
        for arm in (yes, no):
            self.lines.append(f"{arm}:")
            self.scope(depth, targets, counters)
            self.lines.append(f"br label %{end}")
        self.lines.append(f"{end}:")

    def loop(self, depth, targets, counters):
        counter, header, body, end = f"%{self.name()}", self.name(), self.name(), self.name()
        self.allocas.append(f"{counter} = alloca i32")
        limit = self.random.choice(["3", self.add(f"and i32 {self.read(counters)}, 3")])
        start, predicate, stop, step = self.random.choice(
            [(0, "slt", limit, 1), (0, "ule", limit, 2), (limit, "sgt", 0, -1), (0, "ne", limit, 1)]
        )
        self.lines += [f"store i32 {start}, ptr {counter}", f"br label %{header}", f"{header}:"]
        if self.random.random() < 0.3:
            self.scope(depth, [*targets, end], [*counters, counter])
        value = self.add(f"load i32, ptr {counter}")
        self.lines += [
            f"br i1 {self.add(f'icmp {predicate} i32 {value}, {stop}')}, label %{body}, label %{end}",
            f"{body}:",
        ]
        self.scope(depth, [*targets, end], [*counters, counter])
        self.lines += [
            f"store i32 {self.add(f'add i32 {value}, {step}')}, ptr {counter}",
            f"br label %{header}",
            f"{end}:",
        ]
        if self.random.random() < 0.3:
            self.lines.append(f"store i32 {self.add(f'load i32, ptr {counter}')}, ptr %s0")


def random_program(seeds):
    """Several random functions in one, to share a run of the C compiler."""
    functions, calls = [], []
    for index, seed in enumerate(seeds):
        f = RandomFunction(seed)
        functions.append(
            "\n".join([f"define internal i32 @g{index}(ptr %x, ptr %y, ptr %w) {{", *f.allocas, *f.lines, "}"])
        )
        place = f"getelementptr i32, ptr %y, i32 {index * (VARIABLES + 1)}"
        calls += [f"%y{index} = {place}", f"%z{index} = getelementptr i32, ptr %y{index}, i32 {VARIABLES}"]
        calls += [
            f"%r{index} = call i32 @g{index}(ptr %x, ptr %y{index}, ptr %w)",
            f"store i32 %r{index}, ptr %z{index}",
        ]
    return "\n".join([*functions, "define i32 @f_run(ptr %x, ptr %y, ptr %w) {", *calls, "ret i32 0", "}"])


def check_random(seeds, compiler):
    ir = random_program(seeds)
    lowered = lower(ir, ("int32", VARIABLES), ("int32", len(seeds) * (VARIABLES + 1)))
    calls = [(x,) for x in np.random.default_rng(0).integers(-(2**31), 2**31, (200, VARIABLES), np.int32)]
    assert "goto" not in check_against_llvm(ir, lowered, calls, compiler)


@pytest.mark.parametrize(("first", "compiler"), [(0, "gcc"), (20, "clang")])
def test_random_control_flow(first, compiler):
    check_random(range(first, first + 20), compiler)


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(100, 700, 20))
def test_more_random_control_flow(first):
    check_random(range(first, first + 20), COMPILERS[first // 20 % 2])


DOT = """
define i32 @f_run(ptr %x, ptr %y, ptr %w) {
entry:
  br label %rows
rows:
  %i = phi i32 [0, %entry], [%next_i, %write]
  %more_rows = icmp slt i32 %i, 3
  br i1 %more_rows, label %columns, label %done
columns:
  %j = phi i32 [0, %rows], [%next_j, %add]
  %sum = phi i32 [0, %rows], [%next_sum, %add]
  %more_columns = icmp slt i32 %j, 4
  br i1 %more_columns, label %add, label %write
add:
  %row = mul i32 %i, 4
  %index = add i32 %row, %j
  %p = getelementptr i16, ptr %x, i32 %index
  %narrow = load i16, ptr %p
  %term = sext i16 %narrow to i32
  %next_sum = add i32 %sum, %term
  %next_j = add i32 %j, 1
  br label %columns
write:
  %q = getelementptr i32, ptr %y, i32 %i
  store i32 %sum, ptr %q
  %next_i = add i32 %i, 1
  br label %rows
done:
  ret i32 0
}"""


def test_a_loop_nest_reads_as_if_written_by_hand():
    source = re.sub(r"\s+", " ", to_c(lower(DOT, ("int16", 12), ("int32", 3))))
    assert (
        "for (int32_t i = 0; i < 3; i++) { int32_t sum1 = 0; "
        "for (int32_t j = 0; j < 4; j++) { sum1 += x[4 * i + j]; } y[i] = sum1; } return 0;"
    ) in source


def test_a_sum_that_may_overflow_wraps():
    ir = DOT.replace("%term = sext i16 %narrow to i32", "%wide = sext i16 %narrow to i32\n%term = shl i32 %wide, 15")
    check_against_llvm(
        ir, lower(ir, ("int16", 12), ("int32", 3)), [(np.full(12, n, np.int16),) for n in (32767, -32768)]
    )


def test_a_loop_with_two_entries_is_refused():
    ir = """
    define i32 @f_run(ptr %x, ptr %y, ptr %w) {
      %c = load i1, ptr %x
      br i1 %c, label %a, label %b
    a:
      store i8 1, ptr %y
      br label %b
    b:
      store i8 2, ptr %y
      br label %a
    }"""
    with pytest.raises(CompileError, match="more than one entry"):
        to_c(lower(ir, ("int8", 1), ("int8", 1), optimized=False))
