"""NAME.json: what the header says, for build systems and scripts."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from barejax import __version__
from barejax.deploy.library.c_header import c_length, c_type, failure_names, leaf_role
from barejax.support.artifacts import Library
from barejax.support.names import struct_name
from barejax.support.signature import Leaf, Signature
from barejax.support.structs import struct_of
from barejax.support.timing import TimeBound, longest

MANIFEST_VERSION = 1  # rises only when a key is removed or changes its meaning


def _leaf(leaf: Leaf, signature: Signature) -> dict[str, object]:
    return {
        "name": leaf.name,
        "role": leaf_role(leaf, signature),
        "dtype": leaf.dtype.name,
        "shape": [int(size) for size in leaf.shape],
        "symbolic_shape": leaf.symbolic_shape,
        "c_type": c_type(leaf.dtype),
        "length": int(c_length(leaf)),
        "scale": None if leaf.scale is None else float(leaf.scale),
        "zero_point": None if leaf.scale is None else int(leaf.zero_point or 0),
        "fraction_bits": list(leaf.fraction_bits) or None,
    }


def _entry(entry: Signature) -> dict[str, Any]:
    return {
        "dimensions": [{"name": d.name, "bound": d.bound, "variants": d.variants} for d in entry.dimensions],
        "inputs": [_leaf(leaf, entry) for leaf in entry.arguments],
        "outputs": [_leaf(leaf, entry) for leaf in entry.outputs],
    }


def _object(signature: Signature, timing: Mapping[str, TimeBound]) -> dict[str, object]:
    struct = struct_of(signature.states)
    fields = [
        _leaf(leaf, signature) | {"name": place.member, "offset": place.offset}
        for leaf, place in zip(signature.states, struct.places)
    ]
    return {
        "struct": {"name": struct_name(signature.name), "bytes": struct.root.nbytes, "fields": fields},
        "methods": [
            {
                "name": entry.method,
                "symbol": entry.symbol,
                **_entry(entry),
                **timing.get(entry.symbol, TimeBound()).as_dict(),
            }
            for entry in signature.entries
        ],
    }


def manifest(library: Library, needs: Sequence[str] = ()) -> dict[str, Any]:
    """Describe `library`, whose code calls the outside symbols in `needs`."""
    signature, target = library.signature, library.target
    return {
        "version": MANIFEST_VERSION,
        "generator": f"barejax {__version__}",
        "name": signature.name,
        "target": target.name,
        "triple": target.llvm_triple,
        "cpu": target.llvm_cpu,
        "float_abi": target.float_abi,
        "board": library.board.name if library.board else None,
        "files": sorted(library.files),
        "flash_bytes": library.flash_bytes,
        "workspace_bytes": library.workspace_bytes,
        "stack_bytes": library.stack_bytes,
        **longest(list(library.timing.values())).as_dict(),
        **_entry(signature),
        **(_object(signature, library.timing) if signature.methods else {}),
        "checks": [
            {"name": name, "code": x.code, "message": x.message, "at": x.location and str(x.location)}
            for name, x in failure_names(signature).items()
        ],
        "qubits": signature.qubits,
        "needs": list(needs),
    }


def manifest_file(content: dict[str, object]) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
