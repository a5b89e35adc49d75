"""The grammar of one `--input`: [NAME=]TYPE, [NAME=]FILE or [NAME=]TYPE:FILE, and FILE may end in :COLUMN,COLUMN."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from barejax.errors import CompileError
from barejax.support import dtypes

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")

_SHORT_NAMES = {
    **{f"{t.kind}{8 * t.itemsize}": t for t in dtypes.BY_MLIR_NAME.values() if t.kind in "iufc"},
    "bf16": dtypes.BF16,
    "bool": dtypes.BOOL,
}
_TYPES = _SHORT_NAMES | {dtype.name: dtype for dtype in _SHORT_NAMES.values()}


@dataclass(frozen=True)
class Spec:
    name: str | None = None
    dtype: np.dtype | None = None
    shape: tuple[int | str, ...] | None = None  # a string is a symbolic size
    file: Path | None = None
    columns: tuple[str, ...] = ()


def type_text(dtype: np.dtype, shape: Sequence[object]) -> str:
    """Such as f32[4,4]."""
    name = next((name for name, known in _SHORT_NAMES.items() if known == dtype), str(dtype))
    return f"{name}[{','.join(map(str, shape))}]"


def _shape(text: str, whole: str) -> tuple[int | str, ...]:
    sizes = [size.strip() for size in text.strip().removesuffix(",").split(",")] if text.strip() else []
    for size in sizes:
        if not re.fullmatch(r"[0-9]{1,10}|(?=.*[A-Za-z])\w[\w*+\- ]*", size, re.ASCII) or re.match(
            r"\d+[A-Za-z]", size
        ):
            raise CompileError(f"{size!r} in {whole} is not a size; write a type as f32[4,4], f32[] or f32[n,3]")
    return tuple(int(size) if size.isdigit() else size for size in sizes)


def parse_spec(text: str) -> Spec:
    if Path(text).exists():
        return Spec(file=Path(text))
    if chosen := re.fullmatch(rf"(.+(?:{'|'.join(map(re.escape, TEXT_SUFFIXES))})):(.*)", text, re.IGNORECASE):
        columns = tuple(name.strip() for name in chosen[2].split(","))
        if not all(columns):
            raise CompileError(f"name the columns after the colon of {text}, as in {chosen[1]}:gx,gy,gz")
        return replace(parse_spec(chosen[1]), columns=columns)
    parts = re.fullmatch(r"(?:([\w.]+)=)?(?:(\w+)\[([^\]]*)\](?::(.+))?|(.*))", text, re.DOTALL)
    assert parts
    name, element, shape, typed_file, file = parts.groups()
    if element is None:
        if not Path(file).suffix:
            raise CompileError(f"the input {text!r} is neither a type such as f32[4,4] nor a file")
        return Spec(name, file=Path(file).expanduser())
    if element not in _TYPES:
        raise CompileError(f"unknown element type {element!r} in {text}; choose one of {', '.join(_SHORT_NAMES)}")
    return Spec(name, _TYPES[element], _shape(shape, text), Path(typed_file).expanduser() if typed_file else None)
