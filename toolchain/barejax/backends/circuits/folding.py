"""Shares multipliers when a call may take several clocks.

Sums of products that do not wait for each other form a bank. Each of its units multiplies and accumulates one term a
clock, and works through a few sums in turn.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from barejax.backends.circuits.nets import Circuit, Net, reached
from barejax.backends.circuits.sums import needs_multiplier, users

LATENCY = 3  # clocks from a unit's step to its sum: the operands, the product and the sum are each registered
_SHORTEST_RING = 8
_PADDING = 1.25


@dataclass(eq=False)
class Job:
    """A sum of products. With `ring`, the first factors are those registers of a delay line, and then `entering`."""

    pairs: list[tuple[Net, Net]]
    constant: int = 0
    ring: Sequence[Net] = ()
    entering: Net | None = None


@dataclass(eq=False)
class Bank:
    """The detail of a bank's net. Its pairs name their nets by position among that net's operands."""

    units: list[list[Job]]
    positions: dict[Net, int] = field(default_factory=dict)

    def last_step(self, job: Job) -> int:
        unit = next(unit for unit in self.units if job in unit)
        return sum(len(other.pairs) for other in unit[: unit.index(job) + 1]) - 1


def _delay_line(terms: Mapping[Net, int], state: Mapping[Net, Net], uses: Counter[Net]) -> list[Net]:
    """Registers that each take the next one's value, oldest first, and that nothing but these terms reads."""
    read_by_state = Counter(state.values())
    for oldest in (x for x in state if not read_by_state[x] and uses[x] == (x in terms)):
        line = [oldest]
        while (x := state[line[-1]]) in state and read_by_state[x] == 1 and uses[x] == 1 + (x in terms):
            line.append(x)
        if sum(x in terms for x in line) >= max(_SHORTEST_RING, len(line) // 2):
            return line
    return []


class _Folder:
    def __init__(self, circuit: Circuit, roots: Sequence[Net], state: Mapping[Net, Net], interval: int) -> None:
        self.circuit, self.state, self.interval = circuit, state, interval
        self.uses = users(roots)
        self.new: dict[Net, Net] = {}

    def is_product(self, x: Net, factor: int) -> bool:
        return needs_multiplier(factor) or (x.op == "multiply" and factor == 1 and self.uses[x] == 1)

    def jobs(self, net: Net, shared: Sequence[Net]) -> tuple[list[Job], list[tuple[Net, int]]]:
        """The jobs of a net, and the terms that are left. Dense sums over the same nets then step alike."""
        if net.op == "multiply":
            return [Job([(net.operands[0], net.operands[1])])], []
        terms, constant, jobs = dict(net.terms), self.circuit.constant, []
        line = _delay_line(terms, self.state, self.uses) if self.interval > 2 and net.operands else []
        for start in range(0, len(line), self.interval - 1):
            ring = line[start : start + self.interval - 1]
            entering = self.state[ring[-1]]
            last = 0 if ring[-1] is not line[-1] else terms.pop(entering, 0)
            pairs = [*((x, constant(terms.pop(x, 0))) for x in ring), (entering, constant(last))]
            jobs.append(Job(pairs, ring=ring, entering=entering))
        if (
            not line
            and 0 < len(shared) <= _PADDING * sum(x in terms for x in shared)
            and all(x.op != "multiply" for x in terms)
        ):
            pairs = [(x, constant(terms.pop(x, 0))) for x in shared]
        else:
            chosen = [(x, terms.pop(x)) for x, k in list(terms.items()) if self.is_product(x, k)]
            pairs = [(x, constant(k)) if needs_multiplier(k) else (x.operands[0], x.operands[1]) for x, k in chosen]
        jobs += [Job(pairs[start : start + self.interval]) for start in range(0, len(pairs), self.interval)]
        jobs[0].constant = net.detail[1]
        return jobs, list(terms.items())

    def fold(self, nets: Sequence[Net]) -> dict[Net, tuple[list[Job], list[tuple[Net, int]]]]:
        sums = [net for net in nets if net.op == "sum"]
        shared = sorted({x for net in sums for x, k in net.terms if needs_multiplier(k)}, key=lambda x: x.serial)
        return {net: self.jobs(net, shared) for net in nets}

    def bank(self, jobs: Sequence[Job]) -> Net:
        units: list[list[Job]] = []
        for job in sorted(jobs, key=lambda job: -len(job.pairs)):
            room = (
                u for u in units if not u[0].ring and sum(len(x.pairs) for x in u) + len(job.pairs) <= self.interval
            )
            unit = None if job.ring else next(room, None)
            units.append([job]) if unit is None else unit.append(job)
        in_rings = {x for job in jobs for x in job.ring}
        operands = [
            x for x in dict.fromkeys(x for job in jobs for pair in job.pairs for x in pair) if x not in in_rings
        ]
        operands = [x for x in operands if not x.is_constant]
        bank = Bank(units, {x: i for i, x in enumerate(operands)})
        return self.circuit.net("bank", [self.rebuilt(x) for x in operands], (0, 0), bank)

    def rebuilt(self, root: Net) -> Net:
        waiting = [root]
        while waiting:
            missing = [x for x in waiting[-1].operands if x not in self.new] if waiting[-1] not in self.new else []
            if missing:
                waiting += missing
            elif (net := waiting.pop()) not in self.new:
                self.new[net] = self.circuit.again(net, [self.new[x] for x in net.operands])
        return self.new[root]

    def result(self, bank: Net, job: Job) -> Net:
        corners = [[x * y for x in (a.low, a.high) for y in (b.low, b.high)] for a, b in job.pairs]
        within = job.constant + sum(map(min, corners)), job.constant + sum(map(max, corners))
        return self.circuit.net("result", (bank,), within, job)


def _levels(groups: Sequence[Sequence[Net]], state: Mapping[Net, Net], chosen: Collection[Net]) -> list[list[Net]]:
    """No net of a level waits for another, not even through the state: their bank would then feed itself."""
    depths: dict[Net, int] = {}
    levels = defaultdict(list)
    for group in groups:
        sources = [x for net in group for x in ((state[net],) if net in state else net.operands)]
        depth = max((depths.get(x, 0) for x in sources), default=0) + (group[0] in chosen)
        depths |= dict.fromkeys(group, depth)
        if group[0] in chosen:
            levels[depth].append(group[0])
    return [sorted(level, key=lambda net: net.serial) for _, level in sorted(levels.items())]


def folded(
    circuit: Circuit, roots: Sequence[Net], state: Mapping[Net, Net], groups: Sequence[Sequence[Net]], interval: int
) -> tuple[dict[Net, Net], set[Net]]:
    """What becomes of each root, and the state that the banks now keep. What is fed back has no time to share.

    The nets of each of the `groups` feed each other, and it follows those that it needs.
    """
    folder, nets = _Folder(circuit, roots, state, interval), reached(roots)
    on_loops = {net for group in groups if len(group) > 1 for net in group}
    sums = [net for net in nets if net.op == "sum" and net not in on_loops]
    merged = {x for net in sums for x, k in net.terms if x.op == "multiply" and folder.is_product(x, k) and k == 1}
    chosen = {net for net in sums if any(itertools.starmap(folder.is_product, net.terms))}
    chosen |= {net for net in nets if net.op == "multiply" and net not in merged and net not in on_loops}
    kept: set[Net] = set()
    for level in _levels(groups, state, chosen):
        plans = folder.fold(level)
        jobs = [job for own, _ in plans.values() for job in own]
        if sum(len(job.pairs) for job in jobs) < 2:
            continue
        bank = folder.bank(jobs)
        kept.update(x for job in jobs for x in job.ring)
        for net, (own, rest) in plans.items():
            terms = [(folder.rebuilt(x), k) for x, k in rest]
            circuit.location = net.location
            folder.new[net] = circuit.sum([*((folder.result(bank, job), 1) for job in own), *terms])
    return {root: folder.rebuilt(root) for root in roots}, kept
