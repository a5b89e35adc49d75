"""Gathers additions into sums of many terms, and spells each sum with pre-adders, multipliers and a tree of adders."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from barejax.backends.circuits.delays import MULTIPLIER_BITS, delay
from barejax.backends.circuits.nets import Circuit, Net, reached, width

_MOST_SHIFTS = 2  # a constant with more signed digits takes a multiplier
_LAST = 1000.0  # ns: a term that is fed back joins a sum after all the others


def digits(number: int) -> list[int]:
    """The fewest signed powers of two that add up to it."""
    found, power = [], 1
    while number:
        digit = 2 - number % 4 if number % 2 else 0
        found += [digit * power] * bool(digit)
        number, power = (number - digit) // 2, 2 * power
    return found


def needs_multiplier(factor: int) -> bool:
    return len(digits(factor)) > _MOST_SHIFTS


def users(roots: Sequence[Net]) -> Counter[Net]:
    return Counter([*roots, *(x for net in reached(roots) for x in net.operands)])


def gathered(circuit: Circuit, roots: Sequence[Net]) -> dict[Net, Net]:
    """Each root, with every sum that has only one user merged into that."""
    now = list(roots)
    for step in (_wrapped_once, _clamped_last, _dropped_last, _merged):
        new = step(circuit, now)
        now = [new[net] for net in now]
    return dict(zip(roots, now))


def _wrapped_once(circuit: Circuit, roots: Sequence[Net]) -> dict[Net, Net]:
    """The low bits of a sum do not depend on the high bits of its terms."""
    new: dict[Net, Net] = {}
    for net in reached(roots):
        operands = [new[x] for x in net.operands]
        if net.op == "wrap" and (total := operands[0]).op == "sum":
            terms = [
                (x.operands[0] if x.op == "wrap" and x.detail[0] >= net.detail[0] and abs(k) == 1 else x, k)
                for x, k in total.terms
            ]
            circuit.location = total.location
            operands = [circuit.sum(terms, total.detail[1])]
        new[net] = circuit.again(net, operands)
    return new


def _clamped_last(circuit: Circuit, roots: Sequence[Net]) -> dict[Net, Net]:
    """A clamp can follow the steps of rounding. It then has fewer bits, and joins the saturation after them."""
    uses, new = users(roots), dict[Net, Net]()
    for net in reached(roots):
        operands = [new[x] for x in net.operands]
        is_monotone = net.op in ("drop", "clamp") or net.op == "sum" and net.detail[0] == (1,)
        if is_monotone and operands[0].op == "clamp" and uses[net.operands[0]] == 1:
            (x,), circuit.location = operands[0].operands, net.location
            if net.op != "clamp":
                x = circuit.drop(x, net.detail) if net.op == "drop" else circuit.sum([(x, 1)], net.detail[1])
            new[net] = circuit.net("clamp", (x,), (net.low, net.high), (net.low, net.high))
        else:
            new[net] = circuit.again(net, operands)
    return new


def _dropped_last(circuit: Circuit, roots: Sequence[Net]) -> dict[Net, Net]:
    """a + (b >> n) is ((a << n) + b) >> n, in which the terms of b can be added in any order."""
    uses, new = users(roots), dict[Net, Net]()

    def is_cut_sum(x: Net) -> bool:
        return x.op == "drop" and x.operands[0].op == "sum" and uses[x] == uses[x.operands[0]] == 1

    for net in reached(roots):
        cut = [x for x, k in net.terms if k == 1 and is_cut_sum(x)] if net.op == "sum" else []
        if len(cut) == 1:
            count, circuit.location = cut[0].detail, net.location
            terms = [(new[x.operands[0]], 1) if x is cut[0] else (new[x], k << count) for x, k in net.terms]
            new[net] = circuit.drop(circuit.sum(terms, net.detail[1] << count), count)
        else:
            new[net] = circuit.again(net, [new[x] for x in net.operands])
    return new


def _merged(circuit: Circuit, roots: Sequence[Net]) -> dict[Net, Net]:
    nets, uses, new = reached(roots), users(roots), dict[Net, Net]()
    inner = {
        x
        for net in nets
        if net.op == "sum"
        for x, k in net.terms
        if x.op == "sum" and uses[x] == 1 and not needs_multiplier(k)
    }
    for net in nets:
        if net.op != "sum":
            new[net] = circuit.again(net, [new[x] for x in net.operands])
        elif net not in inner:
            terms, constant, waiting = [], 0, [(net, 1)]
            while waiting:
                x, factor = waiting.pop()
                if x is net or x in inner:
                    constant += factor * x.detail[1]
                    waiting += [(y, factor * k) for y, k in reversed(x.terms)]
                else:
                    terms.append((new[x], factor))
            circuit.location = net.location
            new[net] = circuit.sum(terms, constant)
    return new


class Speller:
    """Afterwards a sum has at most two parts, with powers of two as factors, and a product fits one multiplier."""

    def __init__(self, circuit: Circuit, loop_of: Mapping[Net, int]) -> None:
        self.circuit, self._loop_of = circuit, loop_of
        self._ready: dict[Net, float] = {}

    def spelt(self, roots: Iterable[Net]) -> dict[Net, Net]:
        new: dict[Net, Net] = {}
        for net in reached(roots):
            operands, self.circuit.location = [new[x] for x in net.operands], net.location
            if net.op == "sum":
                is_late = [net in self._loop_of and self._loop_of.get(x) == self._loop_of[net] for x in net.operands]
                new[net] = self._sum(list(zip(operands, net.detail[0], is_late)), net.detail[1])
            elif net.op == "multiply":
                new[net] = self._tree([(*part, False) for part in self._partial_products(*operands)], 0)
            else:
                new[net] = self.circuit.again(net, operands)
            self.ready(new[net])
        return new

    def ready(self, net: Net) -> float:
        if net not in self._ready:
            self._ready[net] = max(map(self.ready, net.operands), default=0.0) + delay(net)
        return self._ready[net]

    def _pieces(self, x: Net) -> list[tuple[Net, int]]:
        step = MULTIPLIER_BITS - 1
        if width(min(x.low, -1), x.high) <= MULTIPLIER_BITS:
            return [(x, 1)]
        upper = [(piece, factor << step) for piece, factor in self._pieces(self.circuit.drop(x, step))]
        return [(self.circuit.wrap(x, step, False), 1), *upper]

    def _partial_products(self, a: Net, b: Net) -> list[tuple[Net, int]]:
        parts = []
        for x, j in self._pieces(a):
            for y, k in self._pieces(b):
                if y.is_constant and not needs_multiplier(y.low):
                    parts += [(x, digit * j * k) for digit in digits(y.low)]
                else:
                    corners = [m * n for m in (x.low, x.high) for n in (y.low, y.high)]
                    parts.append((self.circuit.net("multiply", (x, y), (min(corners), max(corners))), j * k))
        return parts

    def _sum(self, terms: Sequence[tuple[Net, int, bool]], constant: int) -> Net:
        parts: list[tuple[Net, int, bool]] = []
        alike: defaultdict[tuple[int, bool], list[tuple[Net, int, bool]]] = defaultdict(list)
        for x, factor, is_late in terms:
            if needs_multiplier(factor) and x.width > 1:
                alike[abs(factor), is_late].append((x, 1 if factor > 0 else -1, is_late))
            elif needs_multiplier(factor):
                parts.append(
                    (
                        self.circuit.select(x, self.circuit.constant(factor * (x.low or 1)), self.circuit.constant(0)),
                        1,
                        is_late,
                    )
                )
            else:
                parts += [(x, digit, is_late) for digit in digits(factor)]
        for (factor, is_late), group in alike.items():
            sign = -1 if all(k < 0 for _, k, _ in group) else 1
            added, power = self._tree([(x, k * sign, late) for x, k, late in group], 0), factor & -factor
            # The constant takes the sign, as a subtraction costs an inverter for each bit.
            products = self._partial_products(added, self.circuit.constant(sign * factor // power))
            parts += [(x, k * power, is_late) for x, k in products]
        return self._tree(parts, constant)

    def _tree(self, parts: Sequence[tuple[Net, int, bool]], constant: int) -> Net:
        """The two terms that are ready first are added first. A factor is a signed power of two."""
        parts = [*parts, (self.circuit.constant(constant), 1, False)] if constant or not parts else parts
        heap = [(self.ready(x) + _LAST * is_late, x.width, i, x, k) for i, (x, k, is_late) in enumerate(parts)]
        heapq.heapify(heap)
        while len(heap) > 1:
            (_, _, _, a, j), (time, _, i, b, k) = heapq.heappop(heap), heapq.heappop(heap)
            common = min(abs(j), abs(k)) * (-1 if max(j, k) < 0 else 1)
            total = self._added([(a, j // common), (b, k // common)])
            heapq.heappush(heap, (time + delay(total), total.width, i, total, common))
        return self._added([heap[0][3:]])

    def _added(self, terms: Sequence[tuple[Net, int]]) -> Net:
        if len(terms) == 2 and terms[0][0] is terms[1][0]:  # or they would merge into one factor again
            (x, j), (_, k) = sorted(terms, key=lambda term: abs(term[1]))
            terms = [(x, j), (self.circuit.sum([(x, abs(k))], merges=False), k // abs(k))]
        return self.circuit.sum(terms, merges=False)
