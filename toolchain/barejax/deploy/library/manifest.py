"""NAME.json: what the header says, for build systems and scripts."""

import json
from collections.abc import Sequence
from typing import Any

from barejax import __version__
from barejax.deploy.library.c_header import c_length, c_type, leaf_role
from barejax.support.artifacts import Library
from barejax.support.signature import Leaf, Signature

MANIFEST_VERSION = 1  # rises only when a key is removed or changes its meaning


def _leaf(leaf: Leaf, signature: Signature) -> dict[str, Any]:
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
        "dimensions": [{"name": d.name, "bound": d.bound, "variants": d.variants} for d in signature.dimensions],
        "inputs": [_leaf(leaf, signature) for leaf in signature.inputs],
        "outputs": [_leaf(leaf, signature) for leaf in signature.outputs],
        "qubits": signature.qubits,
        "needs": list(needs),
    }


def manifest_file(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
