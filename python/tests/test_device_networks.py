"""The layers, losses and optimisers of the PyTorch device, against the CPU's, with no fallback."""

import copy
from functools import partial

import inbounds.torch
import pytest
import torch
import torchvision
from inbounds import _native
from inbounds.torch import ops
from stand_ins import assert_near, import_on_stand_ins, random_boxes, random_rois, with_gradients
from torch import nn
from torch.nn import functional as F

DEVICE = "inbounds"


pytestmark = pytest.mark.usefixtures("device")


def assert_same(function, *shapes):
    inputs = [torch.randn(shape) for shape in shapes]
    found = with_gradients(function, *[own.to(DEVICE) for own in inputs])
    assert all(own.device.type == DEVICE for own in found)
    assert_near([own.cpu() for own in found], with_gradients(function, *inputs))


def labels(like, *shape):
    """Of 5 classes, with some to ignore."""
    own = torch.arange(torch.Size(shape).numel()).view(shape) * 3 % 7
    return own.masked_fill(own > 4, -100).to(like.device)


def hiding(like):
    return (torch.arange(35).view(5, 7) % 3 > 0).to(like.device)


def batch_norm(training, x, weight, bias):
    mean, variance = x.new_full([3], 0.5), x.new_full([3], 2.0)
    output = F.batch_norm(x, mean, variance, weight, bias, training, 0.3)
    return output + (mean * 3 + variance)[:, None, None]


PHOTOS = (2, 3, 11, 14)
HEADS = [(2, 4, 5, 6), (2, 4, 7, 6), (2, 4, 7, 3)]
LAYERS = {
    "conv1d": (partial(F.conv1d, stride=2, padding=2, dilation=3), (2, 3, 17), (4, 3, 2), (4,)),
    "conv2d": (partial(F.conv2d, stride=(2, 1), padding=1, groups=3), PHOTOS, (6, 1, 3, 2), (6,)),
    "transposed": (partial(F.conv_transpose2d, stride=2, output_padding=1), PHOTOS, (3, 2, 3, 3)),
    "conv3d": (
        partial(F.conv3d, stride=(2, 1, 1), padding=1, dilation=(2, 1, 1), groups=2),
        *[(2, 4, 8, 3, 5), (6, 2, 3, 2, 1), (6,)],
    ),
    "transposed3d": (
        partial(F.conv_transpose3d, stride=2, padding=1, output_padding=1),
        *[(2, 3, 4, 3, 2), (3, 2, 3, 2, 3), (2,)],
    ),
    "pools3d": (lambda x: F.max_pool3d(x, 3, 2, 1) + F.avg_pool3d(x, 3, 2, 1), (2, 3, 5, 6, 7)),
    "linear": (F.linear, (2, 5, 7), (4, 7), (4,)),
    "baddbmm": (
        lambda c, a, b: torch.baddbmm(c, a.mT, b, beta=0.5, alpha=-2),
        *[(3, 1), (2, 7, 3), (2, 7, 5)],
    ),
    "addmv": (torch.addmv, (3,), (3, 7), (7,)),
    "batch_norm": (partial(batch_norm, True), PHOTOS, (3,), (3,)),
    "frozen_norm": (partial(batch_norm, False), PHOTOS, (3,), (3,)),
    "empty_batch": (partial(batch_norm, True), (0, 3, 4, 5), (3,), (3,)),
    "layer_norm": (
        lambda x, *own: F.layer_norm(x, [11, 14], *own, -0.1),
        PHOTOS,
        (11, 14),
        (11, 14),
    ),
    "group_norm": (lambda x, *own: F.group_norm(x, 2, *own, 0.1), (3, 6, 5), (6,), (6,)),
    "softmax": (lambda x: x.softmax(1) + x.log_softmax(-2), PHOTOS),
    "prelu": (F.prelu, PHOTOS, (3,)),
    "attention": (F.scaled_dot_product_attention, *HEADS, (5, 7)),
    "masked": (lambda *own: F.scaled_dot_product_attention(*own, hiding(own[0])), *HEADS),
    "shared_heads": (
        partial(F.scaled_dot_product_attention, is_causal=True, enable_gqa=True),
        *[(2, 4, 5, 6), (2, 2, 7, 6), (2, 2, 7, 3)],
    ),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), PHOTOS),
    "avg_pool": (lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), PHOTOS),
    "divisor": (lambda x: F.avg_pool2d(x, (4, 3), 3, 1, True, divisor_override=5), PHOTOS),
    "adaptive": (lambda x: F.adaptive_avg_pool2d(x, 4) + F.adaptive_max_pool2d(x, 4), PHOTOS),
    "nearest": (partial(F.interpolate, size=(26, 9)), PHOTOS),
    "bilinear": (partial(F.interpolate, scale_factor=1.7, mode="bilinear"), PHOTOS),
    "bicubic": (partial(F.interpolate, size=(5, 19), mode="bicubic", align_corners=True), PHOTOS),
    "antialias": (partial(F.interpolate, size=(4, 5), mode="bilinear", antialias=True), PHOTOS),
    "grid_sample": (partial(F.grid_sample, align_corners=False), PHOTOS, (2, 4, 5, 2)),
    "embedding": (lambda x: F.embedding(labels(x, 3, 4).clamp_min(0), x, 3), (5, 3)),
    "cross_entropy": (lambda x: F.cross_entropy(x, labels(x, 9), label_smoothing=0.1), (9, 5)),
    "pixel_loss": (
        lambda x: F.cross_entropy(x, labels(x, 2, 3, 4), torch.arange(5.0).to(x)),
        (2, 5, 3, 4),
    ),
    "distances": (
        lambda *own: F.mse_loss(*own) + F.huber_loss(*own, "sum", 0.4) + F.smooth_l1_loss(*own),
        *[(9, 5)] * 2,
    ),
    "logistic": (lambda x, t: F.binary_cross_entropy_with_logits(x * 30, t), (9, 5), (9, 5)),
    "binary": (lambda x, t: F.binary_cross_entropy(x.sigmoid(), t.sigmoid()), (9, 5), (9, 5)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    assert_same(*LAYERS[name])


def test_channels_last_passes_through_a_network():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)]
    model, x = nn.Sequential(*layers), torch.randn(PHOTOS).to(memory_format=torch.channels_last)
    expected, found = model(x), model.to(DEVICE)(x.to(DEVICE))
    assert found.stride() == expected.stride()
    assert_near([found.cpu()], [expected])


def test_products_of_integers_are_exact():
    a, b = torch.randint(-9000, 9000, (3, 7)), torch.randint(-9000, 9000, (7, 5))
    assert torch.equal((a.to(DEVICE) @ b.to(DEVICE)).cpu(), a @ b)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("norm_first", [False, True])
def test_transformer_layers_predict(mode, norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 12, 0.0, batch_first=True, norm_first=norm_first)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=not norm_first)
    x, padding = torch.randn(2, 5, 8), torch.arange(5) > torch.tensor([[4], [2]])

    def run(model, x, padding):
        attended = model.layers[0].self_attn(x, x, x, padding)
        return [model(x, src_key_padding_mask=padding), *attended]

    expected = run(encoder, x, padding)
    encoder.to(DEVICE).eval()
    with mode():
        found = run(encoder, x.to(DEVICE), padding.to(DEVICE))
    assert_near([own.cpu() for own in found], expected)


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        (lambda x, y: F.cross_entropy(x, y + 7), IndexError, "nll_loss.*: Target 11 "),
        (lambda x, y: F.nll_loss(x[..., None], y[:, None] - 3), IndexError, "Target -3 "),
        (lambda x, y: F.embedding(y * 2, x), IndexError, "embedding: index 8 "),
        (
            lambda x, y: F.binary_cross_entropy(x * 0 + 1.5, x.sigmoid()),
            RuntimeError,
            "binary_cross_entropy: .* input .* 1.5",
        ),
    ],
)
def test_a_value_out_of_range_is_named_and_the_next_step_runs(bad, error, words):
    def train(model, x, y):
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)
        for _ in range(2):
            if x.device.type == DEVICE:
                with pytest.raises(error, match=words):
                    bad(model(x), y)
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        return [own.detach().cpu() for own in model.parameters()]

    model, x, y = nn.Linear(3, 5), torch.randn(4, 3), torch.tensor([0, 4, 2, 1])
    found = train(copy.deepcopy(model).to(DEVICE), x.to(DEVICE), y.to(DEVICE))
    assert_near(found, train(model, x, y))


@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.SGD, {}),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.2}),
        (
            torch.optim.SGD,
            {"momentum": 0.5, "dampening": 0.3, "weight_decay": 0.2, "maximize": True},
        ),
        (torch.optim.Adam, {"weight_decay": 0.2, "maximize": True}),
        (torch.optim.AdamW, {"weight_decay": 0.2, "betas": (0.8, 0.5), "amsgrad": True}),
    ],
)
def test_optimizer(optimizer, options, fused):
    def train(device, fused):
        torch.manual_seed(1)
        weights = [torch.randn(shape).to(device).requires_grad_() for shape in [(3, 7), (), (5,)]]
        own = optimizer(weights, 0.1, fused=fused, **options)
        for _ in range(4):
            for weight in weights:
                weight.grad = torch.randn(weight.shape).to(device)
            own.step()
        return [weight.detach().cpu() for weight in weights]

    assert_near(train(DEVICE, fused), train("cpu", None))


@pytest.mark.parametrize(
    ("dtype", "is_half"), [(torch.float16, True), (torch.bfloat16, False), (None, False)]
)
def test_autocast_chooses_the_precision_of_both_passes(monkeypatch, dtype, is_half):
    calls = []

    def recording(name, function, *arguments, **named):
        calls.append((name, named.get("half", arguments[-1])))
        return function(*arguments, **named)

    for name in "convolution", "convolution_backward", "product", "attention":
        monkeypatch.setattr(_native, name, partial(recording, name, getattr(_native, name)))
    layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Linear(12, 6)).to(DEVICE)
    with torch.autocast(DEVICE, dtype, enabled=dtype is not None):
        tokens = layers(torch.randn(PHOTOS).to(DEVICE, dtype))
        output = F.scaled_dot_product_attention(tokens, tokens, tokens)
    assert output.dtype == torch.float32
    output.square().sum().backward()
    forward, backward = ["convolution", "product", "attention"], ["attention", "product", "product"]
    assert calls == [(name, is_half) for name in [*forward, *backward, "convolution_backward"]]
    layers(torch.randn(PHOTOS).to(DEVICE))
    assert calls[-1] == ("product", False)


@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize("optimizer", [partial(torch.optim.SGD, momentum=0.9), torch.optim.AdamW])
def test_the_loss_scaler_skips_steps_that_overflow(optimizer, fused):
    def train(device, fused):
        torch.manual_seed(1)
        model, scales = nn.Linear(3, 2).to(device), []
        own = optimizer(model.parameters(), 0.1, fused=fused)
        scaler = torch.amp.GradScaler(device, 1024.0, growth_interval=2)
        for factor in [torch.inf, 1, 1, torch.nan, 1]:
            own.zero_grad()
            scaler.scale(model(torch.randn(4, 3).to(device)).square().sum() * factor).backward()
            scaler.step(own)
            scaler.update()
            scales.append(scaler.get_scale())
        assert scales == [512, 512, 1024, 512, 512]
        return [weight.detach().cpu() for weight in model.parameters()]

    assert_near(train(DEVICE, fused), train("cpu", None))


@pytest.fixture
def resident(monkeypatch):
    def refuse(tensor):
        assert tensor.is_cpu, "a tensor of the device went through the host"
        return original(tensor)

    original = inbounds.torch._host.array
    monkeypatch.setattr(inbounds.torch._host, "array", refuse)


@pytest.mark.parametrize("module", [torchvision.ops, ops])
@pytest.mark.parametrize("name", ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"])
def test_region_operators_stay_on_the_device(resident, module, name):
    rois = random_rois(9)

    def pool(x):
        # torchvision's own gradient of `ps_roi_pool` is not that of its forward pass.
        return getattr(ops if x.is_cpu else module, name)(x, rois.to(x), (2, 3), 0.5)

    assert_same(pool, (2, 12, 13, 17))


@pytest.mark.parametrize("module", [torchvision.ops, ops])
@pytest.mark.parametrize("name", ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"])
@pytest.mark.parametrize("image", [2, -1, torch.nan])
def test_a_roi_of_no_image_is_an_index_error(module, name, image):
    x, rois = torch.ones(2, 4, 5, 5, device=DEVICE), torch.tensor([[1.0, 0, 0, 3, 3]] * 2)
    rois[1, 0] = image
    with pytest.raises(IndexError, match=f"{name}: ROI 1 has image index {image},"):
        getattr(module, name)(x, rois.to(DEVICE), 2)
    assert getattr(module, name)(x, rois[:1].to(DEVICE), 2).mean().item() == pytest.approx(1)


def test_other_compiled_operators_stay_on_the_device(resident):
    shapes = (2, 4, 7, 9), (2, 12, 6, 7), (3, 4, 2, 3), (3,), (2, 6, 6, 7)
    assert_same(lambda *own: torchvision.ops.deform_conv2d(*own[:4], mask=own[4]), *shapes)
    boxes, scores, classes = random_boxes(60), torch.rand(60), torch.randint(3, (60,))
    expected = torchvision.ops.batched_nms(boxes + 20, scores, classes, 0.3).tolist()
    boxes, scores, classes = (own.to(DEVICE) for own in (boxes + 20, scores, classes))
    assert torchvision.ops.batched_nms(boxes, scores, classes, 0.3).tolist() == expected
    assert ops.nms(boxes, scores, 0.3, classes=classes).tolist() == expected


def test_mmcv_stays_on_the_device(resident):
    mmcv, rois = import_on_stand_ins("mmcv.ops"), random_rois(9)
    assert_same(lambda x: mmcv.roi_align(x, rois.to(x), 3, 0.5), (2, 3, 13, 17))
    boxes, scores = random_boxes(60), torch.rand(60)
    _, keep = mmcv.nms(boxes.to(DEVICE), scores.to(DEVICE), 0.3, 1)
    assert keep.tolist() == mmcv.nms(boxes, scores, 0.3, 1)[1].tolist()
