"""Gives every buffer a place in one workspace, and removes the copies that need not be made."""

from dataclasses import dataclass

from barejax.loops import ir
from barejax.loops.memory import coalescing, liveness, placement
from barejax.support.artifacts import WORKSPACE_ALIGNMENT, Placement


@dataclass(frozen=True)
class MemoryPlan:
    storage: dict[ir.Buffer, ir.Buffer]  # the buffer or parameter whose memory each buffer uses
    offsets: dict[ir.Buffer, int]  # of each of those that is in the workspace
    placements: tuple[Placement, ...]
    workspace_bytes: int


def plan_memory(function: ir.Function) -> MemoryPlan:
    storages = coalescing.coalesce(liveness.analyse(function))
    offsets = placement.place(storages)
    placements = tuple(
        Placement(offset, item.nbytes, item.first, item.last, item.buffer.location) for item, offset in offsets.items()
    )
    end = max((item.offset + item.nbytes for item in placements), default=1)
    storage = {member: item.buffer for item in storages for member in item.members}
    aligned = -(-end // WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT
    return MemoryPlan(storage, {item.buffer: offset for item, offset in offsets.items()}, placements, aligned)
