"""The longest path through a function whose loops are bounded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

from barejax.deploy.library.timing.flow import RETURN
from barejax.deploy.library.timing.nests import Graph, Loop, Nests


class Path(NamedTuple):
    """A cost and what it is made of: other paths, each some number of times, and a remainder that `label` owns."""

    cost: int
    parts: tuple[tuple[Path, int], ...] = ()
    label: Hashable = None


NOTHING = Path(0)
_Ends = dict[int, Path]  # the longest path to each block at which a region is left, or comes round


def total(*parts: tuple[Path, int], extra: int = 0, label: Hashable = None) -> Path:
    return Path(extra + sum(path.cost * times for path, times in parts), parts, label)


def _keep_longest(ends: _Ends, end: int, *parts: tuple[Path, int]) -> None:
    path = total(*parts)
    if end not in ends or path.cost > ends[end].cost:
        ends[end] = path


class Costs(Protocol):
    def step(self, block: int, successor: int, is_cached: bool) -> Path:
        """The block, with what it calls, on the way to that successor."""

    def caching(self, loop: Loop) -> int | None:
        """The cost of bringing the loop into the cache, if it then stays there."""


class _Search:
    def __init__(self, graph: Graph, nests: Nests, costs: Costs) -> None:
        self._graph, self._nests, self._costs = graph, nests, costs
        self._open: dict[int, list[tuple[Path, int]]] = defaultdict(list)  # by mark: what inner loops charge to it

    def region(
        self, parts: Sequence[int | Loop], head: int | None, is_cached: bool, around: set[int]
    ) -> dict[int, _Ends]:
        """From each block of the region that can be entered. `around` has the marks of the loops that it is in."""
        found: dict[int, _Ends] = {}
        for part in parts:
            if isinstance(part, int):
                onwards = {part: {x: self._costs.step(part, x, is_cached) for x in self._graph[part]}}
            else:
                onwards = self._loop(part, is_cached, around)
            for block, steps in onwards.items():
                ends: _Ends = {}
                for successor, step in steps.items():
                    rest = found[successor] if successor != head and successor in found else {successor: NOTHING}
                    for end, path in rest.items():
                        _keep_longest(ends, end, (step, 1), (path, 1))
                found[block] = ends
        return found

    def _loop(self, loop: Loop, is_cached: bool, around: set[int]) -> dict[int, _Ends]:
        filling = None if is_cached else self._costs.caching(loop)
        outer_charges, self._open[loop.mark] = self._open[loop.mark], []
        inside = self.region(loop.parts, loop.head, is_cached or filling is not None, around | {loop.mark})
        charges, self._open[loop.mark] = self._open[loop.mark], outer_charges
        once = total((total(*charges), loop.source_entries), extra=filling or 0)

        from_head = dict(inside[loop.head])
        round_trip, passes = from_head.pop(loop.head), loop.passes
        source = self._nests.bound(loop.mark) if loop.mark else None
        if source and source.outer and source.outer in around and loop.source_entries == 1:
            self._open[source.outer].append((round_trip, source.repeats))
            passes = min(passes, 1)

        result: dict[int, _Ends] = {}
        for entry in loop.entries:
            opening = {loop.head: NOTHING} if entry == loop.head else inside[entry]
            ends = result[entry] = {
                end: total((path, 1), (once, 1)) for end, path in opening.items() if end != loop.head
            }
            for end, closing in from_head.items() if loop.head in opening else ():
                rounds = max(passes - (end not in loop.unchecked_exits), 0)
                _keep_longest(ends, end, (opening[loop.head], 1), (round_trip, rounds), (closing, 1), (once, 1))
        return result


def longest_path(graph: Graph, start: int, nests: Nests, costs: Costs, is_cached: bool) -> Path:
    return _Search(graph, nests, costs).region(nests.parts, None, is_cached, set())[start][RETURN]
