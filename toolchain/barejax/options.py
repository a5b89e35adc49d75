"""The options of `barejax.compile`, checked."""

import dataclasses
import difflib
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, get_args

from barejax.errors import CompileError
from barejax.support.signature import Dimension

FilePath: TypeAlias = str | os.PathLike[str]
Goal = Literal["speed", "size", "memory"]
Precision = Literal["f32"]
Quantize = Literal["int8", "int16"]
Checks = Literal["nan"]


_CHOICES = {
    "optimize": get_args(Goal),
    "precision": (None, *get_args(Precision)),
    "checks": (None, *get_args(Checks)),
    "quantize": (None, *get_args(Quantize)),
    "count_saturation": (False, True),
    "strict": (False, True),
    "integer_ports": (False, True),
}


def is_whole(value: object, least: int, greatest: int = 2**31 - 1) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and least <= int(value) <= greatest


def check_seed(seed: Any) -> int | None:
    if seed is not None and not is_whole(seed, 0, 2**32 - 1):
        raise CompileError(f"the seed must be an integer from 0 to 2^32 - 1, not {seed!r}")
    return None if seed is None else int(seed)


@dataclass(frozen=True)
class Options:
    """See docs/python.md for what each means."""

    name: str | None = None
    state: Sequence[int] | int = ()
    methods: Mapping[str, Sequence[object]] | None = None
    parameters: Sequence[str] = ()
    variants: Mapping[str, Sequence[int]] | None = None
    bounds: Mapping[str, int] | None = None
    optimize: Goal = "speed"
    strict: bool = False
    precision: Precision | None = None
    checks: Checks | None = None
    max_iterations: int | None = None
    deadline: float | None = None
    tape_bytes: int | None = None
    reserve_ram: int = 0
    reserve_flash: int = 0
    passes: Any = None
    c_sources: Sequence[FilePath] | FilePath = ()
    quantize: Quantize | None = None
    integer_ports: bool = False
    fixed_point: int | None = None
    count_saturation: bool = False
    calibration: Sequence[Any] | FilePath | None = None
    hls: Any = None
    qpu: object = None
    seed: int | None = None
    gates: Any = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in dataclasses.fields(cls)]
        for name in given.keys() - known:
            nearest = difflib.get_close_matches(name, [*known, "target", "board", "cpu", "float_abi"], 1)
            raise CompileError(f"there is no option {name}" + "".join(f"; did you mean {x}?" for x in nearest))
        return cls(**given)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise CompileError(f"{name} is {' or '.join(map(repr, choices))}, not {getattr(self, name)!r}")
        for name in ("reserve_ram", "reserve_flash"):
            if not is_whole(getattr(self, name), 0):
                raise CompileError(f"{name} is a number of bytes, not {getattr(self, name)!r}")
        if self.tape_bytes is not None and not is_whole(self.tape_bytes, 0, 2**30):
            raise CompileError(f"tape_bytes is a whole number of bytes, from 0 to 1 GiB, not {self.tape_bytes!r}")
        check_seed(self.seed)
        if self.max_iterations is not None and not is_whole(self.max_iterations, 1):
            raise CompileError(f"max_iterations is a whole number of at least 1, not {self.max_iterations!r}")
        is_time = isinstance(self.deadline, numbers.Real) and not isinstance(self.deadline, bool)
        if self.deadline is not None and not (is_time and 0 < self.deadline < math.inf):
            raise CompileError(f"deadline is a time in seconds, such as 250e-6, not {self.deadline!r}")
        if self.count_saturation and self.fixed_point is None:
            raise CompileError("count_saturation is for fixed_point, which was not given")
        if self.calibration is not None and self.fixed_point is None and self.quantize is None:
            raise CompileError("calibration sets the ranges of fixed_point or quantize, and neither was given")

    def read_c_sources(self) -> dict[str, str]:
        paths = [self.c_sources] if isinstance(self.c_sources, str | os.PathLike) else self.c_sources
        try:
            return {Path(path).name: Path(path).read_text("utf-8-sig", "replace") for path in paths}
        except (OSError, TypeError) as error:
            raise CompileError(f"cannot read one of c_sources: {error}") from None

    @property
    def samples(self) -> Sequence[Any]:
        """`calibration`, once the driver has read a file that it names."""
        assert not isinstance(self.calibration, str | os.PathLike)
        return () if self.calibration is None else self.calibration

    @property
    def state_positions(self) -> tuple[int, ...]:
        positions = (
            tuple(self.state) if isinstance(self.state, Sequence) else () if self.state is None else (self.state,)
        )
        if not all(is_whole(position, 0) for position in positions) or len(set(positions)) < len(positions):
            raise CompileError(f"state is a tuple of different argument positions, such as (0, 1), not {self.state!r}")
        return positions

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        variants, bounds = self.variants or {}, self.bounds or {}
        if not isinstance(variants, Mapping) or not isinstance(bounds, Mapping):
            raise CompileError('variants and bounds go by dimension, as in variants={"n": [8, 16]} or bounds={"n": 64}')
        if both := variants.keys() & bounds.keys():
            raise CompileError(f"the dimension {min(both)} has both variants and a bound: give one")
        found = []
        for name, bound in bounds.items():
            if not is_whole(bound, 1):
                raise CompileError(f"the bound of {name} is a whole number of at least 1, not {bound!r}")
            found.append(Dimension(name, int(bound)))
        for name, given in variants.items():
            sizes = list(given) if hasattr(given, "__iter__") else []
            if not sizes or not all(is_whole(size, 1) for size in sizes):
                raise CompileError(f"the variants of {name} are a list of whole numbers of at least 1, not {given!r}")
            found.append(Dimension(name, int(max(sizes)), tuple(sorted(set(map(int, sizes))))))
        return tuple(sorted(found, key=lambda dimension: dimension.name))
