"""Runs chains of layers a row at a time, so that the large tensors between them never exist whole.

The steps that fusion would make are cut into chains and single steps, so that the estimated peak of memory is within
the budget, or as low as it can be, and as few bytes as possible pass through line buffers.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from barejax.graph import bands
from barejax.graph.bands import NotByRows, Read
from barejax.graph.builder import GraphBuilder
from barejax.graph.chain import Source, Stage, Window
from barejax.graph.ir import Node, Region, Value
from barejax.graph.passes.fuse import fuse
from barejax.graph.passes.schedule import schedule
from barejax.graph.rewriting import Rewriter
from barejax.graph.settings import Settings
from barejax.support import affine

_LONGEST_CHAIN = 32
_LEAST_BYTES = 512  # no chain is worth its code below this peak


def _nbytes(value: Value) -> int:
    return affine.high(value.size) * value.dtype.itemsize


@dataclass
class _Link:
    """A stage, while a chain grows backwards from its last. Times are in that one's periods."""

    value: Value
    axis: int
    period: Fraction
    phase: Fraction
    filler: float | None = None
    reads: Sequence[Read] | None = None  # None if the rows are copied from the whole tensor
    readers: list[tuple[Fraction, Window]] = field(default_factory=list)  # each with its phase

    def read_by(self, reader: "_Link", window: Window) -> None:
        fillers = {self.filler, window.filler} - {None}
        if (self.axis, self.period * window.stride) != (window.axis, reader.period) or len(fillers) > 1:
            raise NotByRows
        self.filler, self.phase = next(iter(fillers), None), min(self.phase, reader.phase - window.high * self.period)
        self.readers.append((reader.phase, window))

    def depth(self, phase: Fraction, window: Window) -> int:
        """Rows from the first of a window to the newest, when its reader runs."""
        return (phase - self.phase) // self.period - window.low + 1

    @property
    def kept(self) -> int:
        return max((self.depth(*reader) for reader in self.readers), default=0)

    @property
    def row_bytes(self) -> int:
        return _nbytes(self.value) // affine.high(self.value.shape[self.axis])


def _stored(region: Region) -> list[list[Value]]:
    """The results of each step. What is padded counts as a step too, since only a line buffer can hold the padding."""
    steps = [step.roots for step in region.steps or ()]
    position, roots = {node: i for i, node in enumerate(region.nodes)}, {root for step in steps for root in step}
    for pad in (node for node in region.nodes if node.op == "pad"):
        source = pad.operands[0].node
        while source and source not in roots and source.op in ("view", "convert"):
            source = source.operands[0].node
        if source and source not in roots:
            roots.add(source)
            steps.append([source])
    steps.sort(key=lambda step: max(position[root] for root in step))
    return [[x for root in step for x in root.results] for step in steps]


class _Plan:
    def __init__(self, region: Region) -> None:
        self.roots = _stored(region)
        self.made_at = {x: i for i, values in enumerate(self.roots) for x in values}
        self.sources = functools.cache(self._sources)
        self.reads = functools.cache(lambda value, axis: bands.reads(value, axis, self.made_at))
        self.outputs = set().union(*map(self.sources, region.results))
        self.last_read = dict(self.made_at)
        for i, values in enumerate(self.roots):
            inputs = [x for value in values if value.node for x in value.node.inputs]
            self.last_read.update(dict.fromkeys(set().union(*map(self.sources, inputs)) - {*values}, i))
        self.last_read.update(dict.fromkeys(self.outputs, len(self.roots)))
        self.dying = defaultdict(list)
        for value, last in self.last_read.items():
            self.dying[last].append(value)
        self.live = [0]  # bytes before each step
        for i, values in enumerate(self.roots):
            self.live.append(self.live[-1] + self.workspace(values) - self.workspace(self.dying[i]))

    def _sources(self, value: Value) -> frozenset[Value]:
        if value in self.made_at or value.node is None:
            return frozenset([value] if value.node else [])
        return frozenset().union(*map(self.sources, value.node.inputs))

    def workspace(self, values: Sequence[Value]) -> int:
        return sum(_nbytes(x) for x in values if x not in self.outputs)

    def peak(self, step: int) -> int:
        """A result can overwrite most of an operand that is not needed afterwards."""
        made, freed = self.workspace(self.roots[step]), max(map(_nbytes, self.dying[step]), default=0)
        return self.live[step] + made - min(made, freed) * 3 // 4

    def chains(self, last: int, axis: int) -> Iterator[tuple[int, dict[Value, _Link]]]:
        """Each first step from which a chain can reach `last`, with the links, which change as the chain grows."""
        links = {(end := self.roots[last][0]): _Link(end, axis, Fraction(1), Fraction(0))}
        for first in range(last, max(last - _LONGEST_CHAIN, -1), -1):
            value, *others = self.roots[first]
            if others or value not in links or first < last < self.last_read[value]:
                return
            try:
                if value.shape[links[value].axis] == 1 or any(self._is_read_whole(value, x) for x in links.values()):
                    return
                link = links[value]
                link.reads = self.reads(value, link.axis)[0]
                for source, window in link.reads:
                    period = link.period / window.stride
                    start = _Link(source, window.axis, period, link.phase - window.high * period)
                    links.setdefault(source, start).read_by(link, window)
            except NotByRows:
                return
            if first < last:
                yield first, links

    def _is_read_whole(self, value: Value, link: _Link) -> bool:
        return link.reads is not None and any(value in self.sources(x) for x in self.reads(link.value, link.axis)[1])

    def options(self, last: int) -> Iterator[tuple[int, int | None, int, int]]:
        """Ways to reach the end of a step: the first step, the axis of a chain, its peak, and the bytes it copies."""
        yield last, None, self.peak(last), 0
        end = self.roots[last][0]
        for axis, extent in enumerate(end.shape[: max(len(end.shape) - 1, 1)]):
            for first, links in self.chains(last, axis) if affine.low(extent) > 1 else ():
                stages = [link for link in links.values() if _is_stage(link)]
                buffers = sum(link.kept * link.row_bytes for link in stages) + max(x.row_bytes for x in stages)
                copied = sum(_nbytes(link.value) * (1 + link.kept) * (1 + axis) for link in stages)
                yield first, axis, self.live[first] + self.workspace([end]) + buffers, copied

    def choose(self, budget: int) -> list[tuple[int, int, int]]:
        """The first step, last step and axis of each chain."""
        options = [list(self.options(last)) for last in range(len(self.roots))]
        lowest = [0]
        for ways in options:
            lowest.append(min(max(lowest[first], peak) for first, _, peak, _ in ways))
        best: list[tuple[float, list[tuple[int, int, int]]]] = [(0, [])]
        for last, ways in enumerate(options):
            paths = [
                (best[first][0] + copied, best[first][1] + ([] if axis is None else [(first, last, axis)]))
                for first, axis, peak, copied in ways
                if peak <= max(budget, lowest[-1])
            ]
            best.append(min(paths, default=(math.inf, [])))
        return best[-1][1]


def _is_stage(link: _Link) -> bool:
    """A tensor from outside the chain is read in place, unless it must be padded."""
    return link.reads is not None or link.filler is not None


def line_buffers(region: Region, settings: Settings) -> Region:
    if settings.workspace_bytes is None:
        return region
    plan, budget = _Plan(fuse(schedule(region, settings), settings)), max(settings.workspace_bytes, _LEAST_BYTES)
    if max(map(plan.peak, range(len(plan.roots))), default=0) <= budget:
        return region
    chains = {}
    for first, last, axis in plan.choose(budget):
        chains[plan.roots[last][0].node] = next(links for start, links in plan.chains(last, axis) if start == first)

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        if rewriter.original not in chains:
            return None
        links = sorted(chains[rewriter.original].values(), key=lambda link: plan.made_at.get(link.value, -1))
        return _rows_node(rewriter, links)

    rewriter = Rewriter(pattern)
    return rewriter.rebuilt(region)


def _rows_node(graph: Rewriter, links: Sequence[_Link]) -> Value:
    stages = {link.value: link for link in links if _is_stage(link)}
    operands = [link.value for link in links if link.reads is None]
    ticks = math.lcm(*(link.period.denominator for link in stages.values()))
    start, location = min(link.phase for link in stages.values()), graph.location
    described, regions = [], []
    for link in stages.values():
        own, sources = (link.value, Window(link.axis)), []
        reads = [own] if link.reads is None else link.reads
        for value, window in reads:
            if value in stages and link.reads is not None:
                slot = stages[value].kept - stages[value].depth(link.phase, window)
                sources.append(Source(window, list(stages).index(value), slot))
            else:
                sources.append(Source(window, operands.index(value), None))

        def body(*arguments: Value, own: Read = own, reads: Sequence[Read] = reads) -> list[Value]:
            return [bands.band(graph, own, dict(zip(reads, arguments)), graph.new)]

        regions.append(graph.region([(x.dtype, bands.with_rows(x.shape, w.axis, w.rows)) for x, w in reads], body))
        times = int(link.period * ticks), int((link.phase - start) * ticks)
        count = affine.high(link.value.shape[link.axis])
        described.append(Stage(tuple(sources), link.axis, count, *times, link.kept, link.filler))
    graph.location, end = location, links[-1].value
    return graph.node("rows", [*map(graph.new, operands)], [(end.dtype, end.shape)], regions, chain=tuple(described))[0]
