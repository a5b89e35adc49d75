"""Run-time data as bytes, the way that drivers decode a sensor's frame: `struct`, `int.from_bytes` and `frombuffer`."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, operators, spans, values
from barejax.frontends.numpy.values import FLOAT, INT, Kind

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def _as_python(kind: Kind, thing: object) -> object:
    return operators.presented(values.converted(arrays.read(thing), kind))


Data = np.ndarray | values.StandIn


class Bytes:
    """Its items are Python's ints, where those of the array would wrap."""

    def __init__(self, data: Data) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> Any:
        return Bytes(self.data[index]) if isinstance(index, slice) else _as_python(INT, self.data[index])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        raise session.refusal("run-time bytes cannot be compared as a whole\n  try: compare their items")


def _data(thing: Any) -> Data:
    """An array gives its memory, and a list a byte for each item."""
    if isinstance(thing, Bytes):
        return thing.data
    if isinstance(thing, list | tuple):
        byte = spans.of_dtype(np.dtype(np.uint8))
        return building.array([values.checked(arrays.read(x), byte, "a byte is 0 to 255") for x in thing], np.uint8)
    if not np.ndim(thing):
        raise session.refusal("bytes are made of an array or a list, and this is one number")
    return np.ravel(thing).copy().view(np.uint8).copy()


def to_bytes(thing: object) -> Bytes:
    return Bytes(_data(thing))


def _from_bytes(thing: object, byteorder: str = "big", *, signed: bool = False) -> object:
    digits = list(to_bytes(thing))[:: {"big": 1, "little": -1}[byteorder]]
    number = (digits[0] ^ 128) - 128 if signed else digits[0]
    for digit in digits[1:]:
        number = number * 256 + digit
    return number


def _from_buffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> Data:
    """Of an array, NumPy gives a view."""
    dtype, whole = np.dtype(dtype), buffer.data if isinstance(buffer, Bytes) else np.ravel(buffer).view(np.uint8)
    data = whole[offset : None if count < 0 else offset + count * dtype.itemsize]
    if len(data) % dtype.itemsize or len(data) < count * dtype.itemsize:
        raise ValueError(f"{len(data)} bytes do not hold these items of {dtype}")
    if not dtype.isnative:
        data = data.reshape(-1, dtype.itemsize)[:, ::-1].ravel()
    return data.view(dtype.newbyteorder("="))


def _unpack_from(format: str, buffer: object, offset: int = 0) -> tuple[object, ...]:
    data, order, found = _data(buffer), format[:1], list[object]()
    if order not in "<>!=":
        raise session.refusal("a format's sizes and alignment depend on the machine unless it starts with < or >")
    struct.unpack_from(format, bytes(len(data)), offset)  # for its errors
    offset += len(data) * (offset < 0)
    for code in "".join(code * int(count or 1) for count, code in re.findall(r"(\d*)([^\d\s])", format[1:])):
        field = Bytes(data[offset : (offset := offset + struct.calcsize(order + code))])
        if code in "bhilqBHILQ":
            found.append(_from_bytes(field, "little" if order in "<=" else "big", signed=code.islower()))
        elif code in "ef":
            found.append(_as_python(FLOAT, _from_buffer(field, ("<" if order in "<=" else ">") + code)[0]))
        elif code != "x":
            raise session.refusal(f"the format {code!r} cannot be unpacked at run time\n  try: integers, 'e' and 'f'")
    return tuple(found)


def _unpack(format: str, buffer: object) -> tuple[object, ...]:
    struct.unpack(format, bytes(len(_data(buffer))))
    return _unpack_from(format, buffer)


_FUNCTIONS: dict[object, Callable[..., object]] = {
    bytes: to_bytes,
    int.from_bytes: _from_bytes,
    np.frombuffer: _from_buffer,
    struct.unpack: _unpack,
    struct.unpack_from: _unpack_from,
}


def overload(function: object, arguments: tuple[object, ...]) -> Callable[..., object] | None:
    varies = function in _FUNCTIONS and any(isinstance(x, Bytes) or arrays.is_run_time(x) for x in arguments)
    return _FUNCTIONS[function] if varies else None


values.StandIn.tobytes = to_bytes  # type: ignore[attr-defined]
