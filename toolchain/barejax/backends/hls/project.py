"""A complete Vitis HLS project for a lowered program."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from barejax.backends.c.unit import heading
from barejax.backends.hls import subset
from barejax.backends.hls.design import Design, state_name
from barejax.backends.hls.estimates import estimate, warn_of_trouble
from barejax.backends.hls.options import Device, HlsOptions, choose_device
from barejax.backends.hls.ports import Ports
from barejax.backends.hls.samples import SampleLoop
from barejax.backends.hls.streams import stream_files
from barejax.backends.hls.templates import fill
from barejax.backends.hls.testbench import testbench
from barejax.backends.hls.vitis import project_folder
from barejax.backends.protocol import Order
from barejax.deploy.library.c_header import run_parameters
from barejax.deploy.library.manifest import manifest, manifest_file
from barejax.errors import CompileError
from barejax.support.artifacts import Library, Lowered
from barejax.support.names import check_program_name
from barejax.support.signature import Signature

if TYPE_CHECKING:
    from barejax.backends.hls.vectors import Vectors


def _check_interface(signature: Signature, options: HlsOptions) -> None:
    if signature.qubits is not None:
        raise CompileError("a quantum program calls its QPU's driver, which cannot be synthesised")
    if options.interface == "axi-stream" and signature.dimensions:
        raise CompileError(
            "interface='axi-stream' needs packets of one length, so it cannot go with variants or bounds"
        )
    empty = [leaf.name for leaf in signature.inputs + signature.outputs if not leaf.size and not leaf.is_state]
    if options.interface == "axi-stream" and empty:
        raise CompileError(f"{empty[0]} is empty, so interface='axi-stream' cannot make a packet of it")


def _scripts(ports: Ports, device: Device) -> dict[str, str]:
    name, is_wrapped = ports.signature.name, ports.interface == "axi-stream"
    sources = [f"{name}.c"] + [f"{name}_axis.cpp"] * is_wrapped
    fields = {
        "name": name,
        "project": project_folder(name),
        "top": ports.top,
        "part": device.part,
        "clock": f"{device.clock:g}",
        "uncertainty": f"{device.uncertainty:g}",
        "testbench": f"{name}_axis_tb.cpp" if is_wrapped else f"{name}_tb.c",
        "add_files": "\n".join(f"add_files {source}" for source in sources),
        "syn_files": "\n".join(f"syn.file={source}" for source in sources),
    }
    return {script: fill(script, **fields) for script in ("run_hls.tcl", "hls_config.cfg")}


def build_project(lowered: Lowered, order: Order, vectors: Vectors) -> Library:
    name, board, fixed = lowered.signature.name, order.board, order.captured.fixed
    options = order.options.hls or HlsOptions()
    check_program_name(name)
    _check_interface(lowered.signature, options)
    device = choose_device(options, board)
    design = SampleLoop.find(lowered.signature, order, vectors.initial_state) or Design(
        lowered, options, device, [state.tobytes() for state in vectors.initial_state]
    )
    if violations := subset.violations(design.source):
        raise CompileError(f"{name}.c falls outside what Vitis HLS synthesises: {violations[0]}")
    report = estimate(design, device, fixed.report if fixed else None)
    warn_of_trouble(design, device, report)

    texts = {
        f"{name}.c": design.source,
        f"{name}.h": design.ports.header(),
        f"{name}_tb.c": testbench(design.ports, vectors, is_fixed_point=bool(fixed)),
        **(stream_files(design) if options.interface == "axi-stream" else {}),
        **_scripts(design.ports, device),
    }
    files = {file: text.encode() for file, text in texts.items()}
    library = Library(lowered, files, design.constant_bytes, design.array_bytes, board, hardware=report)
    described = manifest(library) | {"hardware": report.as_dict()}
    host_files = {f"{name}.c": _host_source(library).encode()}
    return replace(library, files=files | {f"{name}.json": manifest_file(described)}, host_files=host_files)


def _host_source(library: Library) -> str:
    """One C file that wraps the top function in the ordinary NAME_run, whose caller holds the state."""
    signature, name = library.signature, library.signature.name
    ports = Ports(signature, "plain")
    states = [(state_name(name, leaf.name), leaf.name, leaf.nbytes) for leaf in signature.states if leaf.size]
    arguments = [*(port for port in ports.names if port not in ports.reset), *["false"] * len(ports.reset)]
    lines = [
        "#include <string.h>",
        f"#define {name}_run bj_top",
        library.files[f"{name}.c"].decode().replace(f'#include "{name}.h"', library.files[f"{name}.h"].decode()),
        f"#undef {name}_run",
        heading(f"int32_t {name}_run", run_parameters(signature)) + " {",
        *(
            f"    (void){unused};"
            for unused in ["workspace", *(leaf.name for leaf in signature.states if not leaf.size)]
        ),
        *(f"    memcpy({inside}, {outside}, {size});" for inside, outside, size in states),
        f"    int32_t bj_status = bj_top({', '.join(arguments)});",
        *(f"    memcpy({outside}, {inside}, {size});" for inside, outside, size in states),
        "    return bj_status;\n}\n",
    ]
    return "\n".join(lines)
