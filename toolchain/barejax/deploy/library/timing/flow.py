"""A function's flow graph."""

from dataclasses import dataclass, field

from barejax.deploy.library.elf import Address, Elf, Function
from barejax.deploy.library.machine_code import Instruction, Listing
from barejax.deploy.library.timing.jump_tables import table_targets
from barejax.deploy.library.timing.transfers import TRANSFERS, Transfer

RETURN = -1  # the successor of a block that leaves the function


class Unbounded(Exception):
    """Why there is no bound, and the instruction to blame."""

    def __init__(self, reason: str, place: Address) -> None:
        super().__init__(reason)
        self.place = place


@dataclass(eq=False)
class Block:
    instructions: list[Instruction]
    successors: set[int] = field(default_factory=set)
    callee: Address | str | None = None  # of its last instruction: a function here, or a name from outside
    is_branch: bool = False  # it ends in a choice

    @property
    def start(self) -> int:
        return self.instructions[0].address

    @property
    def last(self) -> int:
        return self.instructions[-1].address

    @property
    def end(self) -> int:
        return self.last + self.instructions[-1].size


def _destination(function: Function, instruction: Instruction, transfer: Transfer) -> Address | str | None:
    first = instruction.address if transfer.relocated_from is None else transfer.relocated_from
    for address in range(first, instruction.address + instruction.size):
        if address in function.references:
            return function.references[address]
    return None if transfer.target is None else (function.section, transfer.target)


def flow_graph(elf: Elf, function: Function) -> dict[int, Block]:
    """The blocks that can be reached, by their addresses."""
    instructions = Listing(function, elf.machine).instructions
    positions = {instruction.address: position for position, instruction in enumerate(instructions)}
    ends: dict[int, Block] = {}  # each transfer, as a block of that one instruction
    tabled: set[int] = set()  # where any jump table leads
    for position, transfer in TRANSFERS[elf.machine](function, instructions):
        instruction, run = instructions[position], range(next(reversed(ends), -1) + 1, position + 1)
        end = ends[position] = Block([instruction], is_branch=transfer.is_conditional or transfer.kind == "computed")
        place, goes_on = _destination(function, instruction, transfer), transfer.is_conditional
        if transfer.kind in ("return", "trap"):
            end.successors.add(RETURN)
        elif transfer.kind == "computed":
            end.successors |= table_targets(elf, function, instructions, run) & positions.keys()
            tabled |= table_targets(elf, function, instructions, run[-1:]) & positions.keys()
            if not end.successors:
                raise Unbounded("a jump goes through a register", (function.section, instruction.address))
        elif place is None:
            raise Unbounded(
                "it calls the QPU's driver, whose time is not known", (function.section, instruction.address)
            )
        elif not isinstance(place, str) and place[0] == function.section and place[1] in positions:
            end.successors.add(place[1])  # also by a call, which is how a Cortex-M0 jumps far
        else:
            end.callee, goes_on = place, goes_on or transfer.kind == "call"
            end.successors |= {RETURN} if transfer.kind == "jump" else set()
        end.successors |= {end.end} if goes_on else set()

    leaders = {address for end in ends.values() for address in end.successors}
    blocks: dict[int, Block] = {}
    pending = [function.start]
    while pending:
        if (start := pending.pop()) in blocks or start == RETURN:
            continue
        if start not in positions:
            raise Unbounded("the code runs into data", (function.section, start))
        last = first = positions[start]
        while last not in ends:
            following = instructions[last].address + instructions[last].size
            if following in leaders or following not in positions:
                ends[last] = Block([], {following})
            else:
                last += 1
        end = ends[last]
        blocks[start] = Block(instructions[first : last + 1], end.successors, end.callee, end.is_branch)
        pending += end.successors
    if missed := tabled - blocks.keys():
        raise Unbounded("a jump table cannot be matched with its jump", (function.section, min(missed)))
    return blocks
