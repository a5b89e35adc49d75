"""Choose what to pipeline, unroll and partition, and estimate what that takes."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from barejax.backends.c.arrays import Array
from barejax.backends.c.ir import Value, size_of
from barejax.backends.c.unit import Definition
from barejax.backends.hls.nests import LONGEST_IN_REGISTERS, Access, Nest
from barejax.backends.hls.operators import MULTIPLIERS, Operator, block_rams

_MOST_COPIES = 16  # of an unrolled loop's body, and of each operator in it or in straight-line code
_RAM_PORTS = 2


@dataclass(frozen=True)
class Partition:
    kind: str  # "complete", "cyclic" or "block"
    factor: int

    def pragma(self, name: str) -> str:
        factor = "" if self.kind == "complete" else f" factor={self.factor}"
        return f"ARRAY_PARTITION variable={name} type={self.kind}{factor} dim=1"


def dsp_slices(units: collections.Counter[Operator]) -> int:
    return sum(kind.dsp_slices * count for kind, count in units.items())


def _needs_multiplier(weight: int) -> bool:
    return abs(weight).bit_count() > 1


def shared(uses: collections.Counter[Operator], cycles: int) -> collections.Counter[Operator]:
    """The units that do all these operations in so many cycles."""
    return collections.Counter({kind: math.ceil(count / cycles) for kind, count in uses.items()})


class Schedule:
    """With an `interval`, the whole function is one pipeline. Without, its loops run one after another."""

    def __init__(self, top: Definition, subroutines: Sequence[Definition], cycle: float) -> None:
        self.functions: dict[str, Nest] = {}
        for definition in (*subroutines, top):
            self.functions[definition.analysis.function.name] = self.top = Nest(definition, None, self.functions)
        self._cycle = cycle
        self.partitions: dict[Array, Partition] = {}
        self.units: collections.Counter[Operator] = collections.Counter()
        self.limits: dict[str, int] = {}  # for ALLOCATION
        self._copies: dict[Array, int] = {}  # of a table that is read too often for one memory

    def nests(self) -> list[Nest]:
        return [nest for function in self.functions.values() for nest in function.walk()]

    def pipeline_function(self, interval: int, reuse: int | None) -> None:
        for nest in self.nests():
            nest.style = "unrolled" if nest.loop else "pipelined"
        for root, array in self.top.definition.arrays.items():
            if root.opcode != "global":
                self.partitions[array] = Partition("complete", array.length)
        # A multiplier that serves one weight is built for it, and a zero weight needs none at all.
        needed = _needs_multiplier if (reuse or interval) == 1 else lambda weight: weight != 0
        self.units = shared(self.top.operators(needed=needed), reuse or interval)
        if reuse and reuse > 1:
            self.limits = _by_name(self.units)
        self._copies = dict.fromkeys(self._arrays(), 0)  # a table that only counters index becomes constants
        for array, reads in self._look_ups(self.top).items():
            self._copies[array] = math.ceil(reads / interval / _RAM_PORTS)

    def _look_ups(self, nest: Nest) -> collections.Counter[Array]:
        reads: collections.Counter[Array] = collections.Counter()
        for access in nest.accesses():
            if access.root.opcode == "global" and not all(map(nest.analysis.follows_counters, access.offset.terms)):
                reads[nest.definition.arrays[access.root]] += access.copies
        for inner in nest.walk():
            for callee in inner.calls.values():
                reads.update({array: count * inner.trips for array, count in self._look_ups(callee).items()})
        return reads

    def pipeline_loops(self, in_registers: Collection[Array], whole: Collection[Array], dsp_budget: int | None) -> None:
        """The arrays in `whole` are memory ports, which keep their shape."""
        self.partitions = {array: Partition("complete", array.length) for array in in_registers}
        for function in self.functions.values():
            for nest in reversed(list(function.walk())):
                if nest.loop and _is_flat(nest):
                    is_inner = nest.loop.parent or function is not self.top
                    nest.style = "unrolled" if is_inner and _is_small(nest) else "pipelined"
        pipelines = [nest for nest in self.nests() if nest.style == "pipelined"]
        for nest in pipelines:
            for array, accesses in _by_array(nest).items():
                if array not in whole and (wanted := _wanted_partition(nest, array, accesses)):
                    self.partitions[array] = max(self.partitions.get(array, wanted), wanted, key=lambda p: p.factor)
        for nest in pipelines:
            nest.interval = max(1, math.ceil(nest.feedback(self._cycle) / self._cycle), *self._port_cycles(nest))
        self._count_units()
        # Each pipeline has operators of its own, so those that do least work go back to sharing the others'.
        for nest in sorted(pipelines, key=lambda nest: nest.size * self._rounds_around(nest)):
            if dsp_budget is not None and dsp_slices(self.units) > dsp_budget and nest.operators():
                nest.style = "sequential"
                self._count_units()

    def _rounds_around(self, nest: Nest) -> int:
        return math.prod(outer.trips for outer in self.nests() if outer is not nest and nest in outer.walk())

    def _count_units(self) -> None:
        self.units = collections.Counter()
        for nest in self.nests():
            if nest.style == "pipelined":
                self.units += shared(nest.operators(), nest.interval)
        in_turn = sum(
            (n.operators(only_unrolled=True) for n in self.top.walk() if n.style == "sequential"), collections.Counter()
        )
        crowded = {name for name, count in _by_name(in_turn).items() if count > _MOST_COPIES}
        self.units.update({kind: min(count, _MOST_COPIES) for kind, count in in_turn.items()})
        self.limits = {name: count for name, count in _by_name(self.units).items() if name in crowded}

    def _port_cycles(self, nest: Nest) -> list[int]:
        cycles = []
        for array, accesses in _by_array(nest).items():
            chosen, wanted = self.partitions.get(array), _wanted_partition(nest, array, accesses)
            if not chosen or (chosen.kind != "complete" and chosen.kind != (wanted and wanted.kind)):
                cycles.append(math.ceil(sum(access.copies for access in accesses) / _RAM_PORTS))
        return cycles

    def _arrays(self) -> dict[Array, Value]:
        return {array: root for nest in self.functions.values() for root, array in nest.definition.arrays.items()}

    def block_rams(self, outside: Collection[Array]) -> int:
        total = 0
        for array in self._arrays():
            banks = self.partitions[array].factor if array in self.partitions else 1
            if array not in outside:
                each = block_rams(math.ceil(array.length / max(banks, 1)), 8 * size_of(array.type))
                total += each * banks * self._copies.get(array, 1)
        return total

    @property
    def multipliers(self) -> int:
        return sum(count for kind, count in self.units.items() if kind.name in MULTIPLIERS)

    def cycles(self, nanoseconds: float) -> int:
        return math.ceil(nanoseconds / self._cycle)


def _by_name(units: collections.Counter[Operator]) -> dict[str, int]:
    counts: collections.Counter[str] = collections.Counter()
    for kind, count in sorted(units.items()):
        counts[kind.name] += count
    return dict(counts)


def _is_flat(nest: Nest) -> bool:
    """Whether no loop will be left inside it."""
    return all(child.style == "unrolled" for child in nest.children) and all(map(_is_flat, nest.calls.values()))


def _copies_of_body(nest: Nest) -> int:
    return nest.trips * max(map(_copies_of_body, nest.children), default=1)


def _is_small(nest: Nest) -> bool:
    busiest = nest.trips * max(nest.operators().values(), default=0)
    return nest.is_constant and max(_copies_of_body(nest), busiest) <= _MOST_COPIES


def _by_array(nest: Nest) -> dict[Array, list[Access]]:
    found = collections.defaultdict(list)
    for access in nest.accesses():
        found[nest.definition.arrays[access.root]].append(access)
    return found


def _wanted_partition(nest: Nest, array: Array, accesses: list[Access]) -> Partition | None:
    """The banks that would let one round of a pipelined loop make all these accesses at once."""
    if sum(access.copies for access in accesses) <= _RAM_PORTS:
        return None
    if array.length <= LONGEST_IN_REGISTERS:
        return Partition("complete", array.length)
    unrolled = {inner.counter.phi: inner for inner in nest.walk() if inner.counter and inner is not nest}
    places, rolled = set(), set()
    for access in accesses:
        found = {access.offset.constant}
        for term, stride in access.offset.terms.items():
            if term in unrolled:
                found = {place + stride * trip for place in found for trip in range(unrolled[term].trips)}
        places |= {place // size_of(array.type) for place in found}
        rolled.add(frozenset(item for item in access.offset.terms.items() if item[0] not in unrolled))
    if len(rolled) > 1:  # the accesses move apart as the loop runs
        return None
    banks = 1 << (len(places) - 1).bit_length()
    if len({place % banks for place in places}) == len(places) and banks > 1:
        return Partition("cyclic", banks)
    if 1 < len(places) <= array.length and len({p // (array.length // len(places)) for p in places}) == len(places):
        return Partition("block", len(places))
    for banks in range(len(places), min(4 * len(places), array.length)):  # as for a stride of 8
        if banks > 1 and max(collections.Counter(place % banks for place in places).values()) == 1:
            return Partition("cyclic", banks)
    return None
