"""A function as a tree of loops, with what each does and what each round must wait for."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from barejax.backends.c.addresses import Linear
from barejax.backends.c.flow import Loop
from barejax.backends.c.ir import Value, size_of
from barejax.backends.c.unit import Definition
from barejax.backends.hls.operators import Operator, nanoseconds, operator
from barejax.locations import Location

Cell = tuple[Value, int]  # an array and an index
Place = Value | Cell

LONGEST_IN_REGISTERS = 64  # elements
ASSUMED_TRIPS = 100  # for a loop that only the data bounds
_LARGEST_USEFUL_BOUND = 1 << 20  # beyond this, the bound on a variable count is just that of its type
_ADDITION = 2.0  # ns
_ASSOCIATIVE = ("add", "smax", "smin", "umax", "umin", "and", "or", "xor")  # unrolled, these become a tree


@dataclass(frozen=True)
class Access:
    """A load or a store, which one round of a nest makes `copies` times, once its inner loops are unrolled."""

    instruction: Value
    root: Value
    offset: Linear
    copies: int


class Nest:
    """A loop, or the body of a function. `style` and `interval` are for the scheduler to set."""

    def __init__(self, definition: Definition, loop: Loop | None, callees: Mapping[str, Nest]) -> None:
        self.definition, self.loop, self.analysis = definition, loop, definition.analysis
        self.style: Literal["sequential", "pipelined", "unrolled"] = "sequential"
        self.interval = 1
        self._duration: float | None = None
        flow = self.analysis.flow
        inner = loop.children if loop else [outer for outer in flow.loops.values() if not outer.parent]
        self.children = [Nest(definition, child, callees) for child in inner]
        by_header = {child.header: nest for child, nest in zip(inner, self.children)}
        self.items: list[Value | Nest] = []  # in the order in which they run
        for block in sorted(loop.blocks, key=flow.rank.__getitem__) if loop else flow.order:
            if block in by_header:
                self.items.append(by_header[block])
            elif flow.innermost.get(block) is loop:
                self.items += [phi for phi in block.phis if phi in self.analysis.uses] + self.analysis.live(block)
        self.values = [item for item in self.items if isinstance(item, Value)]
        self.calls = {value: callees[value.name] for value in self.values if value.opcode == "call"}
        self.counter = self.analysis.for_counters.get(loop) if loop else None
        self.count = count = self.analysis.ranges.counts.get(loop) if loop else None
        self.is_constant = bool(self.counter and self.counter.start.is_constant and self.counter.limit.is_constant)
        self.is_bounded = not loop or self.is_constant or bool(count and count.most <= _LARGEST_USEFUL_BOUND)
        self.trips = 1 if not loop else count.most if count and self.is_bounded else ASSUMED_TRIPS

    def walk(self) -> Iterator[Nest]:
        yield self
        for child in self.children:
            yield from child.walk()

    def variable_loops(self) -> list[Location | None]:
        """Where the loops are whose counts depend on the data."""
        counter, follows = self.counter, self.analysis.follows_counters
        is_static = counter and follows(counter.start) and follows(counter.limit)
        found = [self.loop.location] if self.loop and not is_static else []
        found += [call.location for call, callee in self.calls.items() if callee.variable_loops()]
        return found + [location for child in self.children for location in child.variable_loops()]

    @functools.cached_property
    def size(self) -> int:
        """The operations in all rounds."""
        return self.trips * (len(self.values) + sum(inner.size for inner in (*self.children, *self.calls.values())))

    def operators(
        self, *, only_unrolled: bool = False, needed: Callable[[int], bool] | None = None
    ) -> collections.Counter[Operator]:
        """The uses of each operator in one round. `needed` says which constant weights take a multiplication."""
        return collections.Counter({k: math.ceil(n) for k, n in self._uses(only_unrolled, needed).items() if n})

    def _uses(self, only_unrolled: bool, needed: Callable[[int], bool] | None) -> dict[Operator, Fraction]:
        uses: dict[Operator, Fraction] = collections.defaultdict(Fraction)
        for value in self.values:
            if kind := operator(value, self.analysis.ranges):
                weights = self._weights(value) if needed else []
                uses[kind] += Fraction(sum(map(needed, weights)), len(weights)) if needed and weights else 1
        inner = [(child, child.trips) for child in self.children if child.style == "unrolled" or not only_unrolled]
        for nest, trips in [*((callee, 1) for callee in self.calls.values()), *inner]:
            for kind, count in nest._uses(only_unrolled, needed).items():
                uses[kind] += count * trips
        return uses

    def _weights(self, product: Value) -> list[int]:
        """The table that an integer product takes a factor from, if only counters index it."""
        for factor in product.operands if product.opcode == "mul" else ():
            while factor.opcode in ("sext", "zext"):
                factor = factor.operands[0]
            if factor.opcode == "load":
                address = self.analysis.address(factor.operands[0])
                root, *others = address.roots.values()
                if (
                    root.opcode == "global"
                    and not others
                    and all(map(self.analysis.follows_counters, address.offset.terms))
                ):
                    array = self.definition.arrays[root]
                    return array.values.view(f"i{size_of(array.type)}").tolist()
        return []

    def accesses(self, copies: int = 1) -> Iterator[Access]:
        for item in self.items:
            if isinstance(item, Nest):
                yield from item.accesses(copies * item.trips)
            elif item.opcode in ("load", "store"):
                address = self.analysis.address(item.operands[0])
                yield from (Access(item, root, address.offset, copies) for root in address.roots.values())

    def _cells(self, access: Value) -> list[Cell]:
        """What a load or a store may touch: elements of a short array, or all of a long one."""
        address, cells = self.analysis.address(access.operands[0]), []
        spans = [
            sorted(factor * end for end in self.inner_range(term)) for term, factor in address.offset.terms.items()
        ]
        low, high = (address.offset.constant + sum(span[side] for span in spans) for side in (0, 1))
        for root in address.roots.values():
            array = self.definition.arrays[root]
            first, last = max(low // size_of(array.type), 0), min(high // size_of(array.type), array.length - 1)
            is_short = array.length <= LONGEST_IN_REGISTERS and not address.wraps
            cells += [(root, index) for index in (range(first, last + 1) if is_short else [0])]
        return cells

    @functools.cached_property
    def _traffic(self) -> list[tuple[Value | Nest, list[Place], list[Place]]]:
        """Each item, with what it reads and what it writes."""
        found = []
        for item in self.items:
            values = [item] if isinstance(item, Value) else [value for nest in item.walk() for value in nest.values]
            reads: list[Place] = [x for value in values for x in self.analysis.inputs(value)]
            reads += [cell for value in values if value.opcode == "load" for cell in self._cells(value)]
            writes: list[Place] = [
                x for value in values for x in (self._cells(value) if value.opcode == "store" else [value])
            ]
            found.append((item, reads, writes))
        return found

    def arrivals(self, cycle: float, start: Place | None = None) -> dict[Place, float]:
        """When each value is ready, in ns from the start of a round; or from `start`, for those that depend on it."""
        ready = {start: 0.0} if start else {}
        for item, reads, writes in self._traffic:
            waits = [ready[place] for place in reads if place in ready]
            if item is start or (start and not waits):
                continue
            inner = self.calls.get(item) if isinstance(item, Value) else item
            own = nanoseconds(item) if isinstance(item, Value) else 0.0
            finish = max(waits, default=0.0) + (inner.duration(cycle) if inner else own)
            if start and inner and inner.only_adds_to(ready):
                finish = max(waits) + _ADDITION
            if inner and inner.loop and inner.style != "unrolled" and not start:  # such loops run one at a time
                finish = max(ready.values(), default=0.0) + inner.duration(cycle)
            ready |= {x: max(finish, ready.get(x, 0.0)) for x in writes}
        return ready

    def only_adds_to(self, places: Collection[Place]) -> bool:
        """Whether an unrolled loop reads these only as the first values of its sums, so that they can join last."""
        loop = self.loop
        if not loop or self.style != "unrolled":
            return False
        readers = [item for item, reads, _ in self._traffic if any(place in places for place in reads)]
        ends = [(phi, loop.ends_of(phi)) for phi in loop.header.phis if phi in readers]
        sums = [phi for phi, end in ends if end and end[1].opcode in _ASSOCIATIVE and phi in end[1].operands]
        return len(sums) == len(readers)

    def _carries_through(self, accesses: list[Access]) -> bool:
        """Whether a round may read what another wrote, given all the accesses to one array."""
        if len({access.instruction.opcode for access in accesses}) < 2:
            return False
        strides = {access.offset.terms.get(self.counter.phi, 0) for access in accesses} if self.counter else set()
        if not self.loop or not self.counter or len(strides) != 1:
            return True
        ends, invariant = [], set()
        for access in accesses:
            others = {v: c for v, c in access.offset.terms.items() if v is not self.counter.phi}
            invariant.add(frozenset((v, c) for v, c in others.items() if not self.loop.defines(v)))
            spans = [sorted(c * end for end in self.inner_range(v)) for v, c in others.items() if self.loop.defines(v)]
            ends += [access.offset.constant + sum(span[side] for span in spans) for side in (0, 1)]
        return len(invariant) > 1 or max(ends) - min(ends) >= abs(strides.pop() * self.counter.step)

    def inner_range(self, value: Value) -> tuple[int, int]:
        """As in the body of a loop, where its counter has not yet reached the limit."""
        low, high = self.analysis.ranges[value]
        return low, high - self.analysis.is_stepped_by_for(value, step=1)

    def feedback(self, cycle: float, arrays: list[Value] | None = None, *, ordered: bool = False) -> float:
        """The longest delay from a value in one round to the same in the next, through a variable or an array.

        With `ordered`, leave out the reductions that may be done in any order.
        """
        delays = [0.0]
        for phi in self.loop.header.phis if self.loop else []:
            ends = self.loop.ends_of(phi) if self.loop and phi in self.analysis.uses else None
            if ends and not (ordered and ends[1].opcode in _ASSOCIATIVE and phi in ends[1].operands):
                delays.append(self.arrivals(cycle, phi).get(ends[1], 0.0))
        by_array = collections.defaultdict(list)
        for access in self.accesses():
            by_array[access.root].append(access)
        for root, accesses in by_array.items():
            if (arrays is None or root in arrays) and self._carries_through(accesses):
                cells = {cell for access in accesses for cell in self._cells(access.instruction) if cell[0] is root}
                delays += [self.arrivals(cycle, cell)[cell] for cell in cells]
        return max(delays)

    def duration(self, cycle: float) -> float:
        """All rounds, in ns. Ask only once the style and the interval are set."""
        if self._duration is None:
            self._duration = self._find_duration(cycle)
        return self._duration

    def _find_duration(self, cycle: float) -> float:
        depth = max(self.arrivals(cycle).values(), default=0.0)
        if not self.loop or not self.trips:
            return depth
        if self.style == "unrolled":
            tree = _ADDITION * math.log2(self.trips) * (len(self.loop.header.phis) > 1)
            return depth + max(tree, (self.trips - 1) * self.feedback(cycle, ordered=True))
        cycles = math.ceil(depth / cycle) + 1
        return cycle * (cycles + (self.trips - 1) * (self.interval if self.style == "pipelined" else cycles))
