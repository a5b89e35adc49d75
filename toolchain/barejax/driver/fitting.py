"""Trades speed for RAM or flash, a step at a time, until a program fits its board."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from barejax.deploy.library.fit import DoesNotFit
from barejax.errors import BarejaxWarning
from barejax.loops.routines import ROUTINE_PREFIX
from barejax.loops.tuning import SIZE, Tuning

Built = TypeVar("Built")
_BUDGETS = 3  # a budget is met by estimate, so a build may need a tighter one


def fitted(build: Callable[[Tuning], Built], asked: Tuning) -> Built:
    """What `build` gives for the first tuning that fits. If none does, the error is that of the nearest."""
    tuning, misfits = asked, list[DoesNotFit]()
    while True:
        try:
            built = build(tuning)
        except DoesNotFit as misfit:
            misfits.append(misfit)
            if (smaller := _smaller(tuning, misfits)) is None:
                raise min(misfits, key=lambda x: (x.ram_excess, x.flash_excess)) from None
            tuning = smaller
        else:
            if misfits:
                warnings.warn(_explanation(misfits[0], asked, tuning), BarejaxWarning, stacklevel=4)
            return built


def _smaller(tuning: Tuning, misfits: list[DoesNotFit]) -> Tuning | None:
    misfit = misfits[-1]
    lowered, without_winograd = misfit.library.lowered, replace(tuning, winograd=False)
    if misfit.is_hopeless:
        return None
    if misfit.ram_excess and tuning.workspace_bytes != 0:
        room = lowered.workspace_bytes - misfit.ram_excess
        budget = room if tuning.workspace_bytes is None else tuning.workspace_bytes - misfit.ram_excess * len(misfits)
        return replace(without_winograd, workspace_bytes=max(budget, 0) if len(misfits) <= _BUDGETS else 0)
    if tuning.winograd and ROUTINE_PREFIX in lowered.llvm_ir:
        return without_winograd
    if tuning.unroll > 1:
        return replace(without_winograd, unroll=1)
    limits = replace(without_winograd, tiny=SIZE.tiny, small=SIZE.small, straight_terms=SIZE.straight_terms)
    if limits.tiny < tuning.tiny:
        return limits
    return replace(tuning, kernels=False) if tuning.kernels else None


def _explanation(misfit: DoesNotFit, asked: Tuning, chosen: Tuning) -> str:
    changes = []
    if chosen.workspace_bytes != asked.workspace_bytes:
        changes.append("runs layers a row at a time where it must")
    if chosen.kernels != asked.kernels:
        changes.append("uses plain loops in place of its kernels")
    elif chosen.unroll != asked.unroll:
        changes.append("unrolls no loops" if chosen.tiny == asked.tiny else 'is built as with optimize="size"')
    change = " and ".join(changes) or "keeps its int8 weights in their smallest form"
    return f"{misfit.shortages[0]}\n  to fit, barejax traded some speed: the program {change}"
