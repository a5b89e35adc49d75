"""An observable as a sum of Pauli words. Its coefficients may be traced."""

import itertools
from types import ModuleType

import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pennylane.pauli import PauliWord
from pennylane.typing import TensorLike

from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import is_traced

Terms = list[tuple[PauliWord, TensorLike]]

_MOST_MATRIX_WIRES = 8
_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def pauli_terms(observable: Operator) -> Terms:
    if observable.pauli_rep is not None:
        return list(observable.pauli_rep.items())
    if isinstance(observable, qml.ops.LinearCombination):
        pairs = zip(observable.coeffs, observable.ops)
        return [(word, factor * weight) for factor, part in pairs for word, weight in pauli_terms(part)]
    if isinstance(observable, qml.ops.Sum):
        return [term for part in observable.operands for term in pauli_terms(part)]
    if isinstance(observable, qml.ops.SProd):
        return [(word, observable.scalar * weight) for word, weight in pauli_terms(observable.base)]
    if isinstance(observable, qml.ops.Prod):
        terms: Terms = [(PauliWord({}), 1.0)]
        for part in observable.operands:
            terms = [
                (word, phase * left_weight * right_weight)
                for (left, left_weight), (right, right_weight) in itertools.product(terms, pauli_terms(part))
                for word, phase in (left @ right).items()
            ]
        return terms
    return _matrix_terms(observable)


def _matrix_terms(observable: Operator) -> Terms:
    count = len(observable.wires)
    if count > _MOST_MATRIX_WIRES or not (observable.has_matrix or observable.has_sparse_matrix):
        limit = f"a matrix on at most {_MOST_MATRIX_WIRES} wires"
        raise CompileError(
            f"the observable {observable.name} is not supported: it must be made of Paulis, or be {limit}"
        )
    matrix = observable.matrix() if observable.has_matrix else observable.sparse_matrix().toarray()
    numbers: ModuleType = jnp if is_traced(matrix) else np
    weights = numbers.asarray(matrix).reshape((2,) * 2 * count)
    for left in range(count, 0, -1):  # tr(P M) / 2, one wire at a time
        weights = numbers.tensordot(weights, _PAULIS / 2, ((0, left), (2, 1)))
    return [
        (PauliWord(dict(zip(observable.wires, ("IXYZ"[index] for index in indices)))), weights[indices])
        for indices in itertools.product(range(4), repeat=count)
        if is_traced(weights) or abs(weights[indices]) > 1e-12
    ]
