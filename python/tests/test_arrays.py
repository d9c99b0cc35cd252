"""What an argument may be."""

import numpy as np
import pytest
import torch
import torchvision
from inbounds import errors, ops
from support import assert_close

RANDOM = np.random.default_rng(3)
MAP = RANDOM.integers(0, 100, (2, 3, 11, 13))
ROIS = np.array([[0, 1, 2, 9, 8], [1, 0, 0, 12, 5], [1, 3, 3, 4, 10]])
WANT = torchvision.ops.roi_align(torch.tensor(MAP * 1.0), torch.tensor(ROIS * 1.0), (3, 2))


def unaligned(array):
    return np.frombuffer(b"\0" + array.astype("f4").tobytes(), "f4", offset=1).reshape(array.shape)


FORMS = {
    **{
        name: lambda own, name=name: own.astype(name)
        for name in ["f2", "f8", ">f4", "i1", "u1", ">i2", "u8"]
    },
    "longdouble": lambda own: own.astype(np.longdouble),
    "fortran": lambda own: np.asfortranarray(own, "f4"),
    "reversed": lambda own: own.astype("f4")[..., ::-1].copy()[..., ::-1],
    "stepped": lambda own: own.astype("f4").repeat(2, -1)[..., ::2],
    "unaligned and read-only": unaligned,
    "lists": np.ndarray.tolist,
    "tensors": torch.tensor,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_strides_and_type(form):
    assert_close(ops.roi_align(FORMS[form](MAP), FORMS[form](ROIS), (3, 2)), WANT)


def test_a_broadcast_array_and_options_from_numpy():
    ones = np.broadcast_to(np.float32(1), MAP.shape)
    got = ops.roi_align(ones, ROIS, np.array([3, 2]), np.float32(1), np.int64(2), np.True_)
    assert_close(got, np.ones(WANT.shape))
    assert got.flags.writeable and got.flags.c_contiguous


def test_box_iou_is_torchvisions():
    a, b = (np.sort(RANDOM.uniform(0, 9, (n, 2, 2)), 1).reshape(n, 4) for n in (7, 5))
    assert_close(ops.box_iou(a, b), torchvision.ops.box_iou(torch.tensor(a), torch.tensor(b)))


def test_empty_lists_are_no_boxes():
    assert ops.nms([], [], 0.5, classes=[]).shape == (0,)
    assert ops.box_iou([], [[0, 0, 1, 1]]).shape == (0, 1)
    assert ops.roi_pool(MAP, [], 2).shape == (0, 3, 2, 2)


def test_the_rule_of_yolo_lets_a_dropped_box_suppress():
    boxes = [[x, 0, 10, 10, 0] for x in (0, 3, 6)]
    angles = {"angle_unit": "radians", "angle_direction": "clockwise"}
    assert ops.nms_rotated(boxes, [3, 2, 1], 0.5, **angles).tolist() == [0, 2]
    assert ops.nms_rotated(boxes, [3, 2, 1], 0.5, **angles, fast=True).tolist() == [0]


BOX = [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("call", "kinds", "words"),
    [
        (lambda: ops.nms([[0, 0, 1e39, 1]], [1], 0.5), "InvalidData Value", r"boxes holds 1e\+39"),
        (lambda: ops.nms(BOX, [1], 0.5, classes=[2**31]), "InvalidData Value", "2147483648"),
        (lambda: ops.nms(BOX, [1], 0.5, classes=[2**64 - 1]), "InvalidData Value", "fit int32"),
        (lambda: ops.nms(BOX, [1], 0.5, classes=[1.5]), "InvalidData Value", "classes holds 1.5"),
        (lambda: ops.nms(BOX, [1], 0.5, classes=[np.nan]), "InvalidData Value", "nan"),
        (lambda: ops.nms(BOX, [2**24 + 1], 0.5), "InvalidData Value", "16777217"),
        (lambda: ops.nms(BOX, [1j], 0.5), "DType Type", "scores .* complex128"),
        (lambda: ops.nms(BOX, None, 0.5), "DType Type", "scores .* NoneType"),
        (lambda: ops.nms([[0, 0, 1, 1], [0]], [1, 1], 0.5), "Shape Value", "boxes is no array"),
        (lambda: ops.nms(BOX, [1, 2], 0.5), "Shape Value", "nms"),
        (lambda: ops.nms(BOX, [1], np.nan), "InvalidArgument Value", "NaN"),
        (lambda: ops.nms(BOX, [1], 0.5, overlap="x"), "InvalidArgument Value", "union.*smaller"),
        (lambda: ops.roi_pool(MAP, ROIS, -2), "InvalidArgument Value", "output_size is -2"),
        (lambda: ops.roi_pool(MAP, ROIS, 2.5), "DType Type", "output_size .* 2.5"),
        (lambda: ops.roi_pool(MAP, ROIS, (1, 2, 3)), "InvalidArgument Value", "one number or two"),
        (lambda: ops.roi_align(MAP, ROIS, 2, 1, -1), "InvalidArgument Value", "-1, .* or None"),
        (lambda: ops.roi_pool(MAP, ROIS, 10**6), "TooLarge Value", "roi_pool"),
        (lambda: ops.roi_pool(MAP, [[7, *BOX[0]]], 2, strict=True), "InvalidData Value", "row"),
        (
            lambda: ops.roi_pool(np.broadcast_to(0.0, (1, 1, 2**20, 2**20)), ROIS, 2),
            "TooLarge Value",
            "input has shape",
        ),
    ],
)
def test_a_bad_argument_is_named(call, kinds, words):
    own, built_in = kinds.split()
    with pytest.raises(getattr(errors, f"{own}Error"), match=words) as raised:
        call()
    assert isinstance(raised.value, {"Value": ValueError, "Type": TypeError}[built_in])
    assert ops.nms(BOX, [1], 0.5).tolist() == [0]
