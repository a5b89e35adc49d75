"""Match the inputs on a command line with the leaves of a program's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from barejax.driver.inputs import formats
from barejax.driver.inputs.samples import NO_FIT, Data, converted, cut, fit, own_dtype, own_shape
from barejax.driver.inputs.specs import Spec, parse_spec, type_text
from barejax.driver.inputs.table import read_table
from barejax.errors import CompileError
from barejax.support import dtypes
from barejax.support.signature import Leaf

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


@dataclass(frozen=True)
class Slot:
    """One leaf of the arguments, and what is known about it."""

    name: str
    leaf: Leaf | None = None
    values: np.ndarray | None = None  # samples along the first axis
    is_state: bool = False
    is_fixed: bool = False  # by a model file or an explicit type, so that a file cannot bring a shape of its own


@dataclass
class Arguments:
    slots: list[Slot]
    expected: np.ndarray | None = None  # the array `outputs` of a .npz file
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        """The number of samples. A slot with only one gives it to all of them."""
        counts = {slot.name: len(slot.values) for slot in self.slots if slot.values is not None}
        if len(set(counts.values()) - {1}) > 1:
            listed = ", ".join(f"{count:,} for {name}" for name, count in counts.items())
            raise CompileError(f"the inputs have different numbers of samples: {listed}")
        return max(counts.values(), default=1)


Given = tuple[Spec, Data | None]


def _open_npz(spec: Spec, names: Sequence[str], arguments: Arguments) -> list[Given]:
    """Arrays go by name where they have the arguments' names, and otherwise in the order that they were saved in."""
    assert spec.file
    arrays = formats.read_npz(formats.read_bytes(spec.file), spec.file.name)
    if "outputs" in arrays and "outputs" not in names and len(arrays) > 1:
        arguments.expected = arrays.pop("outputs")
    by_name = len(arrays) > 1 and any(key in names for key in arrays)
    if len(arrays) > 1 and (spec.name or spec.dtype is not None):
        raise CompileError(f"{spec.file.name} holds several arrays ({', '.join(arrays)}), so it takes no name or type")
    return [
        (
            replace(spec, name=spec.name or (key if by_name or key in names else None)),
            Data(f"{key!r} in {spec.file.name}", "array", array),
        )
        for key, array in arrays.items()
    ]


def _read_file(spec: Spec, leaf: Leaf | None, decimal: str | None, notes: list[str]) -> Data:
    assert spec.file
    name, suffix = spec.file.name, spec.file.suffix.lower()
    if suffix not in (".npy", ".wav", *_TEXT_SUFFIXES):
        raise CompileError(f"cannot read {name}: an input is a .npy, .npz, .csv or .wav file")
    content = formats.read_bytes(spec.file)
    if suffix == ".npy":
        return Data(name, "array", formats.read_npy(content, name))
    if suffix == ".wav":
        values, remarks = formats.read_wav(content, name)
    else:
        values, remarks = read_table(
            content, name, lambda shape: fit("table", shape, leaf.shape) if leaf else 0, decimal
        )
    notes += remarks
    return Data(name, "sound" if suffix == ".wav" else "table", values)


def _retyped(slot: Slot, spec: Spec) -> Slot:
    assert spec.dtype is not None and spec.shape is not None
    if slot.is_fixed and slot.leaf:
        wanted = slot.leaf.symbolic_shape or slot.leaf.shape
        if (spec.dtype, list(map(str, spec.shape))) != (slot.leaf.dtype, list(map(str, wanted))):
            raise CompileError(
                f"{slot.name} is {type_text(slot.leaf.dtype, wanted)}, not {type_text(spec.dtype, spec.shape)}"
            )
        return slot
    symbolic = tuple(map(str, spec.shape)) if any(isinstance(size, str) for size in spec.shape) else None
    shape = tuple(size if isinstance(size, int) else 1 for size in spec.shape)
    leaf = Leaf(slot.name, shape, spec.dtype, symbolic_shape=symbolic)
    keeps_example = slot.is_state and slot.leaf == leaf
    return replace(slot, leaf=leaf, values=slot.values if keeps_example else None, is_fixed=True)


def _filled(slot: Slot, spec: Spec, data: Data | None, decimal: str | None, notes: list[str]) -> Slot:
    if spec.dtype is not None:
        slot = _retyped(slot, spec)
    if spec.file is None:
        return slot
    leaf = slot.leaf
    data = data or _read_file(spec, leaf, decimal, notes)
    if leaf and leaf.symbolic_shape:
        is_ranked = data.values.ndim == len(leaf.shape)
        shape = data.values.shape if is_ranked else own_shape(data) or (1,)
        return replace(slot, values=converted(data, leaf, notes).reshape(1, *shape))
    if not leaf or (not slot.is_fixed and fit(data.kind, data.values.shape, leaf.shape) == NO_FIT):
        dtype = leaf.dtype if leaf and data.kind != "array" else own_dtype(data)
        if dtype not in dtypes.BY_MLIR_NAME.values():
            raise CompileError(f"{data.name} holds {dtype}, which programs cannot take")
        if leaf:
            notes.append(
                f"{data.name}: does not fit the example, {type_text(leaf.dtype, leaf.shape)}, "
                f"so {slot.name} is compiled as {type_text(dtype, own_shape(data))}"
            )
        leaf = Leaf(slot.name, own_shape(data), dtype)
        return replace(slot, leaf=leaf, values=converted(data, leaf, notes).reshape(1, *leaf.shape))
    return replace(slot, values=cut(data, leaf, notes))


def _positions(given: Sequence[Given], slots: Sequence[Slot]) -> list[int]:
    """Unnamed inputs fill all the other slots in order, or just those that are not state."""
    names = [slot.name for slot in slots]
    named = [spec.name for spec, _ in given if spec.name]
    for name in named:
        if name not in names:
            raise CompileError(f"there is no argument {name!r}; the arguments are {', '.join(names)}")
        if named.count(name) > 1:
            raise CompileError(f"two inputs are given for {name}")
    free = [index for index, name in enumerate(names) if name not in named]
    unnamed = len(given) - len(named)
    if unnamed and unnamed != len(free):
        free = [index for index in free if not slots[index].is_state]
    if unnamed and unnamed != len(free):
        advice = f"\n  try: one input for each, or name the one that you mean, as in {names[-1]}=FILE" if names else ""
        raise CompileError(f"{len(given)} input(s) given for {len(names)} argument(s): {', '.join(names)}{advice}")
    order = iter(free)
    return [names.index(spec.name) if spec.name else next(order) for spec, _ in given]


def read_arguments(
    texts: Sequence[str], slots: Sequence[Slot], optional: Sequence[Slot] = (), decimal: str | None = None
) -> Arguments:
    """Fill `slots` from the inputs in `texts`, and then as many `optional` ones as there are inputs left."""
    arguments = Arguments(list(slots))
    given: list[Given] = []
    for spec in map(parse_spec, texts):
        is_npz = spec.file and spec.file.suffix.lower() == ".npz"
        given += _open_npz(spec, [slot.name for slot in (*slots, *optional)], arguments) if is_npz else [(spec, None)]
    arguments.slots += optional[: max(len(given) - len(slots), 0)]
    for position, (spec, data) in zip(_positions(given, arguments.slots), given):
        arguments.slots[position] = _filled(arguments.slots[position], spec, data, decimal, arguments.notes)
    if missing := [slot.name for slot in arguments.slots if not slot.leaf]:
        raise CompileError(
            f"nothing gives the type of {', '.join(missing)}\n"
            "  try: --input f32[4,4] or --input FILE for each argument, or define example_inputs() beside the function"
        )
    return arguments
