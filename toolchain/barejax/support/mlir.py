"""Reads MLIR's types, attributes and locations as plain Python."""

import re
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from barejax.errors import CompileError
from barejax.locations import Location, is_installed, starts_a_build
from barejax.support import dtypes
from barejax.support.jax_internals import is_a, location_is, make_ir_context

# A dtype and a shape, in which a run-time size is None. A token has no dtype.
TensorType = tuple[Any, tuple[Any, ...]]

# The predicates of arith.cmpi and arith.cmpf, by number.
INTEGER_TESTS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_TESTS = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
_DIMENSION_NUMBERS = (
    stablehlo.DotDimensionNumbers,
    stablehlo.ConvDimensionNumbers,
    stablehlo.GatherDimensionNumbers,
    stablehlo.ScatterDimensionNumbers,
)


def parse(text: str, name: str = "the StableHLO", any_dialect: bool = False) -> ir.Module:
    context = make_ir_context()
    context.allow_unregistered_dialects = any_dialect
    try:
        return ir.Module.parse(text, context)
    except ir.MLIRError as error:
        first = error.error_diagnostics[0] if error.error_diagnostics else None
        line = f", line {first.location.start_line}" if first and location_is(first.location, "file") else ""
        message = (first.message if first else error.message).splitlines()[0][:300]
        raise CompileError(f"cannot read {name}{line}: {message}") from None


def main_function(module: ir.Module) -> ir.Operation:
    table = ir.SymbolTable(module.operation)
    if "main" not in table:
        raise CompileError("the module has no function called main")
    return table["main"]


def tensor_type(type_: ir.Type, location: Location | None = None) -> TensorType:
    if not is_a(type_, ir.RankedTensorType):
        if is_a(type_, stablehlo.TokenType) or is_a(type_, ir.TupleType):
            return None, ()
        raise CompileError(f"values of type {type_} are not supported", location)
    tensor = ir.RankedTensorType(type_)
    name = str(tensor.element_type)
    if name not in dtypes.BY_MLIR_NAME:
        supported = "bool, 8- to 64-bit integers, float16, bfloat16, float32, float64 and complex"
        raise CompileError(f"the element type {name} is not supported\n  supported: {supported}", location)
    return dtypes.BY_MLIR_NAME[name], tuple(size if size >= 0 else None for size in tensor.shape)


def constant_array(constant: ir.Operation) -> np.ndarray:
    dtype, shape = tensor_type(constant.result.type)
    if 0 in shape:
        return np.zeros(shape, dtype)
    # The bindings give no access to elements of these types, and abort on a complex one. They do print them exactly.
    if dtype == dtypes.BF16 or dtype.kind == "c":
        printed = re.search(r"dense<([^>]*)>", constant.get_asm(use_local_scope=True, assume_verified=True))
        if printed:
            elements = _printed_elements(printed[1], dtype)
            return np.broadcast_to(elements[0], shape) if elements.size == 1 else elements.reshape(shape)
    elif is_a(constant.attributes["value"], ir.DenseElementsAttr):
        return _dense_array(constant.attributes["value"])
    raise CompileError("a constant is stored outside the module (dense_resource or sparse): write it as dense")


def _dense_array(dense: ir.DenseElementsAttr) -> np.ndarray:
    dtype, shape = tensor_type(dense.type)
    if 0 in shape:
        return np.zeros(shape, dtype)
    elements = np.asarray(dense).astype(dtype, copy=False)
    return np.broadcast_to(elements.flat[0], shape) if dense.is_splat else elements.copy()


def _printed_elements(text: str, dtype: np.dtype) -> np.ndarray:
    if text.startswith('"'):
        return np.frombuffer(bytes.fromhex(text[3:-1]), dtype)
    part = dtypes.real_part(dtype)
    words = re.findall(r"[^\s,\[\]()]+", text)
    numbers = [
        np.array(int(w, 16), dtypes.unsigned(part)).view(part) if "x" in w else part.type(float(w)) for w in words
    ]
    return np.array(numbers, part).view(dtype)


def to_python(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.FlatSymbolRefAttr):
        return attribute.value
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="replace")
    if isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseI32ArrayAttr | ir.DenseBoolArrayAttr):
        return tuple(attribute)
    if isinstance(attribute, ir.ArrayAttr):
        return tuple(map(to_python, attribute))
    if isinstance(attribute, ir.DictAttr):
        return {attribute[i].name: to_python(attribute[i].attr) for i in range(len(attribute))}
    if isinstance(attribute, ir.DenseIntElementsAttr) and "index" not in str(attribute.type):
        return _nested_tuples(_dense_array(attribute).tolist())
    for kind in _DIMENSION_NUMBERS:
        if is_a(attribute, kind):
            return kind(attribute)
    text = str(attribute)
    enumerator = re.fullmatch(r"#(?:stablehlo|chlo)<\w+ (\w+)>", text)
    return enumerator[1] if enumerator else text


def _nested_tuples(items: Any) -> Any:
    return tuple(map(_nested_tuples, items)) if isinstance(items, list) else items


_Frames = tuple[tuple[str, Location | None], ...]


def _frames(location: ir.Location, known: dict[tuple[ir.Attribute, str], _Frames], name: str = "") -> _Frames:
    """The function names and lines of a call stack, innermost first. Operations share most of their stacks."""
    key = location.attr, name
    if (frames := known.get(key)) is not None:
        return frames
    if location_is(location, "callsite"):
        frames = _frames(location.callee, known) + _frames(location.caller, known)
    elif location_is(location, "name"):
        frames = ((location.name_str, None), *_frames(location.child_loc, known, location.name_str))
    elif location_is(location, "file"):
        frames = ((name, Location(location.filename, location.start_line)),)
    else:
        parts = location.locations if location_is(location, "fused") else ()
        frames = tuple(frame for part in parts for frame in _frames(part, known))
    known[key] = frames
    return frames


def first_line(location: ir.Location) -> Location | None:
    return next((line for _, line in _frames(location, {}) if line and line.file not in ("-", "<stdin>")), None)


class SourceMap:
    """Finds the user's line for an operation. `file` is the model or .mlir file, if there is one."""

    def __init__(self, file: str | None) -> None:
        self._file = file
        self._known: dict[tuple[ir.Attribute, str], _Frames] = {}

    def find(self, location: ir.Location, function: str | None) -> Location | None:
        """`function` is the jitted function that holds the operation, unless that is the program itself.

        JAX traces each of its own jitted functions once, so their lines are those of whoever called them first.
        """
        frames = _frames(location, self._known)
        if self._file and frames and (layer := re.search(r"layer:(\d+):", frames[0][0])):
            return Location(self._file, int(layer[1]) + 1)
        if function and not any(line and name.rpartition(".")[2].strip("<>") == function for name, line in frames):
            return None
        for _, line in frames:
            if line and starts_a_build(line.file):
                break
            if line and line.file == "-" and self._file:
                return Location(self._file, line.line)
            if line and line.file != "-" and not is_installed(line.file):
                return line
        return None
