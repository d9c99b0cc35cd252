"""The stand-in for onnxruntime, against onnxruntime."""

from pathlib import Path

import numpy as np
import omegaconf
import onnxruntime
import pytest
import rapidocr
from inbounds import errors
from inbounds.onnx import InferenceSession
from onnx import helper
from PIL import Image, ImageDraw, ImageFont
from safetensors.numpy import load_file
from support import ROOT, assert_close, onnx_model, python

FIXTURES = sorted((ROOT / "tests/suite/onnx/fixtures").glob("*.onnx"))


def identity(dtype, shape=("rows", None, 2), **fields):
    ports = [[(name, dtype, list(shape))] for name in "xy"]
    return onnx_model([helper.make_node("Identity", ["x"], ["y"])], *ports, **fields)


def ports(own):
    return [(port.name, port.type, port.shape) for port in own]


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_model_gives_what_onnxruntime_gives(path):
    ours, theirs = InferenceSession(path), onnxruntime.InferenceSession(path)
    stored = load_file(path.with_suffix(".safetensors"))
    feed = {port.name: stored[f"inputs.{port.name}"] for port in theirs.get_inputs()}
    assert ports(ours.get_inputs()) == ports(theirs.get_inputs())
    names = [port.name for port in theirs.get_outputs()]
    for wanted in (None, names[::-2]):
        for got, want in zip(ours.run(wanted, feed), theirs.run(wanted, feed), strict=True):
            assert got.dtype == want.dtype
            assert_close(got * 1.0, want * 1.0, 2e-3 if want.dtype == np.float16 else 1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f2", "f8", "i8", "i4", "i1", "u1", "?"])
def test_each_type_and_description_is_onnxruntimes(dtype):
    fields = {"producer_name": "us", "domain": "a.b", "model_version": 3, "doc_string": "naïve"}
    model = identity(dtype, metadata={"names": "猫\ndog"}, **fields)
    ours, theirs = InferenceSession(model), onnxruntime.InferenceSession(model)
    assert ports(ours.get_inputs()) == ports(theirs.get_inputs())
    assert ports(ours.get_outputs()) == ports(theirs.get_outputs())
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    values = (np.arange(600).reshape(2, 20, 15).T % 90).astype(dtype)
    for given in (values, values.astype("f8"), values[:0], values.tolist()):
        (got,) = ours.run(["y"], {"x": given})
        assert got.dtype == dtype and np.array_equal(got, given)


def test_a_scalar_stays_one():
    for dtype in ("f4", "f2", "i8", "?"):
        (got,) = InferenceSession(identity(dtype, ())).run(None, {"x": 1})
        assert (got.shape, got.dtype, got) == ((), dtype, 1)


@pytest.mark.parametrize(
    ("dtype", "wanted", "feed", "kind", "words"),
    [
        ("u1", None, {"x": [256]}, errors.InvalidDataError, "'x' holds 256"),
        ("f2", None, {"x": [1e5]}, errors.InvalidDataError, "float16"),
        ("i8", None, {"x": [2.0**63]}, errors.InvalidDataError, "int64"),
        ("?", None, {"x": [2]}, errors.InvalidDataError, "bool"),
        ("f4", None, {"x": [[1]]}, errors.ShapeError, "shape"),
        ("f4", None, {"z": [1]}, errors.InvalidArgumentError, r"'z'.*\['x'\]"),
        ("f4", None, {}, errors.InvalidArgumentError, '"x"'),
        ("f4", ["z"], {"x": [1]}, errors.InvalidArgumentError, '"z"'),
    ],
)
def test_a_bad_run_is_named(dtype, wanted, feed, kind, words):
    with pytest.raises(kind, match=words):
        InferenceSession(identity(dtype, [None])).run(wanted, feed)


def test_a_bad_model_is_named():
    with pytest.raises(errors.ModelError, match="truncated"):
        InferenceSession(identity("f4")[:40])
    nodes = [helper.make_node("Nonesuch", ["x"], ["y"])]
    with pytest.raises(NotImplementedError, match="Nonesuch"):
        InferenceSession(onnx_model(nodes, [("x", "f4", [1])], [("y", "f4", [1])]))


def test_it_can_take_the_whole_modules_place():
    code = """
        import sys, inbounds.onnx
        sys.modules["onnxruntime"] = inbounds.onnx
        import onnxruntime as ort
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = ort.InferenceSession(sys.argv[1], options, providers=["CUDAExecutionProvider"])
        print(session.get_providers() == ort.get_available_providers())
    """
    assert python(code, FIXTURES[0]).stdout == "True\n"


def test_rapidocr_reads_the_same_text(monkeypatch):
    lines = ["Bounds checks stay on", "Invoice 2046-B"]
    photo = Image.new("RGB", (320, 96), "white")
    font = ImageFont.load_default(26)
    ImageDraw.Draw(photo).multiline_text((12, 10), "\n".join(lines), "black", font, spacing=16)
    settings = {"Det.limit_side_len": 96}
    want = rapidocr.RapidOCR(params=settings)(photo)

    def refuse(*_):
        raise AssertionError("onnxruntime ran")

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", refuse)
    models = Path(rapidocr.__file__).with_name("models")
    engine = rapidocr.RapidOCR(params=settings)
    # The configuration takes no objects unless it is told to.
    with omegaconf.flag_override(engine.cfg, "allow_objects", True):
        for stage in ("Det", "Cls", "Rec"):
            path = next(models.glob(f"*_{stage.lower()}_*.onnx"))
            engine.cfg[stage].session = InferenceSession(path)
    got = engine(photo)
    assert list(got.txts) == list(want.txts) == lines
    assert_close(got.scores, want.scores, 1e-3)
