"""Read an OpenQASM file, and find its qubits, inputs and outputs."""

from __future__ import annotations

import contextlib
import inspect
import io
import keyword
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import openqasm3
import pennylane as qml
from jax import Array
from openqasm3 import ast
from openqasm3.parser import QASM3ParsingError

from barejax.catalyst.openqasm import values
from barejax.catalyst.openqasm.expressions import Variable
from barejax.catalyst.openqasm.flow import Statement, nodes_in
from barejax.catalyst.openqasm.statements import Interpreter, outside
from barejax.errors import CompileError
from barejax.locations import Location
from barejax.quantum.qnodes.session import MAX_QUBITS, current_usage

_LARGEST_BYTES = 2**20
# These do nothing on the QPU. They are run before all else, so that no jump can skip them.
_DECLARATIONS = ast.Include | ast.QubitDeclaration | ast.ConstantDeclaration | ast.IODeclaration
_DEFINITIONS = ast.QuantumGateDefinition | ast.SubroutineDefinition


def _parse(path: Path) -> list[Statement]:
    try:
        if (size := path.stat().st_size) > _LARGEST_BYTES:
            raise CompileError(f"{path.name} has {size:,} bytes, and the limit is {_LARGEST_BYTES:,}")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise CompileError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or 'it is not UTF-8 text'}"
        ) from None
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # ANTLR prints its errors too
            return openqasm3.parse(text).statements if text.strip() else []
    except QASM3ParsingError as error:
        token = getattr(next(iter(getattr(error.__cause__, "args", ())), None), "offendingToken", None)
        line = token.line if token else getattr(error, "line", None)
        problem = f"a syntax error at {token.text!r}" if token else str(error)
        raise CompileError(
            f"{path.name} is not OpenQASM 3: {problem}", Location(str(path), line) if line else None
        ) from None


class Program:
    def __init__(self, path: Path, shots: int | None) -> None:
        self.path, self.shots, statements = path, shots, _parse(path)
        names = (node.name for node in nodes_in(statements) if isinstance(node, ast.Identifier))
        self.physical = 1 + max((int(name[1:]) for name in names if name.startswith("$")), default=-1)
        self.head: list[Statement] = []
        self.body: list[Statement] = []
        for node in statements:
            if isinstance(node, ast.ClassicalDeclaration):
                self.head.append(_placed(ast.ClassicalDeclaration(node.type, node.identifier, None), node))
                value: Any = node.init_expression  # it may be a measurement
                if value:
                    self.body.append(
                        _placed(ast.ClassicalAssignment(node.identifier, ast.AssignmentOperator["="], value), node)
                    )
            else:
                (self.head if isinstance(node, _DECLARATIONS | _DEFINITIONS) else self.body).append(node)
        ports = [node for node in self.head if isinstance(node, ast.IODeclaration)]
        self.inputs = [node.identifier.name for node in ports if node.io_identifier.name == "input"]
        self.outputs = [node.identifier.name for node in ports if node.io_identifier.name == "output"] or [
            node.identifier.name for node in self.head if isinstance(node, ast.ClassicalDeclaration)
        ]
        if not self.outputs:
            raise CompileError(f"{path.name} declares no classical variable, so it has no result")
        self.declared = self._declare({})

    def _declare(self, inputs: dict[str, object]) -> Interpreter:
        interpreter = Interpreter(str(self.path), min(self.physical, MAX_QUBITS + 1), inputs)
        interpreter.statements(self.head)
        if interpreter.qubit_count > MAX_QUBITS:
            raise CompileError(
                f"{self.path.name} has more qubits than the QPU interface can name, which is {MAX_QUBITS:,}"
            )
        return interpreter

    def _run(self, *inputs: object) -> dict[str, Array]:
        interpreter = self._declare(dict(zip(self.inputs, inputs)))
        interpreter.statements(self.body)
        results = {name: interpreter.find(name, Variable, "a variable").value for name in self.outputs}
        return {
            name: jnp.asarray(values.cast(x, outside(x.type)).data, outside(x.type).dtype)
            for name, x in results.items()
        }

    def example_inputs(self) -> tuple[np.ndarray, ...]:
        return tuple(
            values.zero(outside(self.declared.find(name, Variable, "a variable").value.type)).data
            for name in self.inputs
        )

    def function(self) -> Callable[..., dict[str, Array]]:
        device = qml.device("null.qubit", wires=max(self.declared.qubit_count, 1))
        qnode = qml.set_shots(qml.QNode(self._run, device, diff_method=None), self.shots)

        def run(*inputs: object) -> dict[str, Array]:
            if current_usage() is None:
                raise CompileError("OpenQASM runs on a QPU, so only a function given to barejax.compile can call it")
            if len(inputs) != len(self.inputs):
                raise CompileError(f"{self.path.name} has {len(self.inputs)} inputs, and was given {len(inputs)}")
            return qnode(*inputs)

        names = [name + "_" * keyword.iskeyword(name) for name in self.inputs]
        signature = inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names])
        run.__name__ = self.path.stem
        vars(run).update(__signature__=signature, example_inputs=self.example_inputs)
        return run


def _placed(new: ast.Statement, like: ast.Statement) -> ast.Statement:
    new.span = like.span
    return new
