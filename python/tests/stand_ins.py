"""What the tests of `inbounds.compat` share."""

import contextlib
import importlib
import sys
from collections import Counter

import inbounds.compat
import pytest
import torch
from inbounds import _native

OPERATORS = [
    *("nms", "nms_rotated", "box_iou_rotated", "roi_align", "roi_align_rotated"),
    *(
        "roi_pool_with_indices",
        "ps_roi_align",
        "ps_roi_pool",
        "deform_conv2d",
        "deformable_attention",
    ),
]


def import_on_stand_ins(name):
    """Imports a module, and takes the hook away, as other tests need the real pydensecrf."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "meta_path", list(sys.meta_path))
        for loaded in [own for own in sys.modules if own.startswith("pydensecrf")]:
            patch.delitem(sys.modules, loaded)
        inbounds.compat.install()
        return importlib.import_module(name)


@contextlib.contextmanager
def counted():
    """Counts the calls of each of the library's operators."""
    calls = Counter()

    def counting(name, function):
        def call(*args, **kwargs):
            calls[name] += 1
            return function(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in OPERATORS:
            patch.setattr(_native, name, counting(name, getattr(_native, name)))
        yield calls


def with_gradients(function, *inputs, dtype=torch.float32):
    """The result, and each input's gradient from an uneven one of the result."""
    inputs = [own.detach().to(dtype).requires_grad_() for own in inputs]
    output = function(*inputs)
    upstream = torch.arange(output.numel()).mul(1.3).sin().view(output.shape).to(output)
    return [output.detach(), *torch.autograd.grad(output, inputs, upstream)]


def assert_near(found, expected):
    """Each float lies within 10⁻⁴ × max(1, the largest expected), as in the operator cases."""
    for ours, theirs in zip(found, expected, strict=True):
        scale = max(1, theirs.abs().max().item()) if theirs.numel() else 1
        torch.testing.assert_close(ours.double(), theirs.double(), rtol=0, atol=1e-4 * scale)


def assert_same_function(ours, oracle, *inputs):
    assert_near(with_gradients(ours, *inputs), with_gradients(oracle, *inputs, dtype=torch.float64))


def random_boxes(count):
    """Boxes of many sizes, in and around a photo of 34 × 26."""
    corners = torch.rand(count, 2) * 50 - 15
    return torch.cat([corners, corners + torch.rand(count, 2) ** 2 * 60 + 0.01], 1)


def random_rois(count):
    return torch.cat([torch.randint(2, (count, 1)), random_boxes(count)], 1)


def random_rotated(count):
    return torch.cat(
        [
            torch.rand(count, 2) * 30,
            torch.rand(count, 2) ** 2 * 30 + 0.01,
            torch.randn(count, 1) * 3,
        ],
        1,
    )
