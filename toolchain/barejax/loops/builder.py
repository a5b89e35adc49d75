"""Appends statements to the loop IR, and shares pure operations that were already computed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from barejax.locations import Location
from barejax.loops import ir
from barejax.loops.operators import Operator
from barejax.loops.scalar import Operand, Range, Scalar
from barejax.loops.tuning import SPEED, Tuning
from barejax.support import affine, dtypes
from barejax.support.affine import Affine, Derived, Index, Symbol

if TYPE_CHECKING:
    from barejax.registry import Target

_Result = TypeVar("_Result")


class Lane(Symbol):
    """The lane number. An index that contains it stands for one element in each lane of a vector."""

    def __init__(self, lanes: int) -> None:
        super().__init__("lane", 0, lanes - 1)
        self.lanes = lanes


class Variable:
    """A scalar that loops and branches can change. LLVM keeps it in a register."""

    def __init__(self, initial: Scalar, lanes: int = 1) -> None:
        self._builder, self._lanes = initial.builder, max(lanes, initial.lanes)
        self._cell = self._builder.buffer(initial.dtype, self._lanes, "stack")
        self.set(initial)

    def get(self) -> Scalar:
        return self._builder.load(self._cell, 0, self._lanes)

    def set(self, value: Operand) -> None:
        value = value if isinstance(value, Scalar) else self._builder.constant(value, self._cell.dtype)
        self._builder.store(self._cell, 0, self._builder.splat(value, self._lanes))


class Pointers(Protocol):
    def pointer_for(self, value: Scalar, buffer: ir.Buffer, index: Index) -> tuple[Scalar, int] | None:
        """What an access goes `through`, if anything."""

    def fence(self) -> None:
        """Later loads stay later."""


class _OpenLoop(NamedTuple):
    counter: Symbol
    block: ir.Block  # the loop is its last statement
    scopes: list[dict[Hashable, Any]]


class Builder:
    def __init__(self, target: Target, strict: bool = False, tuning: Tuning = SPEED) -> None:
        self.target, self.tuning = target, tuning
        self.math: dict[str, Callable[..., Scalar]] = {}  # functions to use in place of the math library's
        self.strict = strict  # neither fuse nor reorder float operations, nor drop a zero
        self.module = ir.Module(large_tables_as_bytes=tuning.kernels)
        self.block: ir.Block = []
        self.location: Location | None = None
        self._scopes: list[dict[Hashable, Any]] = [{}]
        self._loops: tuple[_OpenLoop, ...] = ()  # those that directly enclose this point, outermost first
        self.streams: Pointers | None = None  # in a hot loop
        self._constants: dict[Hashable, Scalar] = {}

    # Values

    def constant(self, number: Any, dtype: Any, lanes: int = 1) -> Scalar:
        is_plain = type(number) is int  # as nearly all are, and these are found without NumPy
        if is_plain and (known := self._constants.get((dtype, lanes, number))) is not None:
            return known
        dtype = np.dtype(dtype)
        value = dtypes.wrap(number, dtype)
        known = self._constants.setdefault((dtype, lanes, value.tobytes()), Scalar(self, dtype, lanes, value))
        if is_plain:
            self._constants[dtype, lanes, number] = known
        return known

    def shared(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """The result of `compute`, unless one with this key is already available here."""
        for scope in reversed(self._scopes):
            if key in scope:
                return scope[key]
        result = self._scopes[-1][key] = compute()
        return result

    def op(
        self,
        operator: Operator,
        operands: Sequence[Scalar],
        dtype: np.dtype,
        within: Range | None = None,
        lanes: int | None = None,
    ) -> Scalar:
        """A pure operation. It has as many lanes as its widest operand, unless told otherwise."""
        operands = tuple(operands)

        def emit() -> Scalar:
            result = Scalar(self, dtype, lanes or max(x.lanes for x in operands), within=within)
            self.block.append(ir.Op(result, operator, operands, self.location))
            return result

        return self.shared((operator, operands, dtype, lanes), emit)

    def within(self, value: Scalar, low: int, high: int) -> Scalar:
        """An integer, for use only where it is known to be within these bounds."""
        if value.constant is not None:
            return value
        result = Scalar(self, value.dtype, within=(max(low, value.low), min(high, value.high)))
        self.block.append(ir.Op(result, Operator("arith.addi"), (value, value.like(0)), self.location))
        return result

    def splat(self, value: Scalar, lanes: int) -> Scalar:
        if value.lanes == lanes:
            return value
        if value.constant is not None:
            return self.constant(value.constant, value.dtype, lanes)
        return self.op(Operator("vector.broadcast"), (value,), value.dtype, (value.low, value.high), lanes)

    def same_lanes(self, *values: Scalar) -> tuple[Scalar, ...]:
        lanes = max(value.lanes for value in values)
        return values if lanes == 1 else tuple(self.splat(value, lanes) for value in values)

    def vector(self, elements: Sequence[Scalar]) -> Scalar:
        within = (min(x.low for x in elements), max(x.high for x in elements))
        return self.op(Operator("vector.from_elements"), elements, elements[0].dtype, within, len(elements))

    def lane(self, value: Scalar, position: int) -> Scalar:
        if value.lanes == 1 or value.constant is not None:
            return value if value.lanes == 1 else self.constant(value.constant, value.dtype)
        return self.op(Operator("vector.extract", lane=position), (value,), value.dtype, (value.low, value.high), 1)

    def select(self, condition: Scalar, yes: Operand, no: Operand) -> Scalar:
        """At least one of `yes` and `no` is a Scalar. The one that is not chosen may be undefined."""
        model = yes if isinstance(yes, Scalar) else no
        assert isinstance(model, Scalar)
        yes, no = model.like(yes), model.like(no)
        if condition.constant is not None or yes is no:
            return yes if condition.constant else no
        within = (min(yes.low, no.low), max(yes.high, no.high))
        return self.op(Operator("arith.select"), self.same_lanes(condition, yes, no), yes.dtype, within)

    # Indices

    def scalar(self, index: Index) -> Scalar:
        """Compute an index as an int32."""
        if not isinstance(index, Affine):
            return self.constant(index, dtypes.I32)

        def varying() -> Scalar:
            total = self.constant(0, dtypes.I32)
            for atom, factor in sorted(index.terms.items(), key=lambda term: term[0].serial):  # outer loops first
                total += self._atom(atom) * factor
            return total

        return self.shared(frozenset(index.terms.items()), varying) + index.constant

    def _atom(self, atom: affine.Atom) -> Scalar:
        if isinstance(atom, Lane):
            return self.vector([self.constant(i, dtypes.I32) for i in range(atom.lanes)])
        if isinstance(atom, Symbol):
            return atom.value
        assert isinstance(atom, Derived)
        values = [self.scalar(operand) for operand in atom.operands]
        if atom.kind != "quotient":
            rule = {"product": Scalar.__mul__, "min": Scalar.minimum, "max": Scalar.maximum}[atom.kind]
            return functools.reduce(rule, values)
        a, b = values[0], values[1].maximum(1)
        if affine.low(atom.operands[0]) >= 0:
            return self.op(Operator("arith.divui"), self.same_lanes(a, b), dtypes.I32, (atom.low, atom.high))
        return self.select(a < 0, a - b + 1, a) / b

    def index(self, value: Scalar | Index) -> Index:
        """An integer that is known to fit an int32, as an index."""
        if not isinstance(value, Scalar):
            return value
        if value.constant is not None:
            return int(value.constant)
        narrow = value.astype(dtypes.I32)
        return self.shared(("index", narrow), lambda: affine.of(Symbol("value", narrow.low, narrow.high, narrow)))

    # Memory

    def buffer(self, dtype: np.dtype, length: Index, space: ir.Space = "workspace") -> ir.Buffer:
        buffer = ir.Buffer(dtype, length, space, location=self.location)
        self.block.append(ir.Define(buffer))
        return buffer

    def table(self, data: np.ndarray) -> ir.Buffer:
        """Constants in flash, flattened. Equal tables are stored once."""
        data = np.ascontiguousarray(data).reshape(-1)
        table = ir.Buffer(data.dtype, data.size, "table", f"table{len(self.module.tables)}", self.location, data)
        return self.module.tables.setdefault((data.dtype, data.tobytes()), table)

    def variable(self, initial: Scalar, lanes: int = 1) -> Variable:
        return Variable(initial, lanes)

    def load(self, buffer: ir.Buffer, index: Index | Scalar, lanes: int = 1, within: Range | None = None) -> Scalar:
        """One element, `lanes` neighbours, or, if the index contains a `Lane`, the element of each lane."""
        index = self.index(index)
        if lane := lane_of(index):
            if affine.coefficient(index, lane) == 1:
                return self.load(buffer, affine.substitute(index, {lane: 0}), lane.lanes, within)
            positions = [affine.substitute(index, {lane: i}) for i in range(lane.lanes)]
            return self.vector([self.load(buffer, position, 1, within) for position in positions])
        if buffer.data is not None and lanes == 1 and not isinstance(index, Affine):
            return self.constant(buffer.data[index], buffer.dtype)
        value = Scalar(self, dtypes.U8 if buffer.dtype == dtypes.BOOL else buffer.dtype, lanes, within=within)
        self._access(False, value, buffer, index)
        return value.ne(0) if buffer.dtype == dtypes.BOOL else value

    def store(self, buffer: ir.Buffer, index: Index | Scalar, value: Scalar) -> None:
        assert value.dtype == buffer.dtype, (value.dtype, buffer.dtype)
        index = self.index(index)
        if lane := lane_of(index):
            if affine.coefficient(index, lane) == 1:
                return self.store(buffer, affine.substitute(index, {lane: 0}), self.splat(value, lane.lanes))
            for i in range(lane.lanes):
                self.store(buffer, affine.substitute(index, {lane: i}), self.lane(value, i))
            return None
        value = value.astype(dtypes.U8) if value.dtype == dtypes.BOOL else value
        return self.store_as(buffer, index, value)

    def load_as(self, dtype: np.dtype, buffer: ir.Buffer, index: Index) -> Scalar:
        """A wider number from a buffer of bytes, at any alignment."""
        value = Scalar(self, dtype)
        self._access(False, value, buffer, index)
        return value

    def store_as(self, buffer: ir.Buffer, index: Index, value: Scalar) -> None:
        self._access(True, value, buffer, index)

    def _access(self, is_store: bool, value: Scalar, buffer: ir.Buffer, index: Index) -> None:
        through = self.streams.pointer_for(value, buffer, index) if self.streams else None
        address = through[0] if through else self.scalar(index)
        self.block.append(ir.Access(is_store, value, buffer, index, address, self.location, through))

    # Control flow

    @contextmanager
    def inside(self, block: ir.Block, isolated: bool = False) -> Iterator[None]:
        """Append to `block` instead. If it is isolated, it shares no earlier results."""
        saved = self.block, self._scopes, self._loops
        self.block, self._scopes, self._loops = block, [{}] if isolated else [*self._scopes, {}], ()
        try:
            yield
        finally:
            self.block, self._scopes, self._loops = saved

    def hoisted(self, index: Index, compute: Callable[[], Scalar]) -> Scalar:
        """Compute something that depends on `index` alone ahead of the loops that do not change it."""
        newest = max((symbol.serial for symbol in affine.symbols(index) if not isinstance(symbol, Lane)), default=-1)
        loop = next((loop for loop in self._loops if loop.counter.serial > newest), None)
        return compute() if loop is None else self.before_loop(compute, loop)

    def before_loop(self, compute: Callable[[], _Result], loop: _OpenLoop | None = None) -> _Result:
        loop = loop or self._loops[-1]
        statements: ir.Block = []
        with self.inside(statements):
            self._scopes = loop.scopes
            result = compute()
        loop.block[-1:-1] = statements
        return result

    @contextmanager
    def loop(self, count: Index | Scalar) -> Iterator[Index]:
        """`with builder.loop(n) as i:` runs the body for i from 0 to n - 1."""
        count = self.index(count)
        if count == 1:
            yield 0
            return
        last = max(affine.high(count) - 1, 0)
        counter = Symbol("i", 0, last, Scalar(self, dtypes.I32, within=(0, last)))
        loop = ir.For(counter, self.scalar(count), [], self.location)
        if affine.high(count) > 0:
            self.block.append(loop)
        loops = (*self._loops, _OpenLoop(counter, self.block, self._scopes)) if affine.low(count) > 0 else ()
        with self.inside(loop.body):
            self._loops = loops
            yield affine.of(counter)

    @contextmanager
    def while_(self, condition: Callable[[], Scalar]) -> Iterator[None]:
        before: ir.Block = []
        with self.inside(before):
            loop = ir.While(before, condition(), [], self.location)
        self.block.append(loop)
        with self.inside(loop.body):
            yield

    @contextmanager
    def if_(self, condition: Scalar) -> Iterator[None]:
        branch = ir.If(condition, [], [], self.location)
        self.block.append(branch)
        with self.inside(branch.then):
            yield

    @contextmanager
    def else_(self) -> Iterator[None]:
        """Comes straight after an `if_`."""
        branch = self.block[-1]
        assert isinstance(branch, ir.If)
        with self.inside(branch.otherwise):
            yield

    def branch(self, condition: Scalar, yes: Callable[[], Scalar], no: Callable[[], Scalar]) -> Scalar:
        """Like `select`, but only the chosen side runs."""
        if condition.constant is not None:
            return yes() if condition.constant else no()
        branch = ir.If(condition, [], [], self.location)
        values = []
        for block, compute in ((branch.then, yes), (branch.otherwise, no)):
            with self.inside(block):
                values.append(compute())
        cell = self.buffer(values[0].dtype, 1, "stack")
        for block, value in zip((branch.then, branch.otherwise), values):
            with self.inside(block):
                self.store(cell, 0, value)
        self.block.append(branch)
        return self.load(cell, 0, within=(min(v.low for v in values), max(v.high for v in values)))

    @contextmanager
    def group(self, outlined: bool = False, copy: tuple[ir.Buffer, ir.Buffer] | None = None) -> Iterator[None]:
        """One step of the memory plan. Nothing that it computes in registers is used after it."""
        group = ir.Group([], self.location, outlined, copy)
        self.block.append(group)
        with self.inside(group.body, isolated=outlined):
            yield

    # Functions

    def call(self, body: Callable[..., Scalar], *arguments: Scalar, inline: bool | None = None) -> Scalar:
        """Call a pure helper. `body(builder, *parameters)` is built once for each set of types, in strict mode."""
        name = "_".join([body.__name__.strip("_"), *(argument.dtype.name for argument in arguments)])
        if name not in self.module.helpers:
            parameters = tuple(Scalar(self, argument.dtype) for argument in arguments)
            function = ir.Function(name, parameters, [], inline=inline)
            saved, self.strict, self.location = (self.strict, self.location), True, None
            with self.inside(function.body, isolated=True):
                function.result = body(self, *parameters)
            self.strict, self.location = saved
            self.module.helpers[name] = function

        def emit() -> Scalar:
            model = self.module.helpers[name].result
            assert model is not None
            result = Scalar(self, model.dtype)
            self.block.append(ir.Call(result, name, arguments, (), self.location))
            return result

        return self.shared((name, arguments), emit)


def lane_of(index: Index) -> Lane | None:
    return next((symbol for symbol in affine.symbols(index) if isinstance(symbol, Lane)), None)
