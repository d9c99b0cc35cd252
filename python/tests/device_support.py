"""Comparing the PyTorch device with the CPU."""

import torch
from torch.testing import assert_close

DEVICE = "inbounds"


def on_device(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def significant_strides(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def same(function, *inputs, **tolerances):
    """Checks the type, strides and values of a result."""
    want, got = function(*(x.clone() for x in inputs)), function(*(x.to(DEVICE) for x in inputs))
    assert got.device.type == DEVICE and significant_strides(got) == significant_strides(want)
    assert_close(got.cpu(), want, equal_nan=True, **tolerances)
