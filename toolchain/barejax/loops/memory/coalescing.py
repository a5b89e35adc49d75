"""Lets the two ends of a copy share their memory where nothing conflicts. This is what updates arrays in place."""

from dataclasses import dataclass, field

from barejax.loops import ir
from barejax.loops.memory.liveness import Facts
from barejax.loops.memory.overlap import Overlap


@dataclass(eq=False)
class Storage:
    """Buffers with one address. `buffer` is the parameter among them if there is one, and otherwise the largest."""

    buffer: ir.Buffer
    members: list[ir.Buffer]
    first: int
    last: int
    conflicts: set["Storage"] = field(default_factory=set)
    writes_over: list[tuple["Storage", Overlap]] = field(default_factory=list)
    written_over_by: list[tuple["Storage", Overlap]] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        return self.buffer.nbytes


def coalesce(facts: Facts) -> list[Storage]:
    """The storages, in the order in which their buffers were made."""
    leader = {buffer: buffer for buffer in sorted(facts.spans, key=lambda buffer: buffer.serial)}
    members = {buffer: [buffer] for buffer in leader}
    overlaps: dict[ir.Buffer, list[tuple[ir.Buffer, Overlap]]] = {buffer: [] for buffer in leader}
    for written, read, overlap in facts.overlaps:
        overlaps[written].append((read, overlap))
        overlaps[read].append((written, overlap))

    def can_share(a: ir.Buffer, b: ir.Buffer) -> bool:
        if a.space != "workspace" and b.space != "workspace" or a.dtype != b.dtype:
            return False
        few, other = (members[a], b) if len(members[a]) < len(members[b]) else (members[b], a)
        if any(leader[x] is other for member in few for x in facts.conflicts[member]):
            return False
        return all(overlap.in_place for member in few for x, overlap in overlaps[member] if leader[x] is other)

    for _, written, read in sorted(facts.copies, key=lambda copy: -copy[0]):  # those in inner loops matter most
        a, b = sorted((leader[written], leader[read]), key=lambda x: (x.space == "workspace", -x.nbytes, x.serial))
        if a is not b and can_share(a, b):
            leader.update(dict.fromkeys(members[b], a))
            members[a] += members.pop(b)

    storages = {
        buffer: Storage(buffer, group, min(facts.spans[x][0] for x in group), max(facts.spans[x][1] for x in group))
        for buffer, group in members.items()
    }
    clashes = [(a, b) for a, others in facts.conflicts.items() for b in others]
    for a, b in clashes + [pair for _, written, read in facts.copies for pair in ((written, read), (read, written))]:
        if leader[a] is not leader[b]:
            storages[leader[a]].conflicts.add(storages[leader[b]])
    for written, read, overlap in facts.overlaps:
        if (writer := storages[leader[written]]) is not (source := storages[leader[read]]):
            writer.writes_over.append((source, overlap))
            source.written_over_by.append((writer, overlap))
    return list(storages.values())
