"""Match the inputs on a command line with the leaves of a program's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from barejax.driver.inputs import columns, formats
from barejax.driver.inputs.samples import EXACT, NO_FIT, Data, converted, cut, fit, own_dtype, own_shape
from barejax.driver.inputs.specs import TEXT_SUFFIXES, Spec, parse_spec, type_text
from barejax.driver.inputs.table import read_table
from barejax.errors import CompileError
from barejax.support import dtypes
from barejax.support.signature import Leaf


@dataclass(frozen=True)
class Slot:
    """One leaf of the arguments, and what is known about it."""

    name: str
    leaf: Leaf | None = None
    values: np.ndarray | None = None  # samples along the first axis
    is_state: bool = False
    is_fixed: bool = False  # by a model file or an explicit type, so that a file cannot bring a shape of its own
    takes_rows: bool = False  # the program keeps state, so without a type a table is taken for a log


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
    if suffix not in (".npy", ".wav", *TEXT_SUFFIXES):
        raise CompileError(f"cannot read {name}: an input is a .npy, .npz, .csv or .wav file")
    if spec.columns:
        return columns.chosen_columns(spec.file, spec.columns, decimal, notes)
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
    if data.kind == "log" and not leaf:
        leaf = Leaf(slot.name, data.values.shape[1:] * (data.values.shape[1] > 1), dtypes.F32)
        slot = replace(slot, leaf=leaf)
    if leaf and leaf.symbolic_shape:
        is_ranked = data.values.ndim == len(leaf.shape)
        shape = data.values.shape if is_ranked else own_shape(data) or (1,)
        return replace(slot, values=converted(data, leaf, notes).reshape(1, *shape))
    if not leaf or (
        not slot.is_fixed and data.kind != "log" and fit(data.kind, data.values.shape, leaf.shape) == NO_FIT
    ):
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


def _is_among_others(slot: Slot, leaf: Leaf | None, own: Sequence[int], shape: tuple[int, int]) -> bool:
    """Whether the only argument wants just its own columns. An argument x may also want all of the columns x and y."""
    if leaf is None or leaf.symbolic_shape:
        return slot.takes_rows if leaf is None else len(leaf.shape) == 1
    if list(own) == list(range(shape[1])) or fit("log", (shape[0], len(own)), leaf.shape) == NO_FIT:
        return False
    return len(own) == leaf.size or fit("table", shape, leaf.shape) != EXACT


def _open_table(spec: Spec, slots: Sequence[Slot], alone: bool, decimal: str | None, notes: list[str]) -> list[Given]:
    """A table whose header has the names of arguments feeds those. Any other is one input, with all its columns."""
    assert spec.file
    wanted = [slot for slot in slots if slot.name == spec.name or not spec.name and not slot.is_state]
    try:
        log, matches = columns.open_log(spec.file, [slot.name for slot in wanted])
    except CompileError:
        if alone and len(wanted) > 1:
            raise
        return [(spec, None)]  # reading it whole says what is wrong
    if len(wanted) == 1 and matches:
        leaf = _retyped(wanted[0], spec).leaf if spec.dtype is not None else wanted[0].leaf
        if not _is_among_others(wanted[0], leaf, matches[wanted[0].name], (len(log.rows), log.width)):
            return [(spec, None)]
    if not matches and alone and len(wanted) > 1:
        has = f"the columns {', '.join(log.header)}" if log.header else "no header"
        listed, example = ", ".join(slot.name for slot in slots), f"{wanted[-1].name}={log.name}:1,2"
        raise CompileError(
            f"1 input(s) given for {len(slots)} argument(s): {listed}; {log.name} has {has}\n"
            f"  try: one input for each, or pick an argument's columns by name or number, as in {example}"
        )
    if not matches or (spec.dtype is not None and len(wanted) > 1):
        return [(spec, None)]
    found = columns.matched_data(log, matches, decimal, notes)
    kept = [slot.name for slot in wanted if slot.name not in found and slot.values is not None]
    notes += [f"{log.name}: no column for {', '.join(kept)}, so the example is used"] * bool(kept and alone)
    return [(replace(spec, name=name), data) for name, data in found.items()]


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
    specs = [parse_spec(text) for text in texts]
    named, unnamed = {spec.name for spec in specs}, [spec for spec in specs if not spec.name]
    for spec in specs:
        suffix = spec.file.suffix.lower() if spec.file else None
        if suffix == ".npz":
            given += _open_npz(spec, [slot.name for slot in (*slots, *optional)], arguments)
        elif suffix in TEXT_SUFFIXES and not spec.columns and (spec.name or len(unnamed) == 1):
            free = [slot for slot in slots if spec.name or slot.name not in named]
            given += _open_table(spec, free, not spec.name, decimal, arguments.notes)
        else:
            given.append((spec, None))
    arguments.slots += optional[: max(len(given) - len(slots), 0)]
    for position, (spec, data) in zip(_positions(given, arguments.slots), given):
        arguments.slots[position] = _filled(arguments.slots[position], spec, data, decimal, arguments.notes)
    if missing := [slot.name for slot in arguments.slots if not slot.leaf]:
        raise CompileError(
            f"nothing gives the type of {', '.join(missing)}\n"
            "  try: --input f32[4,4] or --input FILE for each argument, or define example_inputs() beside the function"
        )
    return arguments
