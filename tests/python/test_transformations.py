"""The functions on models, the command, and the stubs."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import tenon
from numpy.testing import assert_allclose


def run(graph, **feed):
    return tenon.InferenceSession(graph).run(None, feed)


def test_optimize_and_save(model, tmp_path):
    text = "(float[2] x) => (float[2] y) { a = Neg(x)  b = Neg(a)  y = Abs(b) }"
    tenon.save(tenon.optimize(model(text)), tmp_path / "out.onnx")
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Abs"]
    with pytest.raises(tenon.BadInput, match="there is no pass 'magic'"):
        tenon.optimize(model(text), passes=["magic"])


def test_grad(layer, weight, x):
    assert_allclose(run(tenon.grad(layer, ["w"]), x=x)[2], x.T @ (x @ weight > 0), atol=1e-5)


def test_weights_are_replaced_in_a_copy(layer, weight, x):
    graph = tenon.load(layer)
    graph.weights()["w"][:] = 0
    assert_allclose(run(graph.with_weights({"w": -weight}), x=x)[1], -x @ weight, atol=1e-4)
    assert_allclose(run(graph, x=x)[1], x @ weight, atol=1e-4)
    with pytest.raises(tenon.Error, match="misspelt"):
        graph.with_weights({"misspelt": weight})


def test_sparsify(layer, weight, x):
    pruned = tenon.sparsify(layer, prune=0.75, block=(1, 1), force=True)
    kept = np.where(np.abs(weight) > np.quantile(np.abs(weight), 0.75), weight, 0)
    assert_allclose(run(pruned, x=x)[1], x @ kept, atol=1e-4)


def test_quantize(layer, weight, x):
    for small in (tenon.quantize(layer), tenon.quantize(layer, calibration=iter([{"x": x}]))):
        assert any(each.dtype == np.int8 for each in small.weights().values())
        assert np.linalg.norm(run(small, x=x)[1] - x @ weight) < 0.03 * np.linalg.norm(x @ weight)
    with pytest.raises(tenon.BadInput, match="not 'int3'"):
        tenon.quantize(layer, "int3")
    with pytest.raises(tenon.BadInput, match="no samples"):
        tenon.quantize(layer, calibration=iter([]))


def test_stream(model):
    text = "(float[1,1,T] x) => (float[1,1,T] y) { y = Conv<pads=[1,1]>(x, w) }"
    blocks = tenon.stream(model(text, w=np.ones((1, 1, 3), np.float32)), {"x": 2}, block=2)
    assert blocks.delays == [1]
    session = tenon.InferenceSession(blocks)
    assert session.run(None, {"x": [[[1, 2]]]})[0].tolist() == [[[0, 3]]]
    saved = session.get_state()
    for _ in range(2):
        assert session.run(None, {"x": [[[3, 4]]]})[0].tolist() == [[[6, 9]]]
        session.set_state(saved)


def test_tune(layer, weight, x):
    assert_allclose(run(tenon.tune(layer, {"x": x}, seconds=0.1), x=x)[1], x @ weight, atol=1e-4)


def test_emit(layer, tmp_path):
    """test_manual.py compiles what it writes."""
    with pytest.raises(tenon.BadInput, match="identifier"):
        tenon.emit(layer, tmp_path, name="../net")
    tenon.emit(tenon.load(layer, dims={"N": 5}), tmp_path, name="net")
    assert "float, 5, 64>" in (tmp_path / "net.hpp").read_text()


def test_from_torch_keeps_the_names_of_the_state_dict():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    net = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(4, 2))
    example = torch.randn(1, 2, 4)
    graph = tenon.from_torch(net, example, input_names=["x"])
    assert net.training
    for value in net.state_dict().values():
        value += 1
    (y,) = run(graph.with_weights(net.state_dict()), x=example)
    assert_allclose(y, net.eval()(example).detach(), rtol=1e-5, atol=1e-5)


def test_the_command(layer):
    command = [sys.executable, "-m", "tenon", "inspect", layer]
    assert (
        "matmul" in subprocess.run(command, check=True, capture_output=True).stdout.decode().lower()
    )


def test_the_stubs_name_what_the_module_has():
    stub = (tenon.get_prefix() / "_core.pyi").read_text()
    for name, member in vars(tenon._core).items():
        if name.startswith("_"):
            continue
        assert f"class {name}" in stub or f"\ndef {name}(" in stub
        for inner in vars(member) if isinstance(member, type) else ():
            assert inner.startswith("_") or f" {inner}(" in stub or f" {inner}:" in stub
