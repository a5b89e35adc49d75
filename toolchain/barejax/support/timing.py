"""What is known of a program's running time: the bounds of its loops, and the bounds that follow from them.

A fact about a statement reaches the machine code as a *mark*: the column of its debug location, which changes no
instruction. A load from RAM has one of `RAM_MARKS`. A branch or a store has the mark of its innermost loop.
"""

from dataclasses import dataclass

from barejax.locations import Location

RAM_MARKS = range(1, 32)  # neighbouring loads take different ones, so that each starts a row of the line table
LOOP_MARKS = range(32, 1 << 16)
NO_SOURCE = "barejax"  # the file of marks in code that has no line of the user's


@dataclass(frozen=True)
class Marked(Location):
    mark: int = 0


@dataclass(frozen=True)
class LoopBound:
    """The loop whose mark is LOOP_MARKS[i], for the i-th of these."""

    passes: int | None  # how often each of its own branches can run, each time the loop is entered
    parent: int = 0  # the mark of the loop around it in the same function, or 0
    location: Location | None = None  # only of a loop without a bound
    # Where the count varies, as in a triangle: the passes after each first one, summed over one entry to an outer loop.
    outer: int = 0
    repeats: int = 0


@dataclass(frozen=True)
class TimeBound:
    """For one call. Without `instructions`, `obstacle` says why there is no bound."""

    instructions: int | None = None
    cycles: int | None = None  # None also where the core has no model
    obstacle: str | None = None

    def as_dict(self) -> dict[str, int | None]:
        return {"max_instructions": self.instructions, "max_cycles": self.cycles}


def longest(bounds: list[TimeBound]) -> TimeBound:
    """A bound that holds for each of these."""
    if not bounds:
        return TimeBound(obstacle="it depends on the compiler that you give the source to")
    if missing := [bound for bound in bounds if bound.instructions is None]:
        return missing[0]
    cycles = [bound.cycles for bound in bounds if bound.cycles is not None]
    instructions = max(bound.instructions or 0 for bound in bounds)
    return TimeBound(instructions, max(cycles) if len(cycles) == len(bounds) else None)


def duration_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
