"""The C++ wrapper that gives the function AXI4-Stream ports with TLAST, which C cannot express."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from barejax.backends.c.arrays import Array
from barejax.backends.c.ir import bits
from barejax.backends.c.unit import heading
from barejax.backends.hls.design import Design, pragma
from barejax.backends.hls.samples import SampleLoop
from barejax.backends.hls.schedule import Partition
from barejax.backends.hls.templates import fill


def _transfer(function: str, port: Array, stream: str, array: str) -> str:
    return f"{function}<uint{bits(port.type)}_t, {port.length}>({stream}, {array})"


def _by_sample(design: SampleLoop, inner: Mapping[Array, str]) -> list[str]:
    ports, one = design.ports, {port: replace(port, name=name, length=1) for port, name in inner.items()}
    before = [f"{array.declarator};" for array in one.values()]
    before += [f"{_transfer('bj_receive', one[port], port.name, inner[port])};" for port in ports.inputs]
    ends = f"bj_i == {design.length - 1}"
    after = [f"{_transfer('bj_send', one[port], port.name, f'{inner[port]}, {ends}')};" for port in ports.outputs]
    return [*design.loop(before, list(inner.values()), after), "    return 0;"]


def _by_block(design: Design, inner: Mapping[Array, str]) -> list[str]:
    ports = design.ports
    # A pipeline that stalls would keep its last results until more input came.
    body = [pragma(f"PIPELINE II={design.interval} style=flp")] if design.interval else []
    body += [f"    {replace(port, name=inner[port]).declarator};" for port in ports.arrays]
    body += [
        pragma(Partition("complete", p.length).pragma(inner[p])) for p in ports.arrays if design.is_in_registers(p)
    ]
    body += [f"    {_transfer('bj_receive', port, port.name, inner[port])};" for port in ports.inputs]
    body += [f"    int32_t bj_status = {design.name}_run({', '.join([*inner.values(), *ports.reset])});"]
    body += [f"    {_transfer('bj_send', port, port.name, inner[port])};" for port in ports.outputs]
    return [*body, "    return bj_status;"]


def stream_files(design: Design | SampleLoop) -> dict[str, str]:
    ports, name = design.ports, design.name
    parameters = [f"bj_stream<{bits(port.type)}> &{port.name}" for port in ports.arrays]
    prototype = heading(f"int32_t {ports.top}", parameters + [f"bool {reset}" for reset in ports.reset])
    inner = {port: f"bj_{port.name}_side" for port in ports.arrays}  # the array in the wrapper, the stream in the test
    arguments = ", ".join([*inner.values(), *ports.reset])

    body = _by_sample(design, inner) if isinstance(design, SampleLoop) else _by_block(design, inner)
    step = f'extern "C" {design.step_heading};\n' if isinstance(design, SampleLoop) else ""

    test = [f"    bj_stream<{bits(port.type)}> {inner[port]};" for port in ports.arrays]
    test += [f"    {_transfer('bj_send', port, inner[port], port.name)};" for port in ports.inputs]
    test += [f"    int32_t bj_status = {ports.top}({arguments});"]
    test += [f"    bj_is_framed &= {_transfer('bj_collect', port, inner[port], port.name)};" for port in ports.outputs]
    loop_pragma = "UNROLL" if design.interval else "PIPELINE II=1 style=flp"
    through = "static " + ports.heading("bj_through_streams")
    return {
        f"{name}_axis.h": fill("axis.h", name=name, prototype=step + prototype, loop_pragma=loop_pragma),
        f"{name}_axis.cpp": fill(
            "axis.cpp", name=name, prototype=prototype, body="\n".join([*map(pragma, ports.pragmas()), *body])
        ),
        f"{name}_axis_tb.cpp": fill("axis_testbench.cpp", name=name, prototype=through, body="\n".join(test)),
    }
