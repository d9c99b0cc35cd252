"""The operators for PyTorch. `test_cases.py` has their results at the edges."""

import inspect
import re
from pathlib import Path

import inbounds
import pytest
import torch
import torchvision
from inbounds.torch import ops
from support import assert_close, python

SIX = ["nms", "roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool", "deform_conv2d"]
ANGLES = {"angle_unit": "degrees", "angle_direction": "clockwise"}


def arguments(name):
    """Those that can have a gradient want one."""
    torch.manual_seed(5)

    def leaf(*shape):
        return torch.rand(shape).requires_grad_()

    corners = torch.rand(9, 2) * 12
    boxes = torch.cat([corners, corners + 3 + torch.rand(9, 2) * 5], 1)
    rotated = torch.cat([boxes, torch.rand(9, 1) * 90], 1)
    pooling = {"input": leaf(2, 12, 13, 15), "boxes": [boxes[:4], boxes[4:]]}
    pooling |= {"output_size": (3, 2), "spatial_scale": 0.5}
    return {
        "nms": {"boxes": boxes, "scores": torch.rand(9), "iou_threshold": 0.1},
        "nms_rotated": {"boxes": rotated, "scores": torch.rand(9), "iou_threshold": 0.2, **ANGLES},
        "box_iou_rotated": {"boxes1": rotated, "boxes2": rotated[:4], **ANGLES},
        "roi_align_rotated": pooling | {"boxes": [rotated[:4], rotated[4:]], **ANGLES},
        "deform_conv2d": {
            "input": leaf(2, 6, 7, 9),
            "offset": leaf(2, 36, 4, 7),
            "weight": leaf(4, 3, 3, 2),
            "bias": leaf(4),
            "mask": leaf(2, 18, 4, 7),
            "stride": (2, 1),
            "padding": (1, 0),
            "dilation": (1, 2),
        },
        "deformable_attention": {
            "value": leaf(2, 41, 3, 5),
            "level_sizes": [[5, 7], [3, 2]],
            "locations": leaf(2, 4, 3, 2, 3, 2),
            "weights": leaf(2, 4, 3, 2, 3),
        },
        "dense_crf": {
            "logits": leaf(1, 3, 7, 9),
            "image": torch.rand(1, 3, 7, 9) * 9,
            "spatial_weights": leaf(3, 3),
            "bilateral_weights": leaf(3, 3),
            "compatibility": leaf(3, 3),
            "iterations": 2,
        },
    }.get(name, pooling)


def results(operator, given):
    """The output, and then each gradient from a random upstream one."""
    output = operator(**given)
    leaves = [own for own in given.values() if getattr(own, "requires_grad", False)]
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return [output.detach(), *(torch.autograd.grad(output, leaves, upstream) if leaves else [])]


def changed(given, change):
    def one(own):
        is_tensor = isinstance(own, torch.Tensor)
        return change(own.detach()).requires_grad_(own.requires_grad) if is_tensor else own

    return {name: one(own) for name, own in given.items()}


@pytest.mark.parametrize("name", SIX)
def test_torchvisions_signature_and_results(name):
    ours, theirs = getattr(ops, name), getattr(torchvision.ops, name)
    signatures = [inspect.signature(own).parameters.values() for own in (ours, theirs)]
    own, want = [[(p.name, p.default) for p in s if p.kind != p.KEYWORD_ONLY] for s in signatures]
    assert own == want
    given = arguments(name)
    for got, want in zip(results(ours, given), results(theirs, given), strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want)


@pytest.mark.parametrize("name", ops.__all__)
def test_opcheck(name, monkeypatch):
    class Checked:
        def __getattr__(self, own):
            return lambda *values: torch.library.opcheck(getattr(torch.ops.inbounds, own), values)

    monkeypatch.setattr(ops, "_ops", Checked())
    verdicts = getattr(ops, name)(**arguments(name))
    assert len(verdicts) >= 4 and set(verdicts.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", ops.__all__)
def test_results_repeat_bit_for_bit_whatever_the_strides(name):
    given = arguments(name)
    strided = changed(given, lambda own: torch.stack([own, own], -1)[..., 1])
    first, second = results(getattr(ops, name), given), results(getattr(ops, name), strided)
    assert all(torch.equal(*both) for both in zip(first, second, strict=True))


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ops.__all__)
def test_half_types_under_autocast(name, half):
    given = arguments(name)
    first = next(iter(given))
    given |= changed({first: given[first]}, lambda own: own.to(half))
    with torch.autocast("cpu", half):
        gots = results(getattr(ops, name), given)
    wants = results(getattr(ops, name), changed(given, torch.Tensor.float))
    assert gots[0].dtype == (torch.int64 if name.startswith("nms") else half)
    for got, want in zip(gots, wants, strict=True):
        assert_close(got.float(), want.float(), 2 * torch.finfo(half).eps)


def test_a_result_is_on_its_inputs_device():
    given = changed(arguments("deform_conv2d"), lambda own: own.to("meta"))
    output = ops.deform_conv2d(**given)
    assert (output.device.type, output.shape) == ("meta", (2, 4, 4, 7))


def test_a_compiled_function_has_one_graph_and_the_same_gradient():
    given = arguments("roi_align")
    compiled = torch.compile(ops.roi_align, backend="aot_eager", fullgraph=True)
    assert all(map(torch.equal, results(compiled, given), results(ops.roi_align, given)))


def test_the_map_may_change_in_place_after_roi_align():
    given = arguments("roi_align")
    features = given["input"] * 1
    output = ops.roi_align(**given | {"input": features})
    features.relu_()
    output.sum().backward()
    assert given["input"].grad.sum().item() == pytest.approx(output.numel())


def test_an_images_index_survives_half_boxes():
    features = torch.arange(300.0).reshape(300, 1, 1, 1)
    boxes = [torch.zeros(1, 4, dtype=torch.bfloat16)] * 300
    assert torch.equal(ops.roi_pool(features, boxes, 1), features)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("place", ["cpu", "inbounds"])
@pytest.mark.parametrize(("column", "value"), [(0, 0.5), (2, torch.inf)])
@pytest.mark.parametrize("name", [name for name in ops.__all__ if "roi_" in name])
def test_strict_makes_an_invalid_roi_an_error_of_its_call(name, column, value, place):
    given = changed(arguments(name), lambda own: own.to(place))
    rois = torch.nn.functional.pad(given.pop("boxes")[0], (1, 0))
    operator = getattr(ops, name)
    operator(**given, boxes=rois.to(place), strict=True).sum().backward()
    assert given["input"].grad.any()
    rois[1, column] = value
    assert not operator(**given, boxes=rois.to(place))[1].any()
    with pytest.raises(inbounds.errors.InvalidDataError, match=f"{name}: row 1 of rois"):
        operator(**given, boxes=rois.to(place), strict=True)


def test_what_has_no_gradient_says_so():
    given = arguments("box_iou_rotated")
    given["boxes1"].requires_grad_()
    with pytest.raises(NotImplementedError, match="box_iou_rotated has no gradient"):
        ops.box_iou_rotated(**given).sum().backward()
    given = arguments("roi_align")
    loss = ops.roi_align(**given).square().sum()
    (gradient,) = torch.autograd.grad(loss, given["input"], create_graph=True)
    with pytest.raises(NotImplementedError, match="roi_align_backward has no gradient"):
        gradient.sum().backward()


def test_forward_mode_is_refused():
    given = changed(arguments("roi_align"), torch.Tensor.clone)
    features = given.pop("input").detach()
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(lambda own: ops.roi_align(own, **given), (features,), (features,))


@pytest.mark.parametrize(
    "name", ["roi_align", "deform_conv2d", "deformable_attention", "dense_crf"]
)
def test_an_overflow_of_loss_scaling_reaches_the_gradient(name):
    given = arguments(name)
    (getattr(ops, name)(**given).sum() * torch.inf).backward()
    assert not next(iter(given.values())).grad.isfinite().all()


def test_the_operators_outlast_exit_handlers():
    code = """
        import atexit
        atexit.register(lambda: print(ops.nms(torch.ones(1, 4), torch.ones(1), 0.5).item()))
        import torch
        from inbounds.torch import ops
    """
    assert python(code).stdout == "0\n"


def test_a_double_that_does_not_fit_is_an_error():
    with pytest.raises(inbounds.errors.InvalidDataError, match="input holds"):
        ops.roi_pool(torch.full((1, 1, 2, 2), 1e60, dtype=torch.float64), torch.zeros(1, 5), 1)


def test_private_functions_of_pytorchs_are_used_in_one_module_only():
    paths = Path(inbounds.__file__).parent.rglob("*.py")
    sources = [path.read_text("utf-8") for path in paths if path.name != "_private.py"]
    assert re.findall(r"(?<![\w.])torch(?:\.[a-z]\w*)*\._[a-zA-Z]\w*", "".join(sources)) == []
