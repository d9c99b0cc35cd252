"""What the tests share."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
RELEASED = ROOT / "tests/train/files/released"
# Only a hang reaches it.
PATIENCE = 120


def assert_close(got, want, tolerance=1e-4):
    """The rule of the conformance cases."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max(initial=1))


def python(code, *arguments, status=0, **options):
    """Runs a program in a fresh interpreter, and gives the finished process."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def onnx_model(nodes, inputs, outputs, constants=(), **fields):
    """A model's bytes. A port is a name, a NumPy type and a shape."""

    def ports(own):
        element = helper.np_dtype_to_tensor_dtype
        return [helper.make_tensor_value_info(n, element(np.dtype(t)), s) for n, t, s in own]

    stored = [numpy_helper.from_array(array, name) for name, array in dict(constants).items()]
    graph = helper.make_graph(nodes, "main", ports(inputs), ports(outputs), stored, "a graph")
    metadata = fields.pop("metadata", {})
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8, **fields)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()
