"""Libraries written by hand in C, which can misbehave in ways that compiled programs do not."""

import tempfile
from pathlib import Path

import numpy as np

from barejax.deploy.firmware.link import clang_flags
from barejax.deploy.firmware.zig import run_zig
from barejax.deploy.library import header
from barejax.registry import find_board, find_target
from barejax.support.artifacts import Library, Lowered
from barejax.support.signature import Leaf, Signature

PROCESSORS = [
    *("cortex-m0plus", "cortex-m3", "cortex-m4f", "cortex-m7", "cortex-m33", "cortex-m55"),
    *("rv32imc", "rv32imac", "rv32imafc"),
]


def leaf(name, dtype, *shape, **more):
    return Leaf(name, shape, np.dtype(dtype), **more)


def stand_in(source, inputs, outputs, target=None, *, board=None, name="probe", float_abi=None, **more):
    target = find_target(target, board=board, float_abi=float_abi)
    source = "#include <stdint.h>\n" + source.replace("NAME", name)
    signature = Signature(name, tuple(inputs), tuple(outputs), more.get("dimensions", ()), more.get("qubits"))
    lowered = Lowered(signature, target, "", more.get("workspace", 64), external_functions=more.get("external", ()))
    files = {f"{name}.c": source.encode()} if target.backend == "c" else {f"lib{name}.a": _archive(source, target)}
    files[f"{name}.h"] = header(signature, lowered.workspace_bytes, 128).encode()
    files[f"{name}.json"] = b"{}"
    return Library(lowered, files, 0, 128, board and find_board(board), more.get("c_sources", {}))


def _archive(source, target):
    flags = [f"--target={target.llvm_triple}", "-ffreestanding", "-fPIC"] if target.is_host else clang_flags(target)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "code.c").write_text(source.replace("#include <stdint.h>", _INTEGERS))
        run_zig(["clang", *flags, "-O2", "-c", "code.c"], folder)
        run_zig(["ar", "rcsD", "code.a", "code.o"], folder)
        return (folder / "code.a").read_bytes()


_INTEGERS = "".join(
    f"typedef __{sign.upper()}INT{bits}_TYPE__ {sign}int{bits}_t;" for sign in ("", "u") for bits in (8, 16, 32, 64)
)


def add_one(target=None, *, length=4, **more):
    source = f"""int32_t NAME_run(const float *x, float *y, void *workspace) {{
        for (int i = 0; i < {length}; i++) y[i] = x[i] + 1;
        return 0;
    }}"""
    return stand_in(source, [leaf("x", "f4", length)], [leaf("y", "f4", length)], target, **more)


def with_body(body, target=None, **more):
    """A program of int32 x[4] and y[4]."""
    source = more.pop("before", "")
    source += f"\nint32_t NAME_run(int32_t *x, int32_t *y, uint8_t *workspace) {{ {body}; return 0; }}"
    return stand_in(source, [leaf("x", "i4", 4)], [leaf("y", "i4", 4)], target, **more)


def running_sum(target=None, *, length=100, before="", also="", **more):
    """total += x, in place; and the output is the new total's first element."""
    source = f"""{before}
    void NAME_init(int32_t *total) {{ for (int i = 0; i < {length}; i++) total[i] = 0; }}
    int32_t NAME_run(int32_t *total, const int32_t *x, int32_t *first, void *workspace) {{
        for (int i = 0; i < {length}; i++) total[i] += x[i];
        *first = total[0];
        {also};
        return 0;
    }}"""
    inputs = [leaf("total", "i4", length, is_state=True), leaf("x", "i4", length)]
    return stand_in(source, inputs, [leaf("first", "i4")], target, **more)


class EchoQpu:
    """Keeps what it is sent, and answers with each byte plus one."""

    def __init__(self):
        self.requests, self.events = [], []

    def sources(self):
        return {
            "qpu.c": "#include <stdint.h>\nstatic uint32_t kept;\n"
            "const void *barejax_qpu_open(uint32_t seed) { kept = seed; return &kept; }"
        }

    def start(self):
        self.events.append("start")
        return 1000 + len(self.events)

    def serve(self, request):
        self.requests.append(request)
        return bytes(byte + 1 for byte in request)

    def finish(self):
        self.events.append("finish")


def asks_the_host(target=None, **more):
    """Outputs its seed, and what 0 becomes in five trips through the host."""
    source = """int32_t barejax_link_exchange(const void *, uint32_t, void *, uint32_t);
    int32_t NAME_run(uint32_t *y, void *workspace, const uint32_t *qpu) {
        uint8_t byte = 0;
        for (int i = 0; i < 5; i++) if (barejax_link_exchange(&byte, 1, &byte, 1) != 1) return -22;
        y[0] = *qpu, y[1] = byte;
        return 0;
    }"""
    return stand_in(source, [], [leaf("y", "u4", 2)], target, qubits=1, **more)
