"""Refuse, at build time, a program that is not proved to end in time."""

from collections import defaultdict

from barejax.deploy.library.archive import archived_object
from barejax.deploy.library.elf import Elf
from barejax.deploy.library.timing.analysis import Analysis, Step
from barejax.deploy.library.timing.cycles import MODELS
from barejax.deploy.library.timing.paths import Path
from barejax.errors import CompileError
from barejax.locations import Location
from barejax.registry import Board, Target
from barejax.support.artifacts import Library
from barejax.support.timing import duration_text

_LINES_SHOWN = 8


def check_deadline_applies(target: Target, board: Board | None) -> None:
    """What can be refused before anything is compiled."""
    if board is None:
        raise CompileError("a deadline needs a board, for its clock and its flash; `barejax boards` lists them")
    if not target.has_machine_code or target.core not in MODELS:
        raise CompileError(
            f"the deadline cannot be checked: there is no bound in cycles for {target.name}, as only the Cortex-M0, "
            "M0+, M3 and M4 have a model\n  try: leave the deadline out, and read the report's max_instructions"
        )
    if not board.clock_hz:
        raise CompileError(f"a deadline needs the board's clock, and {board.file} has no 'clock_hz'")


def _by_line(analysis: Analysis, longest: Path) -> dict[Location | None, float]:
    """Code that has no line, such as a math routine, counts towards the line that calls it."""
    cycles: dict[Location | None, float] = defaultdict(float)
    pending: list[tuple[Path, int, Location | None]] = [(longest, 1, None)]
    while pending:
        path, times, line = pending.pop()
        own, step = times * (path.cost - sum(part.cost * count for part, count in path.parts)), path.label
        line = step.routine.location(step.block) or line if isinstance(step, Step) else line
        pending += [(part, times * count, line) for part, count in path.parts]
        if not isinstance(step, Step) or step.is_call:
            cycles[line] += own
            continue
        weights = step.routine.cycles(step.block)[0]
        for instruction, weight in zip(step.block.instructions, weights):
            line = analysis.location(step.routine.function.section, instruction.address) or line
            cycles[line] += own * weight / sum(weights)
    return cycles


def check_deadline(library: Library, seconds: float) -> None:
    """Every entry has to meet it."""
    board = library.board
    assert board and board.clock_hz
    for symbol, bound in library.timing.items():
        if bound.cycles is None:
            raise CompileError(
                f"{symbol} is not known to meet its deadline of {duration_text(seconds)}: {bound.obstacle}"
            )
        if bound.cycles / board.clock_hz <= seconds:
            continue
        elf = Elf(archived_object(library.files[f"lib{library.signature.name}.a"]))
        analysis = Analysis(elf, library.lowered, board)
        shares = _by_line(analysis, analysis.entry(symbol).longest(in_cycles=True))
        dearest = sorted(((cycles, line) for line, cycles in shares.items() if line), key=lambda x: -x[0])
        rows = [f"  {x / bound.cycles:>7.1%}  {line}  {line.text[:80]}".rstrip() for x, line in dearest[:_LINES_SHOWN]]
        raise CompileError(
            f"{symbol} can take {duration_text(bound.cycles / board.clock_hz)} on {board.name}, and its deadline is "
            f"{duration_text(seconds)}\n  the longest path has {bound.cycles:,} modelled cycles at "
            f"{board.clock_hz / 1e6:g} MHz" + "\n".join([":" * bool(rows), *rows])
        )
