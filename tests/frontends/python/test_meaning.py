"""Python's integers, bools, arrays that change in place, and everyday logic, compiled and run, against CPython."""

# ruff: noqa: SIM108

import bisect
import dataclasses
import enum
import math
import statistics
import struct
from collections import deque
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.support.jax_internals import enable_x64

ADC = [np.array(line, np.uint16) for line in ([900, 4000, 12, 65535, 7, 7], [0] * 6, [5, 4, 3, 2, 1, 40000])]
WORDS = [np.int32(line) for line in ([2**31 - 1, 2**30, -(2**31), 77, 2**30, -3], [3, 9, 4, 1, 0, 2], [-1] * 6)]
FLOATS = [np.float32(line) for line in ([3, 9, -4, 1, 0.5, 2], [-2, -7, 1, -8, 2.5, -8], [0.5, 0, 2, 2, 1, 0.25])]
GROUPS = {"adc": (ADC, []), "words": (WORDS, []), "floats": (FLOATS, []), "logic": (FLOATS, [])}


def on(group):
    return lambda function: GROUPS[group][1].append(function) or function


@on("adc")
def sentinels(x):
    best, low = -1, 100000
    for v in x:
        if v > best:
            best = v
        low = min(low, v)
    return best, low, best + 1, -best


@on("adc")
def find(x):
    for v in x:
        if v > 5000:
            return v
    return -1


@on("adc")
def counter_against_a_narrow_type(x):
    n = 0
    for i in range(300):
        if i < x[0].astype(np.uint8):
            n += 1
    return n


@on("adc")
def bools_are_ints(x):
    a = b = False
    if x[0] > 0:
        a = True
    if x[1] > 1:
        b = True
    return a + b, a - b, -a, a & b, (x[0] > 0) + (x[1] > 1), a + (x[1] > 1)


@on("adc")
def match_true(x):
    match bool(x[0] > 0), x[1] > 0:
        case True, True:  # NumPy's bool is not `True`
            return 20
        case True, _:
            return 10
    return 0


@on("adc")
def zero_division(x):
    total = 0
    for i in range(6):
        try:
            total += 12 // i
        except ZeroDivisionError:
            total += 100
        if x[0] > 0:
            total += 1
    return total


@on("adc")
def hashes(x):
    crc, fnv, plain = 0xFFFFFFFF, 0xCBF29CE484222325, 7
    for word in x:
        crc ^= int(word)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
        fnv = ((fnv ^ int(word)) * 0x100000001B3) % 2**64
        plain = plain * 1000003 + int(word)
    return ~crc & 0xFFFFFFFF, fnv, plain & 0xFFFFFF, int(x[0]).bit_count(), int(x[1]).bit_length()


@on("adc")
def bounded_by_tests(x):
    size, digits, a, b = 1, 0, int(x[0]), int(x[1])
    while size < a:
        size *= 2
    while b:
        a, b = b, a % b
    for v in x:
        digits = digits * 10 + int(v) % 10
    return size, a, digits


@on("words")
def wide_integers(x):
    now = x[2].astype(np.uint32)
    return int(now) // 1000, (int(x[0]) * int(x[1])) >> 31, int(x[0]) + 1, abs(int(x[2])), x.sum(), sum(x)


@on("words")
def q31(x):
    return (x.astype(np.int64) * x[::-1] >> 31).astype(np.int32), np.cumsum(x), x // x[4], x % x[4]


@on("words")
def accumulators(x):
    total = run = smooth = steps = 0
    for v in x:
        total += int(v) * 1000
        run = run + 1 if v > 0 else 0
        smooth += (int(v) - smooth) >> 2
    while steps < int(x[3]):
        for v in x:
            total -= int(v)
        steps += 1
    return total, run, smooth, steps


@on("words")
def negative_exponent(x):
    return 2 ** int(x[5]), 3 ** (int(x[3]) % 39)


@on("floats")
def floats_become_integers(x):
    return int(x[0] * 2.0**33), round(x[4]), math.floor(x[2] / 3), np.floor(x * 2.0**32).astype(int), int(x[1]) % 4


@on("floats")
def sorted_in_place(x):
    window = x[:3].copy()
    window.sort()
    x[3:].sort()
    return window[1], x


@on("floats")
def through_views(x):
    column, flat, turned = x.reshape(6, 1), x.ravel(), x.reshape(2, 3).T
    if x[0] > 0:
        x[1] = 50
    turned[2] += 1
    for row in x.reshape(3, 2):
        row *= 2
    return column, flat, turned


def scale(array, by):
    array *= by


@on("floats")
def through_aliases(x):
    y = np.zeros(6, np.float32)
    z, held, tail = y, {"y": y}, y[4:]
    if x[0] > 0:
        y += x
    scale(held["y"], 3)
    np.negative(tail, out=tail)
    return z


@on("floats")
def selections(x):
    high = x[x > 0]
    x[x < 0] = x[x < 0] * 2 + 1
    n = int(abs(x[3])) % 5 + 1
    x[n:] += 1
    total = 0.0
    for value in high:
        total = total / 2 + value
    reductions = high.mean(), high.std(), high.min(), np.argmax(high), np.median(high), (high**2).sum(), len(high)
    return x, reductions, total, x[:n].max(), x[:n] @ x[:n], high[-1], x[n - 1 : n + 1] * [1, 2]


class Gear(enum.IntEnum):
    LOW = 1
    HIGH = 4


class Light(enum.Enum):
    RED = "red"
    GREEN = "green"


@dataclasses.dataclass
class Point:
    x: float
    y: float

    def __post_init__(self):
        if self.y < 0:
            self.y = -self.y


class Limits(NamedTuple):
    low: float
    high: float


RANGES = {0: Limits(0, 1.5), 1: Limits(-2, 2), 1000: Limits(3, 4)}
ACTIONS = [abs, math.sin, lambda value: 2 * value]


@on("logic")
def tables(x):
    key, counts = int(abs(x[1])) % 3, [0] * 3
    counts[key] += 1
    limits = RANGES.get(key, Limits(9, 9))
    return limits.high - limits.low, key in RANGES, ACTIONS[key](x[0]), counts, bisect.bisect([0, 1, 2], x[0])


@on("logic")
def enums_and_strings(x):
    gear, light, state = Gear.LOW, Light.RED, "idle"
    for v in x:
        if v > 2 and state == "idle":
            gear, state = Gear.HIGH, "running"
        elif v < 0:
            light = Light.GREEN if light is Light.RED else Light.RED
    match light:
        case Light.RED:
            speed = 0
        case Light.GREEN:
            speed = 10 * gear
    return speed, gear.value, light.value == "red", state in ("idle", "off"), Gear(1 + 3 * int(x[0] > 0)) > Gear.LOW


@on("logic")
def objects_and_none(x):
    best, nearest = None, Point(0.0, 99.0)
    for i in range(5):
        point = Point(x[i], x[i + 1])
        if point.y < nearest.y:
            nearest = point
        if x[i] > 1 and (best is None or x[i] > x[best]):
            best = i
    return -1 if best is None else best, nearest.x, nearest.y


@on("logic")
def built_ins(x):
    recent = deque([0.0] * 3, maxlen=3)
    for v in x:
        if v > 0:
            recent.append(v)
    order = sorted(range(6), key=lambda i: x[i], reverse=True)
    above = [v for v in x if v > 0.75]
    first = next((i for i, v in enumerate(x) if v < 0), -1)
    return sum(recent), statistics.median(recent), order, len(above), max(above), first, min(zip(x, range(6)))


@on("adc")
def frames(x):
    raw = x.view(np.uint8)
    return (
        struct.unpack("<hBxI2h", x.tobytes()),
        struct.unpack_from(">bHl", bytes(raw), 1),
        struct.unpack_from(">e", raw >> 2, 2),
        int.from_bytes(raw[1:4], "little", signed=True),
        int.from_bytes([raw[0], 7], "big"),
        np.frombuffer(raw, ">i2", 2, 2) * 0.5,
        bytes(raw)[6] * 3,
    )


@on("floats")
def bresenham(x):
    column, row, last, top = 0, 0, round(3 * abs(x[0])), round(abs(x[1]))
    error, total = last - top, 0
    while (column, row) != (last, top):
        twice, total = 2 * error, total ^ (column + row) & 255
        if twice >= -top:
            error, column = error - top, column + 1
        if twice <= last:
            error, row = error + last, row + 1
    return total


def assert_same(found, wanted):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        if np.asarray(a).dtype.kind == "f":
            np.testing.assert_allclose(a, np.asarray(b, float), rtol=1e-5)
        else:
            assert np.asarray(a).tolist() == np.asarray(b).tolist()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("group", "x64"), [*((group, False) for group in GROUPS), ("adc", True)])
def test_gives_cpythons_answer(group, x64):
    lines, functions = GROUPS[group]

    def together(x):
        return [function(x.copy()) for function in functions]

    with enable_x64(x64):
        program = barejax.compile(together, lines[0], target="host" if x64 else "cortex-m4f")
    for line in lines:
        for function, found, wanted in zip(functions, program(line), together(line)):
            print(function.__name__, line)
            assert_same(found, wanted)


def test_a_counter_keeps_32_bits():
    def count(x):
        n = 0
        while x > 1:
            x, n = x / 2, n + 1
        return n

    program = barejax.compile(count, np.float32(9))
    assert program(np.float32(9)) == 4 and program.library.signature.outputs[0].dtype == np.int32
    assert "i64" not in program.stages["stablehlo"]


def collatz(n):
    n, steps = int(n), 0
    while n > 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


@pytest.mark.parametrize("function", [collatz, lambda n: int(n) ** 3, lambda n: 1 << int(n)])
def test_what_may_pass_64_bits_is_refused(function):
    with pytest.raises(barejax.CompileError, match="more than 64 bits\n.*\n  at test_meaning.py"):
        barejax.compile(function, np.int32(7))


def test_sums_and_state_that_overflow_fail():
    def step(count, x):
        energy = 0
        for v in x:
            energy += int(v) * int(v)
        return count + 1, energy

    program = barejax.compile(step, 0, WORDS[0], state=(0,))
    assert program(5, WORDS[1]) == (6, 111)
    for arguments, message in (((2**31 - 1, WORDS[1]), "no longer fits in int32"), ((0, WORDS[0]), "62 bits")):
        with pytest.raises(barejax.RunError, match=message):
            program(*arguments)


def test_any_int64_as_a_python_int():
    with enable_x64():
        program = barejax.compile(lambda n: (int(n) + 1, int(n) >> 40), np.int64(0))
    assert program(np.int64(2**62)) == (2**62 + 1, 2**22)
    with pytest.raises(barejax.RunError, match="OverflowError"):
        program(np.int64(2**63 - 1))


def test_jax_programs_keep_jaxs_meaning():
    def residual(x):
        skip = x
        x += 1
        return jnp.sin(x) + skip

    def plain(x):
        skip = x
        x += 1
        return x + skip

    def total(so_far, x):
        so_far += x.sum()
        x *= 2
        return so_far, x

    wrapped = barejax.compile(total, np.int32(0), WORDS[0], state=(0,))(np.int32(2**31 - 1), WORDS[1])
    np.testing.assert_array_equal(wrapped[0], jax.jit(total)(np.int32(2**31 - 1), WORDS[1])[0], strict=True)
    x = FLOATS[0]
    program = barejax.compile(residual, x)
    np.testing.assert_allclose(program(x), jax.jit(residual)(x), rtol=1e-6)
    assert program.captured.reference_name == "JAX"
    np.testing.assert_array_equal(barejax.compile(plain, x)(x), plain(x.copy()))


def test_dataclasses_and_enums_as_arguments_and_results():
    def mirror(point, light):
        return (Point(-point.x, point.y), Light.GREEN) if light == Light.RED else (point, Light.RED)

    program = barejax.compile(mirror, Point(1.0, 2.0), Light.RED)
    assert [leaf.name for leaf in program.library.signature.inputs] == ["point_x", "point_y", "light"]
    for light in Light:
        assert (
            program(Point(3.0, 4.0), light) == program.reference(Point(3.0, 4.0), light) == mirror(Point(3, 4), light)
        )
    assert jax.tree.leaves(Point(1.0, 2.0)) == [Point(1.0, 2.0)]


def test_a_result_keeps_the_type_that_jax_gives_it():
    total = eval("lambda x: x.sum()", {})  # of a module that does not import JAX
    program = barejax.compile(total, WORDS[1])
    assert program(WORDS[1]) == 19 and program(WORDS[1]).dtype == np.int32
    with pytest.raises(barejax.RunError, match="does not fit in int32"):
        program(abs(WORDS[0] // 2))
    assert barejax.compile(barejax.autograph(total), WORDS[1])(abs(WORDS[0] // 2)) == abs(WORDS[0] // 2).sum()
