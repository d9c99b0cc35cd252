"""torchvision's functions on our kernels, in another process, against its own in this one."""

import math
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import inbounds.compat
import pytest
import torch
from stand_ins import (
    assert_near,
    counted,
    random_boxes,
    random_rois,
    random_rotated,
    with_gradients,
)
from torchvision import ops

SIZE, SCALE = (3, 2), 0.5
POOLS = ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"]


def install():
    warnings.simplefilter("error")
    for _ in range(2):
        inbounds.compat.install(torchvision=True)
    warnings.resetwarnings()


def counting(function, *arguments):
    torch.manual_seed(0)
    with counted() as calls:
        return function(*arguments), calls


@pytest.fixture(scope="module")
def on_ours():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), install) as worker:
        yield lambda *call: worker.submit(counting, *call).result()


def pool(name, options):
    # torchvision's ps_roi_pool has a wrong gradient at the map's far edges.
    input, rois = (
        torch.randn(2, 12, *((60, 60) if name == "ps_roi_pool" else (13, 17))),
        random_rois(40),
    )
    return with_gradients(lambda own: getattr(ops, name)(own, rois, SIZE, SCALE, **options), input)


def argmax():
    input = torch.randn(2, 3, 13, 17).round()
    return torch.ops.torchvision.roi_pool(input, random_rois(40), SCALE, *SIZE)


def channel_mapping(name, *ratio):
    input = torch.randn(2, 12, 13, 17)
    return getattr(torch.ops.torchvision, name)(input, random_rois(9), SCALE, *SIZE, *ratio)


def convolve(count):
    def layer(input, offset, weight, bias=None, mask=None):
        return ops.deform_conv2d(input, offset, weight, bias, (2, 1), (1, 2), (1, 2), mask)

    shapes = [(2, 4, 7, 8), (2, 24, 4, 10), (6, 2, 3, 2), (6,), (2, 12, 4, 10)]
    return with_gradients(layer, *map(torch.randn, shapes[:count]))


def suppress():
    return [ops.batched_nms(random_boxes(300), torch.rand(300), torch.randint(3, (300,)), 0.3)]


def rotated_iou():
    a, b = (random_rotated(count) * torch.tensor([1, 1, 1, 1, 50]) for count in (30, 20))
    return [ops.box_iou(a, b, "cxcywhr")]


def autocast():
    input, rois = torch.randn(2, 3, 13, 17).bfloat16(), random_rois(9)
    with torch.autocast("cpu"):
        return [ops.roi_align(input.round(), rois.round(), 1, sampling_ratio=1)]


@pytest.mark.parametrize(
    ("call", "expected_calls"),
    [
        *(((pool, name, {}), {name: 2}) for name in POOLS if name != "roi_pool"),
        ((pool, "roi_pool", {}), {"roi_pool_with_indices": 1}),
        ((pool, "roi_align", {"aligned": True, "sampling_ratio": 2}), {"roi_align": 2}),
        ((pool, "ps_roi_align", {"sampling_ratio": 2}), {"ps_roi_align": 2}),
        ((argmax,), {"roi_pool_with_indices": 1}),
        ((channel_mapping, "ps_roi_pool"), {"ps_roi_pool": 1}),
        ((channel_mapping, "ps_roi_align", 2), {"ps_roi_align": 1}),
        *(((convolve, count), {"deform_conv2d": 2}) for count in (3, 4, 5)),
        ((suppress,), {"nms": 1}),
        ((rotated_iou,), {"box_iou_rotated": 1}),
        ((autocast,), {"roi_align": 1}),
    ],
)
def test_gives_what_torchvision_gives(on_ours, call, expected_calls):
    (found, calls), (expected, no_calls) = on_ours(*call), counting(*call)
    assert (calls, no_calls) == (expected_calls, {})
    assert [own.dtype for own in found] == [own.dtype for own in expected]
    assert_near(found, expected)


def with_invalid_rois(name):
    input, rois = torch.randn(2, 12, 13, 17), random_rois(8)
    faulty = rois.clone()
    faulty[0, 0], faulty[1, 0], faulty[2, 1], faulty[3, 4] = 1e6, -1, math.nan, math.inf
    function, is_valid = getattr(ops, name), (torch.arange(8) > 3).view(-1, 1, 1, 1)
    return (
        with_gradients(lambda own: function(own, faulty, SIZE, SCALE), input),
        with_gradients(lambda own: function(own, rois, SIZE, SCALE) * is_valid, input),
    )


@pytest.mark.parametrize("name", POOLS)
def test_invalid_rois_give_zeros_and_leave_the_others(on_ours, name):
    assert_near(*on_ours(with_invalid_rois, name)[0])


def batch_with_a_bad_box(bad):
    boxes = torch.tensor([[0, 0, 9, 9], [1, 1, 9, 9], [0, 0, bad, 5], [1, 1, 9, 9]])
    arguments = torch.tensor([0.9, 0.8, 0.75, 0.7]), torch.tensor([0, 0, 1, 1]), 0.5
    scripted = torch.jit.script(ops.batched_nms)(boxes.nan_to_num(1, 1), *arguments)
    return ops.batched_nms(boxes, *arguments).tolist(), scripted.tolist()


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_box_leaves_the_rest_of_a_batch(on_ours, bad):
    assert on_ours(batch_with_a_bad_box, bad)[0] == ([0, 3], [0, 2, 3])
