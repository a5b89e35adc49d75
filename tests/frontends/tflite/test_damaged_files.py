"""Seeded fuzzing: a damaged file either loads or gives a CompileError of one printable message."""

import copy

import numpy as np
import pytest

from barejax import CompileError
from barejax.frontends.tflite import load_tflite
from tests.frontends.tflite import families
from tests.frontends.tflite.builder import Builder, table

AWKWARD = [0, 1, -1, 2, 3, 7, 255, 65535, 2**24, 2**31 - 1, -(2**31)]

pytestmark = pytest.mark.filterwarnings("error")


def is_refused(content, folder):
    path = folder / "damaged.tflite"
    path.write_bytes(content)
    try:
        load_tflite(path)
    except CompileError as error:
        assert str(error).startswith("damaged.tflite") and str(error).replace("\n", "").isprintable()
        return True
    return False


def small_model():
    b = Builder("int8")
    families.convolution(b, (1, 4, 4, 2), (3, 3), 2)
    return b.content()


def test_a_truncated_file_is_refused(tmp_path):
    content = small_model()
    assert not is_refused(content, tmp_path)
    assert [length for length in range(len(content)) if not is_refused(content[:length], tmp_path)] == []


@pytest.mark.parametrize("trials", [400, pytest.param(20_000, marks=pytest.mark.sweep)])
def test_changed_bytes(trials, tmp_path):
    random, original, refused = np.random.default_rng(0), small_model(), 0
    for _ in range(trials):
        content = np.frombuffer(original, np.uint8).copy()
        content.view(np.int32)[random.integers(len(content) // 4)] = random.choice(AWKWARD)
        content[random.integers(len(content), size=random.integers(3))] = random.integers(256)
        refused += is_refused(content.tobytes(), tmp_path)
    assert 0 < refused < trials


def isolate(b, number):
    """Leaves one operator of the main graph, and makes inputs of what it read from the others."""
    operator, graph = b.graph.operators[number], b.graph
    tensors = [copy.copy(graph.tensors[i]) for i in operator.inputs + operator.outputs]
    operator = copy.deepcopy(operator)
    operator.outputs = list(range(len(operator.inputs), len(tensors)))
    operator.inputs = [n if i >= 0 else -1 for n, i in enumerate(operator.inputs)]
    single = Builder(b.dtype)
    single.model.subgraphs += b.model.subgraphs[1:]
    single.model.operatorCodes = b.model.operatorCodes
    if len(b.model.subgraphs) > 1:
        single.model.buffers = list(b.model.buffers)
    for tensor in tensors:
        if tensor.buffer:
            single.model.buffers.append(copy.deepcopy(b.model.buffers[tensor.buffer]))
            tensor.buffer = len(single.model.buffers) - 1
    single.graph.tensors, single.graph.operators, single.graph.outputs = (
        copy.deepcopy(tensors),
        [operator],
        operator.outputs[:],
    )
    single.graph.inputs = [i for i in operator.inputs if i >= 0 and not tensors[i].buffer and not tensors[i].isVariable]
    return single


def damage(b, random):
    operator, tensor = b.graph.operators[0], random.choice(b.graph.tensors or [table("Tensor", shape=[])])
    value, kind = int(random.choice(AWKWARD)), random.integers(8)
    data = b.model.buffers[tensor.buffer].data
    if kind == 0 and tensor.shape:
        tensor.shape[random.integers(len(tensor.shape))] = value
    elif kind == 1:
        tensor.shape = random.choice(np.array([tensor.shape[1:], [1, *tensor.shape], [], None], object))
    elif kind == 2:
        tensor.type = int(random.integers(19))
    elif kind == 3 and tensor.quantization:
        field = random.choice(["scale", "zeroPoint"])
        choices = [0, -1, 1e-40, 1e-12, 1e12, 3e38, np.inf, np.nan] if field == "scale" else AWKWARD
        setattr(tensor.quantization, field, [random.choice(choices)] * random.choice([0, 1, 1, 1, 2]))
    elif kind == 4 and operator.builtinOptions:
        for name, old in random.permutation(np.array(list(vars(operator.builtinOptions).items()), object))[:1]:
            if type(old) in (int, float):
                setattr(operator.builtinOptions, name, int(np.clip(value, -128, 127)))
    elif kind == 5 and data is not None and len(data) % 4 == 0:
        data.view(np.int32)[random.integers(len(data) // 4)] = value
    elif kind == 6:
        (operator.inputs if random.integers(4) and operator.inputs else operator.outputs)[-1:] = []
    elif operator.inputs:
        operator.inputs[random.integers(len(operator.inputs))] = int(random.integers(-1, len(b.graph.tensors)))


@pytest.mark.parametrize("trials", [6, pytest.param(600, marks=pytest.mark.sweep)])
def test_operators_whose_fields_do_not_fit_together(trials, tmp_path):
    random, refused = np.random.default_rng(0), []
    for family, dtype in families.FAMILIES:
        whole = Builder(dtype)
        family(whole)
        for _ in range(trials):
            b = isolate(whole, random.integers(len(whole.graph.operators)))
            damage(b, random)
            refused.append(is_refused(b.content(), tmp_path))
    assert 0.2 < np.mean(refused) < 0.9
