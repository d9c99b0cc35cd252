"""The conformance cases, through NumPy and through PyTorch."""

import json

import inbounds
import inbounds.torch
import numpy as np
import pytest
import torch
from safetensors import safe_open
from support import ROOT, assert_close

NUMPY = [name for name in inbounds.ops.__all__ if name.islower() and name != "box_iou"]
RENAMED = {"a": "boxes1", "b": "boxes2"}
RESULTS = {"nms": "keep", "nms_rotated": "keep", "box_iou_rotated": "iou"}


class Case:
    def __init__(self, path):
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self.name, self.op = f"{path.parent.name}/{path.stem}", metadata["op"]
        self.params = {k: v for k, v in json.loads(metadata["params"]).items() if v is not None}
        self.tolerance = float(metadata.get("tolerance", 1e-4))
        self.is_refused = "refused" in metadata
        self.inputs = {RENAMED.get(k[3:], k[3:]): v for k, v in tensors.items() if k[:3] == "in."}
        self.upstream = self.inputs.pop("grad_output", None)
        self.wants = {k[5:]: v for k, v in tensors.items() if k[:5] == "want."}

    def check(self, got, name=None):
        want = self.wants[name or RESULTS.get(self.op, "output")]
        assert_close(got, want, self.tolerance if want.dtype.kind == "f" else 0)


def cases(operators):
    found = [sorted((ROOT / "tests/cases" / name).glob("*.safetensors")) for name in operators]
    assert all(found)
    return [Case(path) for paths in found for path in paths]


# Options that torchvision's signatures lack.
DEFAULTS = {"overlap": "union", "mode": "max", "pad_ratio": 0}
FOR_TORCH = [
    case
    for case in cases(inbounds.torch.ops.__all__)
    if all(case.params.get(name, value) == value for name, value in DEFAULTS.items())
]


@pytest.mark.parametrize("case", cases(NUMPY), ids=lambda case: case.name)
def test_numpy(case):
    got = getattr(inbounds.ops, case.op)(**case.inputs, **case.params)
    assert got.dtype == (np.int64 if case.op.startswith("nms") else np.float32)
    case.check(got)


@pytest.mark.parametrize("case", FOR_TORCH, ids=lambda case: case.name)
def test_torch(case):
    inputs = {
        "boxes" if name == "rois" else name: torch.tensor(
            array, requires_grad=f"grad_{name}" in case.wants
        )
        for name, array in case.inputs.items()
    }
    params = {name: value for name, value in case.params.items() if name not in DEFAULTS}
    operator = getattr(inbounds.torch.ops, case.op)
    if case.is_refused:
        with pytest.raises(inbounds.errors.ShapeError, match=case.op):
            operator(**inputs, **params)
        return
    output = operator(**inputs, **params)
    case.check(output.detach())
    if case.upstream is not None:
        output.backward(torch.tensor(case.upstream))
    for name in (name for name in case.wants if name.startswith("grad_")):
        case.check(inputs[name[5:]].grad, name)
