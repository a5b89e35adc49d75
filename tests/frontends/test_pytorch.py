"""PyTorch modules against PyTorch, which CI does not install."""

import numpy as np
import pytest

import barejax

pytestmark = pytest.mark.sweep


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def assert_agrees(torch, module, *arguments):
    program = barejax.compile(module.eval(), *arguments, target="cortex-m4f")
    leaves = torch.utils._pytree.tree_leaves
    for got, expected in zip(leaves(program(*arguments)), leaves(module(*arguments)), strict=True):
        np.testing.assert_allclose(got, expected.detach(), atol=1e-5)
    return program


def network(nn):
    first = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Hardswish(), nn.MaxPool2d(2)]
    second = [
        nn.Conv2d(8, 8, 3, groups=8),
        nn.ReLU6(),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.GroupNorm(2, 8),
    ]
    return nn.Sequential(*first, *second, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(32, 4))


def test_a_cnn_and_the_names_of_its_layers(torch):
    x, module = torch.randn(1, 3, 12, 12), network(torch.nn)
    with pytest.raises(barejax.CompileError, match=r"(?s)training mode.*model\.eval\(\)"):
        barejax.compile(module, x)
    assert "Gemm 11" in str(assert_agrees(torch, module, x).profile(x))


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_recurrent_network(torch, kind):
    assert_agrees(torch, getattr(torch.nn, kind)(3, 6, 2, batch_first=True, bidirectional=True), torch.randn(1, 5, 3))


def test_a_transformer_on_tokens(torch):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    assert_agrees(torch, torch.nn.Sequential(torch.nn.Embedding(20, 8), layer), torch.randint(20, (1, 6)))


def test_results_keep_their_keys_and_tuples(torch):
    class Heads(torch.nn.Module):
        def forward(self, given):
            return {"speed": given["b"] * 2, "angle": given["b"] - given["a"], "best": given["a"].topk(2)}

    given = {"b": torch.randn(4), "a": torch.randn(4)}
    assert list(assert_agrees(torch, Heads(), given)(given)) == ["speed", "angle", "best"]


def test_quantised_with_integer_ports(torch):
    x, module = torch.randn(40, 3, 12, 12), network(torch.nn).eval()
    program = barejax.compile(module, x[:1], quantize="int8", calibration=x, integer_ports=True)
    expected = module(x[:1]).detach().numpy()
    np.testing.assert_allclose(program(x[:1]), expected, atol=0.05 * abs(expected).max())
