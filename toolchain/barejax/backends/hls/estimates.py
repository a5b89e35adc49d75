"""Fill in the report for a design, and warn where it will not do what was asked."""

from __future__ import annotations

import bisect
import math
import warnings
from typing import TYPE_CHECKING, NamedTuple

from barejax.backends.hls.design import Design
from barejax.backends.hls.nests import LONGEST_IN_REGISTERS
from barejax.backends.hls.options import Device
from barejax.backends.hls.report import HardwareReport
from barejax.backends.hls.samples import SampleLoop
from barejax.backends.hls.schedule import dsp_slices, shared
from barejax.errors import BarejaxWarning

if TYPE_CHECKING:
    from barejax.transforms.fixed_point.report import FixedPointReport

_LARGEST_PIPELINE = 1_000_000  # operations


class _Figures(NamedTuple):
    multipliers: int
    dsp_slices: int
    bram_18k: int
    latency_cycles: int | None
    interval_cycles: int | None


def _figures(design: Design | SampleLoop, device: Device) -> _Figures:
    if isinstance(design, SampleLoop):
        return _Figures(design.multipliers, design.multipliers, design.block_rams, *design.cycles(device))
    schedule, ports = design.schedule, design.ports
    transfers = ports.transfer_cycles(ports.inputs) + ports.transfer_cycles(ports.outputs)
    latency = schedule.cycles(schedule.top.duration(device.cycle)) + transfers
    interval = latency + 1
    if design.interval:
        interval = max(design.interval, schedule.cycles(schedule.top.feedback(device.cycle, design.state_roots)))
    rams = schedule.block_rams(outside=ports.arrays if ports.interface == "plain" else ())
    cycles = (latency, interval) if all(nest.is_bounded for nest in schedule.nests()) else (None, None)
    return _Figures(schedule.multipliers, dsp_slices(schedule.units), rams, *cycles)


def estimate(design: Design | SampleLoop, device: Device, fixed_point: FixedPointReport | None) -> HardwareReport:
    return HardwareReport(
        top=design.ports.top,
        part=device.part,
        clock_ns=device.clock,
        uncertainty_ns=device.uncertainty,
        interface=design.ports.interface,
        requested_interval=design.interval and int(design.interval),
        reuse=design.options.reuse and int(design.options.reuse),
        **_figures(design, device)._asdict(),
        part_dsp_slices=device.capacity.dsp_slices if device.capacity else None,
        part_bram_18k=device.capacity.bram_18k if device.capacity else None,
        fixed_point=fixed_point,
    )


def _dsp_advice(design: Design | SampleLoop, available: int) -> str:
    if isinstance(design, SampleLoop):
        return f"interval={design.interval * math.ceil(design.multipliers / available)}"
    top = design.schedule.top
    uses = top.operators()
    factors = range(1, max(uses.values()) + 1)
    first = bisect.bisect_left(factors, True, key=lambda reuse: dsp_slices(shared(uses, reuse)) <= available)
    if top.variable_loops() or first == len(factors):
        return "fixed_point, or a larger part (barejax boards); no reuse factor applies to this design"
    return f"reuse={factors[first]}, which would take about {dsp_slices(shared(uses, factors[first])):,}"


def _is_a_long_block(design: Design) -> bool:
    shortest = min((array.length for array in design.ports.arrays), default=0)
    is_long = shortest > LONGEST_IN_REGISTERS and design.ports.interface == "axi-stream"
    return is_long and sum(design.schedule.top.operators().values()) > shortest


def warn_of_trouble(design: Design | SampleLoop, device: Device, report: HardwareReport) -> None:
    name, capacity = design.name, device.capacity if device.is_chosen else None
    messages = []
    if capacity and report.dsp_slices > capacity.dsp_slices:
        messages.append(
            f"{name} needs an estimated {report.dsp_slices:,} DSP slices, and the {device.part} has "
            f"{capacity.dsp_slices:,}\n  try: {_dsp_advice(design, capacity.dsp_slices)}"
        )
    if capacity and report.bram_18k > capacity.bram_18k:
        messages.append(
            f"{name} needs an estimated {report.bram_18k:,} block RAMs, and the {device.part} has "
            f"{capacity.bram_18k:,}\n  try: a shorter fixed_point word, or a larger part (barejax boards)"
        )
    if design.interval and (report.interval_cycles or 0) > design.interval:
        messages.append(
            f"{name} asks for an interval of {design.interval}, but each call needs the state from the last, "
            f"which takes an estimated {report.interval_cycles:,} cycles"
        )
    if isinstance(design, Design) and design.interval and design.schedule.top.size > _LARGEST_PIPELINE:
        messages.append(
            f"as one pipeline, {name} unrolls to {design.schedule.top.size:,} operations, which is very many"
            "\n  try: leave out reuse and interval, or compile one step of the outer loop with state="
        )
    elif isinstance(design, Design) and design.interval and _is_a_long_block(design):
        messages.append(
            f"as one pipeline, {name} holds its whole block in registers, and unrolls "
            f"{sum(design.schedule.top.operators().values()):,} operations on it\n"
            "  try: compile the step for one sample, with state=. A filter in integers or fixed_point streams by itself"
        )
    if not design.ports.outputs:
        messages.append(
            f"{name} has no output, since its state stays inside, so synthesis will remove all of it"
            "\n  try: return what you need of the state once more, after the state itself"
        )
    for message in messages:
        warnings.warn(message, BarejaxWarning, stacklevel=2)
