"""The C of `pio test`: inputs, the reference's results, and the calls that compare them on the device."""

import textwrap
from collections.abc import Sequence

import numpy as np

from barejax.deploy.library.c_header import c_length, c_type
from barejax.deploy.reporting.comparison import Tolerance
from barejax.packaging.contents import Contents, Vector
from barejax.support import dtypes
from barejax.support.names import struct_name
from barejax.support.signature import Leaf, Signature
from barejax.support.structs import struct_of

_KINDS = {"i": "SIGNED", "u": "UNSIGNED", "b": "UNSIGNED", "f": "FLOAT", "c": "FLOAT"}


def _elements(array: np.ndarray) -> np.ndarray:
    """As C sees them: flat, and with complex numbers as pairs."""
    return np.ascontiguousarray(array).reshape(-1).view(dtypes.real_part(array.dtype))


def _literal(value: np.generic) -> str:
    if value.dtype in dtypes.HALVES:
        return hex(value.view(np.uint16))
    if value.dtype.kind == "f":
        suffix, sign = "f" * (value.itemsize == 4), "-" * bool(np.signbit(value))
        special = f'{sign}__builtin_nan{suffix}("")' if np.isnan(value) else f"{sign}__builtin_inf{suffix}()"
        return f"{value!s}{suffix}" if np.isfinite(value) else special
    number = int(value.item())
    return "INT64_MIN" if number == -(2**63) else f"{number}u" if number >= 2**63 else str(number)


def _array(name: str, array: np.ndarray) -> str:
    values = ", ".join(map(_literal, _elements(array))) or "0"
    lines = textwrap.wrap(values, 112, break_on_hyphens=False)
    return f"    static const {c_type(array.dtype)} {name}[] = {{\n        " + "\n        ".join(lines) + "\n    };\n"


def _places(entry: Signature) -> dict[Leaf, str]:
    """A pointer to each result, within the memory of the test."""
    if not entry.method:
        return {leaf: f"memory->{leaf.name}" for leaf in entry.results}
    fields = zip(entry.states, struct_of(entry.states).places)
    places = {leaf: f"&memory->self.{place.member}" for leaf, place in fields}
    return places | {leaf: f"memory->results.{entry.symbol}.{leaf.name}" for leaf in entry.outputs}


def _members(signature: Signature) -> str:
    def arrays(leaves: Sequence[Leaf], indent: int) -> str:
        return "".join(f"{' ' * indent}{c_type(x.dtype)} {x.name}[{max(c_length(x), 1)}];\n" for x in leaves)

    if not signature.methods:
        return arrays(signature.results, 4)
    results = "".join(
        f"        struct {{\n{arrays(entry.outputs, 12)}        }} {entry.symbol};\n"
        for entry in signature.entries
        if entry.outputs
    )
    return f"    {struct_name(signature.name)} self;\n" + f"    union {{\n{results}    }} results;\n" * bool(results)


def _expectation(leaf: Leaf, place: str, expected: np.ndarray, tolerance: Tolerance) -> str:
    """The tolerance is that of `barejax run`."""
    elements = _elements(expected)
    rtol, atol = tolerance.bounds(leaf.dtype, expected)
    kind = "BFLOAT" if leaf.dtype == dtypes.BF16 else _KINDS[leaf.dtype.kind]
    fields = [f'"{leaf.name}"', f"BAREJAX_{kind}", elements.itemsize, elements.size, place]
    return f"        {{{', '.join(map(str, fields))}, expected_{leaf.name}, {rtol:.6g}, {atol:.6g}}},\n"


def _test(signature: Signature, number: int, vector: Vector, tolerance: Tolerance) -> str:
    name, places = signature.name, _places(signature)
    expected = {
        leaf: np.asarray(vector.expected[leaf.name]) for leaf in signature.results if leaf.name in vector.expected
    }
    expected = {leaf: array.astype(leaf.dtype) for leaf, array in expected.items()}
    body = "".join(_array(f"input_{leaf.name}", array) for leaf, array in zip(signature.inputs, vector.inputs))
    body += "".join(_array(f"expected_{leaf.name}", array) for leaf, array in expected.items())
    rows = "".join(_expectation(leaf, places[leaf], array, tolerance) for leaf, array in expected.items())
    body += f"    const struct barejax_expectation results[] = {{\n{rows}    }};\n" * bool(rows)
    body += "    memset(memory, 0xFF, sizeof *memory);\n"
    body += "".join(f"    memcpy({places[s]}, input_{s.name}, sizeof input_{s.name});\n" for s in signature.states)
    arguments = ["&memory->self"] * bool(signature.method) + [str(vector.sizes[d.name]) for d in signature.dimensions]
    arguments += [places[leaf] if leaf.is_state else f"input_{leaf.name}" for leaf in signature.arguments]
    arguments += [*(places[leaf] for leaf in signature.outputs), "&memory->workspace"]
    arguments += [f"barejax_qpu_open({number + 1})"] * (signature.qubits is not None)
    body += f"    int32_t status = {signature.symbol}({', '.join(arguments)});\n"
    body += f'    barejax_check("{name}_{number}", status, {"results" if rows else 0}, {len(expected)});\n'
    return f"static void check_{name}_{number}(struct memory_{name} *memory) {{\n{body}}}\n\n"


def vectors_header(contents: Contents) -> str:
    name, signature = contents.name, contents.library.signature
    members, entries = _members(signature), signature.entries
    tests = "".join(_test(entries[x.entry], n, x, contents.tolerance) for n, x in enumerate(contents.vectors))
    calls = "".join(f"    check_{name}_{n}(memory);\n" for n in range(len(contents.vectors))) or "    (void)memory;\n"
    return f"""\
/* Inputs for {name}, and the results to expect. The reference: {contents.reference}. Generated by barejax. */
#include "{name}.h"

struct memory_{name} {{
{members}    {name}_workspace_t workspace;
}};

{tests}static void run_checks_{name}(struct memory_{name} *memory) {{
{calls}}}
"""


def vectors_source(programs: Sequence[str]) -> str:
    includes = "".join(f'#include "{name}_vectors.h"\n' for name in programs)
    members = "".join(f"        struct memory_{name} for_{name};\n" for name in programs)
    calls = "".join(f"    run_checks_{name}(&memory.for_{name});\n" for name in programs)
    return f"""\
/* Generated by barejax. */
#include <string.h>

#include "barejax_check.h"
#include "barejax_service.h"

{includes}
void barejax_check_vectors(void) {{
    static union {{
{members}    }} memory;
{calls}}}
"""
