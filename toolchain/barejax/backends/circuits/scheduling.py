"""Gives each net the clock in which it is computed, so that no path between registers is longer than the period."""

import graphlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scipy.sparse import coo_array, csgraph

from barejax.backends.circuits import delays, folding
from barejax.backends.circuits.nets import Net, reached

_WIDEST_CHAINED = 12  # bits. Synthesis turns wider adders in a row into carry-save logic, which takes twice the LUTs
_SLOW_CLOCK = 14.0  # ns, from which that price is paid for a shorter latency


class Time(NamedTuple):
    clock: int
    nanoseconds: float


def components(roots: Sequence[Net], state: Mapping[Net, Net]) -> list[list[Net]]:
    """Nets that feed each other through the state form a group. Each group follows those that it needs."""

    def following(net: Net) -> list[Net]:
        return [state[net]] if net in state else []

    nets = reached(roots, following)
    numbers = {net: i for i, net in enumerate(nets)}
    edges = [(numbers[net], numbers[x]) for net in nets for x in (net, *net.operands, *following(net))]
    if not edges:
        return []
    labels = csgraph.connected_components(coo_array(([1] * len(edges), list(zip(*edges)))), connection="strong")[
        1
    ].tolist()
    groups, needs = defaultdict(list), defaultdict(set)
    for net, label in zip(nets, labels):
        groups[label].append(net)
    for a, b in edges:
        needs[labels[a]].update({labels[b]} - {labels[a]})
    return [groups[label] for label in graphlib.TopologicalSorter(needs).static_order()]


class Schedule:
    def __init__(self, period: float) -> None:
        self.period = period
        self.times: dict[Net, Time] = {}

    def ready(self, net: Net) -> Time:
        """A large table is a block RAM, whose output is a register."""
        time = self.times[net]
        return Time(time.clock + 1, delays.BLOCK_RAM) if delays.is_large_table(net) and time.nanoseconds < 0 else time

    def start(self, net: Net) -> Time:
        return max(map(self.ready, net.operands), default=Time(0, 0.0))

    def place(self, net: Net, period: float, is_fed_back: bool = False, in_ram: bool = False) -> None:
        (clock, start), own = self.start(net), delays.delay(net)
        if delays.is_large_table(net) and (in_ram or not is_fed_back):
            self.times[net] = Time(clock, -1.0)
            return
        is_long = self._is_adder(net) or net.op == "multiply"  # the multipliers lie in rows, far from most logic
        is_chained = is_long and any(self._follows_adder(x, clock) for x in net.operands)
        waits = is_chained and not is_fed_back and period < _SLOW_CLOCK
        if own and start and (waits or start + own + delays.REGISTER > period):
            clock, start = clock + 1, 0.0
        self.times[net] = Time(clock, start + own)

    def _is_adder(self, net: Net) -> bool:
        return net.op == "sum" and not delays.is_wiring(net) and net.width > _WIDEST_CHAINED

    def _follows_adder(self, net: Net, clock: int) -> bool:
        while delays.is_wiring(net) and net.op == "sum":
            net = net.operands[0]
        return self.times[net].clock == clock and (self._is_adder(net) or net.op == "multiply")

    @property
    def longest_path(self) -> float:
        return delays.REGISTER + max((self.ready(net).nanoseconds for net in self.times), default=0.0)


class PipelineSchedule(Schedule):
    """A call starts at most every `interval` clocks, and must find the state as the call before left it."""

    def __init__(self, roots: Sequence[Net], state: Mapping[Net, Net], period: float, interval: int) -> None:
        super().__init__(period)
        self.interval, self._state = interval, state
        self.writes: dict[Net, int] = {}  # the clock at whose end each register of the state changes
        self.forwarded: dict[Net, int] = {}  # the clock in which a call may take a state straight from the call before
        self.slowest_loop: Sequence[Net] = ()
        self._slowest_period = period
        for group in components(roots, state):
            if len(group) > 1 or state.get(group[0]) is group[0]:
                self._place_loop(group)
            else:
                self._place_alone(group[0])

    def _place_alone(self, net: Net) -> None:
        if net in self._state:
            self.writes[net] = self.ready(self._state[net]).clock
            self.times[net] = Time(max(self.writes[net] - self.interval + 1, 0), 0.0)
        elif net.op == "bank":
            self.times[net] = Time(max(self.start(net).clock + 1, 2), 0.0)
        elif net.op == "result":
            (bank,) = net.operands
            self.times[net] = Time(self.times[bank].clock + bank.detail.last_step(net.detail) + folding.LATENCY, 0.0)
        else:
            self.place(net, self.period)

    def _place_loop(self, group: Sequence[Net]) -> None:
        """If the way round does not fit the interval, the clock has to be slower."""
        assert all(net.op != "bank" for net in group), "a bank takes several clocks"
        inside, period = set(group), self.period
        outside = [self.ready(x) for net in group for x in net.operands if x not in inside]
        first = max((time.clock + (time.nanoseconds > 0) for time in outside), default=0)
        leaves = [net for net in group if net in self._state]
        if any(map(delays.is_large_table, group)) and self._place_through_ram(group, leaves, first):
            period = max(self.ready(net).nanoseconds for net in group) + delays.REGISTER
        else:
            while self._place_round(group, Time(first, 0.0), period) >= first + self.interval:
                period *= 1.05
        self.writes |= {leaf: self.ready(self._state[leaf]).clock for leaf in leaves}
        if round(period, 1) > self._slowest_period:
            self.slowest_loop, self._slowest_period = group, period

    def _place_round(self, group: Sequence[Net], start: Time, period: float, in_ram: bool = False) -> int:
        """Returns the last clock."""
        for net in group:
            if net in self._state:
                self.times[net] = start
            else:
                self.place(net, period, is_fed_back=True, in_ram=in_ram)
        return max(self.ready(net).clock for net in group)

    def _place_through_ram(self, group: Sequence[Net], leaves: Sequence[Net], first: int) -> bool:
        """A block RAM answers a clock later. If that is too late, the next call takes the state unregistered."""
        end = first + self.interval
        if self._place_round(group, Time(first, 0.0), self.period, in_ram=True) < end:
            return True
        arrival = max(self.ready(self._state[leaf]).nanoseconds for leaf in leaves)
        if self._place_round(group, Time(first, arrival), math.inf, in_ram=True) > end:
            return False
        self.forwarded |= {leaf: first for leaf in leaves if self.ready(self._state[leaf]).clock == end}
        return True
