"""LLVM IR for the small functions through which a program reaches the table in barejax_qpu.h.

They are linked in before optimisation and inlined, so the archive names no driver, and checks of constants vanish.
"""

from barejax.errors import Status
from barejax.registry.resources import data_folder
from barejax.support.names import QPU_CALL_PREFIX

# struct barejax_qpu after `timeout`, `context` and `qubits`. No target pads these fields differently.
TABLE = (
    *("begin", "gate", "measure", "read", "end", "replay", "now", "get_calibration", "set_calibration"),
    *("read_syndrome", "expectation", "probabilities", "collapse", "amplitudes", "random", "run_loop"),
)
_FIRST_SLOT = 3
_STRUCT = "{ i64, ptr, i32" + ", ptr" * len(TABLE) + " }"


def _function(name: str, parameters: str, *lines: str) -> str:
    listed = ", ".join(filter(None, ("ptr %qpu", parameters)))
    head = f"define i32 @{QPU_CALL_PREFIX}{name}({listed}) alwaysinline nounwind {{"
    return "\n".join((head, *lines, "}"))


def _unless(condition: str, status: int) -> str:
    """Return `status` unless the i1 value of that name is true."""
    return (
        f"br i1 %{condition}, label %{condition}.yes, label %{condition}.no\n"
        f"{condition}.no:\nret i32 {int(status)}\n{condition}.yes:"
    )


def _forward(slot: str, arguments: str = "", if_absent: int | None = None) -> str:
    """Call a function of the table and return its result. An optional one has a status for its absence."""
    lines = [
        f"%slot = getelementptr {_STRUCT}, ptr %qpu, i32 0, i32 {_FIRST_SLOT + TABLE.index(slot)}",
        "%function = load ptr, ptr %slot",
    ]
    if if_absent is not None:
        lines += ["%present = icmp ne ptr %function, null", _unless("present", if_absent)]
    call = f"%status = call i32 %function({', '.join(filter(None, ('ptr %qpu', arguments)))}) nounwind"
    return "\n".join((*lines, call, "ret i32 %status"))


def _optional(slot: str, parameters: str) -> str:
    return _function(slot, parameters, _forward(slot, parameters, Status.QPU_UNSUPPORTED))


def dispatchers_c() -> str:
    """The same functions for the C back end, where only the C compiler knows how wide the table's pointers are."""
    folder = data_folder("runtime_c") / "qpu"
    return "\n".join((folder / name).read_text() for name in ("barejax_qpu.h", "barejax_qpu_calls.h")).rstrip()


def dispatchers_ir() -> str:
    """The text is the same for every pointer width, and for every little-endian target."""
    functions = (
        _function("status", "i32 %status", "ret i32 %status"),
        _function("begin", "i32 %qubits", _forward("begin", "i32 %qubits")),
        _function(
            "gate",
            "i32 %kind, i32 %wires, float %angle",
            "%gate = alloca { i32, i32, float }, align 4",
            "call void @llvm.lifetime.start.p0(ptr %gate)",
            "store i32 %kind, ptr %gate",
            "%wires.field = getelementptr i8, ptr %gate, i32 4",
            "store i32 %wires, ptr %wires.field",
            "%angle.field = getelementptr i8, ptr %gate, i32 8",
            "store float %angle, ptr %angle.field",
            _forward("gate", "ptr %gate").replace("\nret ", "\ncall void @llvm.lifetime.end.p0(ptr %gate)\nret "),
        ),
        _function("measure", "i32 %qubit", _forward("measure", "i32 %qubit")),
        _function("read", "i32 %qubit", "%timeout = load i64, ptr %qpu", _forward("read", "i32 %qubit, i64 %timeout")),
        _function("end", "", _forward("end", if_absent=0)),
        _function("replay", "", _forward("replay", if_absent=0)),
        _optional("get_calibration", "i32 %key, i32 %qubit, ptr %value"),
        _function(
            "set_calibration",
            "i32 %key, i32 %qubit, float %value",
            "%stored = alloca float",
            "store float %value, ptr %stored",
            _forward("set_calibration", "i32 %key, i32 %qubit, ptr %stored", Status.QPU_UNSUPPORTED),
        ),
        _optional("expectation", "i32 %x, i32 %z, ptr %value"),
        _optional("probabilities", "ptr %qubits, i32 %count, ptr %values"),
        _optional("collapse", "i32 %qubit, i32 %outcome"),
        _optional("amplitudes", "ptr %values"),
        _optional("random", ""),
        "declare void @llvm.lifetime.start.p0(ptr)\ndeclare void @llvm.lifetime.end.p0(ptr)",
    )
    return "\n\n".join(functions) + "\n"
