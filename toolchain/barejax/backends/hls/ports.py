"""The top function's parameters, and how each becomes a hardware port."""

from __future__ import annotations

from collections.abc import Collection

from barejax.backends.c.arrays import Array
from barejax.backends.c.ir import size_of
from barejax.backends.c.unit import heading
from barejax.backends.hls.templates import fill
from barejax.deploy.library.c_header import c_dimension_names, leaf_macros, macro_prefixes, status_macros
from barejax.support.names import c_names
from barejax.support.signature import Signature

_FIRST_OFFSET = 0x20  # after the control registers, and the return value at 0x10
_SCALAR_BYTES = 8  # a word of data, and a word for its handshake


class Ports:
    """NAME_run(dimensions..., inputs..., outputs..., reset). State is not among them."""

    def __init__(self, signature: Signature, interface: str) -> None:
        self.signature, self.interface = signature, interface
        self.dimensions = c_dimension_names(signature)
        self.inputs = [Array.of_leaf(leaf) for leaf in signature.inputs if not leaf.is_state]
        self.outputs = [Array.of_leaf(leaf) for leaf in signature.outputs]
        self.arrays = self.inputs + self.outputs
        leaves = [leaf.name for leaf in signature.inputs + signature.outputs]
        self.reset = c_names([*leaves, *self.dimensions, "reset"])[-1:] if signature.states else []  # one name or none
        self.names = [*self.dimensions, *(array.name for array in self.arrays), *self.reset]
        self.top = f"{signature.name}_{'axis' if interface == 'axi-stream' else 'run'}"

    def heading(self, function: str) -> str:
        parameters = [f"int32_t {name}" for name in self.dimensions]
        parameters += [f"const {array.declarator}" for array in self.inputs]
        parameters += [array.declarator for array in self.outputs]
        return heading(f"int32_t {function}", parameters + [f"bool {name}" for name in self.reset])

    def transfer_cycles(self, arrays: Collection[Array]) -> int:
        """A bus moves one element of each array a cycle."""
        return 0 if self.interface == "plain" else max((array.length for array in arrays), default=0)

    def offsets(self) -> dict[str, int]:
        """The AXI4-Lite map. An array starts at a multiple of its size, rounded up to a power of two."""
        if self.interface == "plain":
            return {}
        sizes = dict.fromkeys(self.dimensions + self.reset, _SCALAR_BYTES)
        for array in self.arrays if self.interface == "axi-lite" else []:
            sizes[array.name] = max(_SCALAR_BYTES, 1 << (array.length * size_of(array.type) - 1).bit_length())
        offsets, end = {}, _FIRST_OFFSET
        for name, size in sizes.items():
            offsets[name] = end + -end % size
            end = offsets[name] + size
        return offsets

    def pragmas(self, wires: Collection[str] = ()) -> list[str]:
        """For the top function. A plain port is a memory's, unless it is among the `wires`."""
        modes = {name: f"s_axilite port={name} bundle=control offset={at:#x}" for name, at in self.offsets().items()}
        for array in self.arrays:
            wire = "ap_none" if array in self.inputs else "ap_vld"
            mode = "axis" if self.interface == "axi-stream" else wire if array.name in wires else "ap_memory"
            modes.setdefault(array.name, f"{mode} port={array.name}")
        control = "ap_ctrl_hs port=return" if self.interface == "plain" else "s_axilite port=return bundle=control"
        ports = [modes.get(name, f"ap_none port={name}") for name in self.names]
        return [f"INTERFACE mode={port}" for port in (*ports, control)]

    def header(self) -> str:
        signature = self.signature
        prefixes = macro_prefixes(signature) | {name: f"{signature.name}_{name}".upper() for name in self.reset}
        points = [
            f"#define {prefixes[leaf.name]}_FRACTION_BITS ({-int(leaf.scale.hex().split('p')[1])})"
            for leaf in signature.inputs + signature.outputs
            if leaf.scale and float(leaf.scale).hex().startswith("0x1.0000000000000p") and not leaf.zero_point
        ]
        offsets = [f"#define {prefixes[name]}_OFFSET {offset:#x}" for name, offset in self.offsets().items()]
        groups = {"SCALE is 2 to the power of -FRACTION_BITS.": points, "The AXI4-Lite map, in bytes.": offsets}
        macros = [leaf_macros(signature), *("\n".join([f"/* {k} */", *lines]) for k, lines in groups.items() if lines)]
        comment = "Returns BAREJAX_OK or a negative code."
        if self.reset:
            comment += f"\n * The state stays inside. With {self.reset[0]} true, a call starts from the initial one."
        return fill(
            "header.h",
            name=signature.name,
            statuses=status_macros(),
            macros="\n\n".join(macros),
            comment=comment,
            prototype=self.heading(f"{signature.name}_run"),
        )
