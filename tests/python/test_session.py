"""`InferenceSession`, as a program written for ONNX Runtime uses it."""

import collections
import os
import signal
import threading
import tracemalloc

import numpy as np
import onnx
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

ENDLESS = """(float[1] x) => (float[1] y) {
    y = Loop<body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t)
        { d = Identity(c)  t = Sin(s) }>(trips, go, x) }"""


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_runs_a_path_and_bytes_with_the_usual_options(layer, weight, x):
    options = tenon.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = tenon.GraphOptimizationLevel.ORT_ENABLE_ALL
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    for source in (layer, str(layer), layer.read_bytes(), tenon.load(layer)):
        session = tenon.InferenceSession(source, sess_options=options, providers=providers)
        y, z = session.run(None, {"x": x})
        assert_allclose(z, x @ weight, atol=1e-4)
        assert_array_equal(y, np.maximum(z, 0))
        assert_array_equal(session.run(["z", "y"], {"x": x}), [z, y])
        described = [(each.name, each.type, each.shape) for each in session.get_inputs()]
        assert described == [("x", "tensor(float)", ["N", 64])]
        assert [each.name for each in session.get_outputs()] == ["y", "z"]


def test_inputs_may_be_any_mapping_but_no_value_may_be_none(model):
    session = tenon.InferenceSession(model("(float x) => (float y) { y = Neg(x) }"))
    assert session.run(None, collections.UserDict(x=2.0)) == [-2]
    with pytest.raises(tenon.BadInput, match="'x' is None"):
        session.run(None, {"x": None})
    with pytest.raises(TypeError, match="by name"):
        session.run(None, [2.0])


def test_a_negation_that_is_only_a_flag_is_applied(model):
    class Negated(OnlyDLPack):
        def resolve_neg(self):
            return -self.array

    session = tenon.InferenceSession(model("(float[1] x) => (float[1] y) { y = Relu(x) }"))
    assert session.run(None, {"x": Negated(np.array([-3], np.float32))}) == [3]


def test_providers_may_be_set_again(layer):
    session = tenon.InferenceSession(layer)
    session.set_providers(["CPUExecutionProvider"])
    with pytest.raises(tenon.Unsupported):
        session.set_providers(["CUDAExecutionProvider"])


def test_a_fixed_size_is_reported_and_another_models_is_passed_over(layer):
    options = tenon.SessionOptions()
    options.add_free_dimension_override_by_name("N", 2)
    options.add_free_dimension_override_by_name("tokens", 9)
    session = tenon.InferenceSession(layer, options)
    assert (session.get_inputs()[0].shape, session.get_outputs()[0].shape) == ([2, 64], [2, 32])


def test_a_run_that_overrides_a_default_shares_the_state(model, tmp_path):
    text = """(float[1] x, float[1] h, float[1] gain) => (float[1] y, float[1] next)
        { scaled = Mul(x, gain)  next = Add(h, scaled)  y = Identity(next) }"""
    one = np.ones(1, np.float32)
    tenon.save(tenon.carry(model(text, gain=one), "next", "h"), tmp_path / "sum.onnx")
    session = tenon.InferenceSession(tmp_path / "sum.onnx")
    usual, louder = {"x": one}, {"x": one, "gain": 10 * one}
    assert [session.run(None, feed)[0] for feed in (usual, louder, usual)] == [1, 11, 12]
    session.reset_state()
    assert session.run(None, louder) == [10]
    with pytest.raises(tenon.Error, match="get_state gives it"):
        session.run(["next:h"], usual)

    def repeat(feed):
        for _ in range(500):
            session.run(None, feed)

    threads = [threading.Thread(target=repeat, args=(feed,)) for feed in (usual, louder) * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert session.get_state()["h"] == 10 + 1000 * 11


def test_a_session_outlives_its_files(model, tmp_path):
    text = "(float[2] x, float[2] gain) => (float[2] y) { t = Mul(x, w)  y = Mul(t, gain) }"
    ones = np.ones(2, np.float32)
    source = onnx.load_from_string(model(text, w=3 * ones, gain=ones))
    for is_split in (False, True):
        path = tmp_path / "model.onnx"
        onnx.save(source, path, save_as_external_data=is_split, size_threshold=0)
        session = tenon.InferenceSession(path)
        for file in tmp_path.iterdir():
            file.write_bytes(b"")
        assert_array_equal(session.run(None, {"x": ones, "gain": 2 * ones})[0], [6, 6])


def test_metadata(layer):
    source = onnx.load(layer)
    source.doc_string, source.model_version = "Licence", 7
    source.metadata_props.add(key="labels", value="a,b")
    meta = tenon.InferenceSession(source.SerializeToString()).get_modelmeta()
    assert (meta.description, meta.version, meta.graph_name) == ("Licence", 7, "net")
    assert meta.custom_metadata_map == {"labels": "a,b"}


def test_arrays_of_any_layout(model):
    session = tenon.InferenceSession(model("(float[A,B] x) => (float[A,B] y) { y = Neg(x) }"))
    whole = np.arange(24, dtype=np.float32).reshape(4, 6)
    unaligned = np.frombuffer(b"\0" + whole.tobytes(), np.float32, offset=1).reshape(4, 6)
    repeated = np.broadcast_to(whole[0], (3, 6))
    for x in (whole.T, whole[::-1, 1::2], whole[:0], unaligned, repeated, whole.astype(">f4")):
        assert_array_equal(session.run(None, {"x": x})[0], -x)
    packed = np.zeros((4, 6), [("value", "f4"), ("flag", "u1")])
    packed["value"] = whole
    assert_array_equal(session.run(None, {"x": packed["value"]})[0], -whole)
    for x in (OnlyDLPack(whole.T), whole.T.tolist()):
        assert_array_equal(session.run(None, {"x": x})[0], -whole.T)


@pytest.mark.parametrize("name", ["double", "float16", "int8", "uint16", "int64", "bool"])
def test_element_types_and_scalars(model, name):
    session = tenon.InferenceSession(model(f"({name} x) => ({name} y) {{ y = Identity(x) }}"))
    x = np.array(1, name)
    (y,) = session.run(None, {"x": x})
    assert (y.dtype, y.shape, y.item()) == (x.dtype, (), 1)
    assert not np.shares_memory(x, y)


def test_numpy_copies_neither_inputs_nor_outputs(model):
    session = tenon.InferenceSession(model("(float[N] x) => (float[N] y) { y = Neg(x) }"))
    x = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    session.run(None, {"x": 2 * x})
    del session
    y += 3
    assert_array_equal(y, 2 * x)


def test_defaults_can_be_overridden(model):
    text = "(float[2] x, float[2] b) => (float[2] y) { y = Add(x, b) }"
    session = tenon.InferenceSession(model(text, b=np.float32([10, 20])))
    assert [each.name for each in session.get_overridable_initializers()] == ["b"]
    assert session.run(None, {"x": [1, 2], "b": [3, 4]})[0].tolist() == [4, 6]
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [11, 22]


def test_a_file_without_shapes(model):
    session = tenon.InferenceSession(model("(float[] x) => (float[] y) { y = Transpose(x) }"))
    for shape in ((2, 3), (2, 3, 4), (2, 3)):
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        assert_array_equal(session.run(None, {"x": x})[0], x.T)


def test_errors_are_of_the_matching_kind(layer, model, x):
    session = tenon.InferenceSession(layer)
    for feed in ({}, {"x": x[:, 1:]}, {"x": x.astype(float)}, {"x": x.astype(complex)}):
        with pytest.raises(tenon.BadInput, match="'x'"):
            session.run(None, feed)
    with pytest.raises(ValueError, match="no input 'image'; it has 'x'"):
        session.run(None, {"image": x})
    with pytest.raises(tenon.BadInput, match="no output 'logits'"):
        session.run(["logits"], {"x": x})
    with pytest.raises(tenon.BadModel):
        tenon.InferenceSession(layer.read_bytes()[:100])
    with pytest.raises(NotImplementedError, match="Strange"):
        tenon.InferenceSession(model("(float[1] x) => (float[1] y) { y = Strange(x) }"))
    with pytest.raises(tenon.Unsupported, match="CPUExecutionProvider"):
        tenon.InferenceSession(layer, providers=["CUDAExecutionProvider"])
    with pytest.raises(AttributeError, match="intra_op_threads"):
        tenon.SessionOptions().intra_op_threads = 1


def test_ctrl_c_and_other_threads_stop_a_run(model):
    """The timers can fire only if the run has released the interpreter's lock."""
    session = tenon.InferenceSession(model(ENDLESS, trips=np.int64(1 << 60), go=True))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(None, {"x": [1]})
    signal.signal(signal.SIGINT, previous)

    options = tenon.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(tenon.Cancelled):
        session.run(None, {"x": [1]}, options)
