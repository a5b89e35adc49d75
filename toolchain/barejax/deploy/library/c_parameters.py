"""The types and names of an entry's parameters in C."""

import re
from collections.abc import Sequence

import numpy as np

from barejax.support.names import c_names, struct_name
from barejax.support.signature import Leaf, Signature

_C_TYPES = {
    "bool": "bool",
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
    "float32": "float",
    "float64": "double",
    "complex64": "float",
    "complex128": "double",
}
ENCODINGS = {
    "float16": "IEEE binary16 bit patterns",
    "bfloat16": "bit patterns",
    "complex64": "real and imaginary parts interleaved",
    "complex128": "real and imaginary parts interleaved",
}


def c_type(dtype: np.dtype) -> str:
    """The element type that C sees."""
    if dtype.name in _C_TYPES:
        return _C_TYPES[dtype.name]
    return f"{'int' if dtype.name.startswith('int') else 'uint'}{8 * dtype.itemsize}_t"


def c_length(leaf: Leaf) -> int:
    """How many elements of its C type the leaf has."""
    return leaf.size * (2 if leaf.dtype.kind == "c" else 1)


def comment_text(text: str) -> str:
    """`text` as one line of ASCII that can neither end a C comment nor continue it on the next line."""
    line = re.sub(r"[^ -~]|\\", "_", " ".join(text.split()))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line)


def c_dimension_names(signature: Signature) -> list[str]:
    """A dimension keeps JAX's name in the signature, and that may be a keyword of C or the name of a leaf."""
    leaves = [leaf.name for leaf in signature.inputs + signature.outputs]
    return c_names(leaves + [dimension.name for dimension in signature.dimensions])[len(leaves) :]


def _pointer(leaf: Leaf, writable: bool) -> str:
    return f"{'' if writable else 'const '}{c_type(leaf.dtype)} *{leaf.name}"


def init_parameters(signature: Signature) -> list[str]:
    if signature.methods:
        return [f"{struct_name(signature.name)} *self"]
    return [_pointer(leaf, True) for leaf in signature.states]


def parameters_of(entry: Signature) -> list[str]:
    """The declarations of an entry's parameters."""
    parameters = [f"{struct_name(entry.name)} *self"] if entry.method else []
    parameters += [f"int32_t {name}" for name in c_dimension_names(entry)]
    parameters += [_pointer(leaf, leaf.is_state) for leaf in entry.arguments]
    parameters += [_pointer(leaf, True) for leaf in entry.outputs]
    parameters.append("void *workspace")
    if entry.qubits is not None:
        parameters.append("const struct barejax_qpu *qpu")
    return parameters


def argument_names(entry: Signature) -> list[str]:
    return [parameter.split()[-1].lstrip("*") for parameter in parameters_of(entry)]


def prototype(start: str, parameters: Sequence[str]) -> str:
    line = f"{start}({', '.join(parameters) or 'void'})"
    return line if len(line) < 100 else f"{start}(\n    " + ",\n    ".join(parameters) + ")"
