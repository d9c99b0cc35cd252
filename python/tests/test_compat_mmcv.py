"""Each function of `mmcv._ext`, through mmcv's own wrappers, against its definition in f64."""

import itertools
import math
import warnings

import pytest
import shapely.affinity
import torch
import torch.nn.functional as F
import torchvision
from inbounds import errors
from stand_ins import (
    assert_near,
    assert_same_function,
    counted,
    import_on_stand_ins,
    random_boxes,
    random_rois,
    random_rotated,
    with_gradients,
)

SIZE, SCALE = (3, 2), 0.5
NAN, INF = math.nan, math.inf
LEVELS, STARTS = torch.tensor([[5, 4], [2, 3]]), torch.tensor([0, 20])


@pytest.fixture
def ops():
    module = import_on_stand_ins("mmcv.ops")
    torch.manual_seed(0)
    return module


def feature_map():
    return torch.randn(2, 3, 13, 17)


def sampled(input, roi, ratio, aligned):
    """The samples of a box given as image, cx, cy, w, h and a clockwise angle, by bin."""
    image, *box, angle = roi
    x, y, *sides = (value * SCALE for value in box)
    width, height = (side if aligned else max(side, 1) for side in sides)
    counts = [
        ratio or math.ceil(side / bins) for side, bins in zip((height, width), SIZE, strict=True)
    ]
    v, u = (
        ((torch.arange(bins * each).double() + 0.5) / (bins * each) - 0.5) * side
        for bins, each, side in zip(SIZE, counts, (height, width), strict=True)
    )
    cos, sin, v = math.cos(angle), math.sin(angle), v[:, None]
    places = torch.stack([x + u * cos - v * sin, y + u * sin + v * cos], 2) - aligned / 2
    cells = torch.tensor(input.shape[:1:-1])
    grid = 2 * places[None] / (cells - 1) - 1
    values = F.grid_sample(input[int(image), None], grid, "bilinear", "border", True)[0]
    values = values * ((places >= -1) & (places <= cells)).all(2)
    return values.view(-1, SIZE[0], counts[0], SIZE[1], counts[1]).transpose(2, 3).flatten(3)


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(ops, mode, aligned, ratio):
    rois = random_rois(40)

    def oracle(input):
        all_samples = []
        for image, x1, y1, x2, y2 in rois.tolist():
            width, height = (
                side if aligned else max(side, 1 / SCALE) for side in (x2 - x1, y2 - y1)
            )
            roi = [image, x1 + width / 2, y1 + height / 2, width, height, 0]
            all_samples.append(sampled(input, roi, ratio, aligned))
        return torch.stack([own.mean(3) if mode == "avg" else own.max(3)[0] for own in all_samples])

    layer = ops.RoIAlign(SIZE, SCALE, ratio, mode, aligned)
    assert_same_function(lambda input: layer(input, rois), oracle, feature_map())


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("clockwise", [False, True])
def test_roi_align_rotated(ops, clockwise, aligned, ratio):
    rois = torch.cat([torch.randint(2, (40, 1)), random_rotated(40)], 1)
    turned = (rois * torch.tensor([1, 1, 1, 1, 1, 1 if clockwise else -1])).tolist()
    layer = ops.RoIAlignRotated(SIZE, SCALE, ratio, aligned, clockwise)
    assert_same_function(
        lambda input: layer(input, rois),
        lambda input: torch.stack([sampled(input, roi, ratio, aligned).mean(3) for roi in turned]),
        feature_map(),
    )


def test_roi_pool_divides_before_it_rounds_and_the_first_maximum_wins(ops):
    rois = torch.cat([random_rois(40), random_rois(20).round(), torch.tensor([[0.0, 9, 9, 2, 20]])])

    def cells(low, high, part, parts):
        start, side = low * SCALE, (high + 1 - low) * SCALE
        ends = math.floor(start + part * side / parts), math.ceil(start + (part + 1) * side / parts)
        return slice(max(ends[0], 0), max(ends[1], 0) if side > 0 else 0)

    def oracle(input):
        output = input.new_zeros(len(rois), 3, *SIZE)
        for row, (image, x1, y1, x2, y2) in enumerate(rois.tolist()):
            for i, j in itertools.product(*map(range, SIZE)):
                part = input[int(image), :, cells(y1, y2, i, SIZE[0]), cells(x1, x2, j, SIZE[1])]
                if part.numel():
                    output[row, :, i, j] = part.flatten(1).max(1)[0]
        return output

    assert_same_function(
        lambda input: ops.roi_pool(input, rois, SIZE, SCALE), oracle, feature_map().round()
    )


def test_a_scaled_corner_is_rounded_to_single_precision(ops):
    input, rois = torch.arange(36.0).view(1, 1, 6, 6), torch.tensor([[0.0, 0, 0, 29, 29]])
    assert ops.roi_pool(input, rois, 1, 0.1).item() == input[0, 0, 2, 2]


def test_max_align_keeps_its_places_with_half_types(ops):
    input, rois = torch.arange(400.0).view(1, 1, 1, 400), torch.tensor([[0.0, 300, 0, 302, 1]])

    def pool(own):
        return ops.roi_align(own, rois, 1, 1.0, 1, "max", True)

    gradient = torch.autograd.functional.vjp(pool, input.bfloat16())[1]
    assert gradient.flatten()[299:303].tolist() == [0, 0.5, 0.5, 0]


def greedy(iou, scores, factor, least):
    """Takes the best box, multiplies the others' scores by `factor` of their IoU, and repeats."""
    left, kept = dict(enumerate(scores.tolist())), {}
    while left:
        best = max(left, key=left.get)
        kept[best] = left.pop(best)
        lowered = {box: score * factor(iou[best][box]) for box, score in left.items()}
        left = {box: score for box, score in lowered.items() if score >= least}
    return kept


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("method", ["hard", "naive", "linear", "gaussian"])
def test_nms_and_soft_nms(ops, method, offset):
    boxes, scores = random_boxes(150), torch.rand(150) + 0.1
    grown = boxes.double() + torch.tensor([0, 0, offset, offset])
    factor = {
        "linear": lambda iou: 1 - iou if iou >= 0.3 else 1,
        "gaussian": lambda iou: math.exp(-(iou**2) / 0.4),
    }.get(method, lambda iou: iou < 0.3)
    expected = greedy(torchvision.ops.box_iou(grown, grown).tolist(), scores, factor, 0.05)
    if method == "hard":
        dets, keep = ops.nms(boxes, scores, 0.3, offset)
    else:
        dets, keep = ops.soft_nms(boxes, scores, 0.3, 0.4, 0.05, method, offset)
    assert keep.dtype == torch.int64
    assert keep.tolist() == list(expected)
    assert_near([dets[:, :4], dets[:, 4]], [boxes[keep], torch.tensor(list(expected.values()))])


def overlaps(a, b, mode):
    def outline(x, y, width, height, angle):
        upright = shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return shapely.affinity.rotate(upright, angle, (x, y), use_radians=True)

    first, second = [[outline(*box)] for box in a.tolist()], [outline(*box) for box in b.tolist()]
    shared = shapely.area(shapely.intersection(first, second))
    areas = shapely.area(first)
    return torch.tensor(
        shared / (areas if mode == "iof" else areas + shapely.area(second) - shared)
    )


@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_box_iou_rotated(ops, mode):
    a, b = random_rotated(300), random_rotated(300)
    expected = overlaps(a, b, mode)
    found = ops.box_iou_rotated(a, b[:70], mode), ops.box_iou_rotated(a, b, mode, aligned=True)
    assert_near(found, [expected[:, :70], expected.diagonal()])


@pytest.mark.parametrize("side", [1e2, 1e4, 1e6])
def test_iof_of_small_boxes_on_the_edge_of_a_large_one(ops, side):
    small = torch.cat([torch.randn(50, 2), torch.rand(50, 2) + 1, torch.randn(50, 1)], 1)
    large = torch.tensor([[side / 2, 0, side, side, 0]])
    assert_near([ops.box_iou_rotated(small, large, "iof")], [overlaps(small, large, "iof")])


@pytest.mark.parametrize("labels", [None, torch.arange(100) % 3])
def test_nms_rotated_ignores_labels(ops, labels):
    boxes, scores = random_rotated(100), torch.rand(100) + 0.1
    expected = greedy(overlaps(boxes, boxes, "iou").tolist(), scores, lambda iou: iou <= 0.2, 0.05)
    assert ops.nms_rotated(boxes, scores, 0.2, labels)[1].tolist() == list(expected)


GEOMETRY = (2, 1), (1, 2), (1, 2)


def deformable(input, offset, weight, mask=None, bias=None):
    return torchvision.ops.deform_conv2d(input, offset, weight, bias, *GEOMETRY, mask)


def deformable_inputs(field=(4, 10)):
    input, weight = torch.randn(2, 4, 7, 8), torch.randn(6, 2, 3, 2)
    return input, torch.randn(2, 24, *field) * 2, weight, torch.rand(2, 12, *field), torch.randn(6)


def convolve(ops, input, offset, weight, mask=None, bias=None):
    if mask is None:
        return ops.deform_conv2d(input, offset, weight, *GEOMETRY, 2, 2)
    return ops.modulated_deform_conv2d(input, offset, mask, weight, bias, *GEOMETRY, 2, 2)


@pytest.mark.parametrize("count", [3, 4, 5], ids=["plain", "modulated", "with bias"])
def test_deform_conv(ops, count):
    assert_same_function(lambda *own: convolve(ops, *own), deformable, *deformable_inputs()[:count])


@pytest.mark.parametrize("count", [3, 4], ids=["plain", "modulated"])
def test_a_tap_at_minus_one_has_the_outer_slope(ops, count):
    input, offset, *rest = deformable_inputs()[:count]
    offset = offset.round()
    found = with_gradients(lambda own: convolve(ops, input, own, *rest), offset)

    def slope(shift):
        doubles = [own.double() for own in rest]
        return with_gradients(
            lambda own: deformable(input.double(), own + shift, *doubles),
            offset,
            dtype=torch.float64,
        )[1]

    rows = (torch.arange(3)[:, None] + torch.arange(4) * 2 - 1).view(3, 1, 4, 1)
    columns = (torch.arange(2)[:, None] * 2 + torch.arange(10) - 2).view(1, 2, 1, 10)
    rest_places = (
        torch.stack(torch.broadcast_tensors(rows, columns), 2).flatten(0, 2).repeat(2, 1, 1)
    )
    at_edge = offset + rest_places == -1
    assert slope(1e-9)[at_edge].abs().max() > 1
    assert_near(found[1:], [torch.where(at_edge, slope(-1e-9), slope(1e-9))])


def test_modulated_conv_reads_the_start_of_a_larger_field_as_dyhead_needs(ops):
    def oracle(input, offset, weight, mask):
        offset, mask = (
            own.flatten(1)[:, : own.shape[1] * 40].view(2, -1, 4, 10) for own in (offset, mask)
        )
        return deformable(input, offset, weight, mask)

    assert_same_function(lambda *own: convolve(ops, *own), oracle, *deformable_inputs((8, 20))[:4])


def attention_inputs():
    locations = torch.rand(3, 7, 2, 2, 3, 2) * 1.4 - 0.2
    return torch.randn(3, 26, 2, 5), locations, torch.rand(3, 7, 2, 2, 3)


def attend(ops, value, locations, weights, levels=LEVELS, starts=STARTS):
    function = ops.multi_scale_deform_attn.MultiScaleDeformableAttnFunction
    return function.apply(value, levels, starts, locations, weights, 2)


def test_the_attention_layer_calls_us_on_the_cpu_unless_it_is_traced(ops):
    layer = ops.MultiScaleDeformableAttention(8, 2, 2).eval().requires_grad_(False)
    query, points = torch.randn(26, 1, 8), torch.rand(1, 26, 2, 2)

    def run(query):
        return layer(
            query, reference_points=points, spatial_shapes=LEVELS, level_start_index=STARTS
        )

    with counted() as calls, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(run, torch.zeros_like(query), check_trace=False)
        assert_near([run(query)], [traced(query)])
    assert calls == {"deformable_attention": 1}


def test_attention(ops):
    fallback = ops.multi_scale_deform_attn.multi_scale_deformable_attn_pytorch
    with counted() as calls:
        assert_same_function(
            lambda *own: attend(ops, *own),
            lambda value, *rest: fallback(value, LEVELS, *rest),
            *attention_inputs(),
        )
    # So the fallback is still mmcv's own.
    assert calls == {"deformable_attention": 2}


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_sigmoid_focal_loss(ops, weighted, gamma):
    # Without weights, a label past the last class is the background.
    labels = torch.randint(4 if weighted else 5, (30,))
    weight = torch.rand(4) if weighted else None

    def oracle(logits):
        targets = F.one_hot(labels, 5)[:, :4].double()
        terms = torchvision.ops.sigmoid_focal_loss(logits, targets, 0.3, gamma)
        return terms * weight[labels, None] if weighted else terms

    assert_same_function(
        lambda logits: ops.sigmoid_focal_loss(logits, labels, gamma, 0.3, weight, "none"),
        oracle,
        torch.randn(30, 4) * 8,
    )


def test_a_compiled_function_calls_us_as_they_are(ops):
    input, rois = feature_map(), random_rois(5)

    def pool(own):
        return ops.roi_align(own * 2, rois, SIZE, SCALE, 0, "max") + 1

    compiled = torch.compile(pool, backend="aot_eager")
    assert_near(with_gradients(compiled, input), with_gradients(pool, input))


def test_a_function_that_we_lack_names_itself_when_called(ops):
    with pytest.raises(NotImplementedError, match=r"mmcv\._ext\.bbox_overlaps"):
        ops.bbox_overlaps(random_boxes(2), random_boxes(2))


# What crashes the originals.

POOLS = {
    "avg": lambda ops, *own: ops.roi_align(*own, SIZE, SCALE, 0, "avg", True),
    "max": lambda ops, *own: ops.roi_align(*own, SIZE, SCALE, 0, "max", True),
    "pool": lambda ops, *own: ops.roi_pool(*own, SIZE, SCALE),
    "rotated": lambda ops, input, rois: ops.roi_align_rotated(
        input, F.pad(rois, (0, 1), value=0.3), SIZE, SCALE, 0, False
    ),
}


@pytest.mark.parametrize("name", POOLS)
def test_invalid_rois_give_zeros_and_leave_the_others(ops, name):
    input, rois = feature_map(), random_rois(12)
    faults = [(0, 2), (0, -1), (0, 1e9), (0, 0.5), (0, NAN), (1, NAN), (2, INF), (3, -INF)]
    with_invalid_rois = rois.clone()
    for row, (column, value) in enumerate(faults):
        with_invalid_rois[row, column] = value
    is_valid = (torch.arange(12) >= len(faults)).view(-1, 1, 1, 1)
    assert_near(
        with_gradients(lambda own: POOLS[name](ops, own, with_invalid_rois), input),
        with_gradients(lambda own: POOLS[name](ops, own, rois) * is_valid, input),
    )


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize(("count", "channels"), [(0, 3), (4, 0)])
def test_empty_rois_and_maps(ops, name, count, channels):
    input, rois = torch.ones(2, channels, 5, 5), random_rois(count)
    output, gradient = with_gradients(lambda own: POOLS[name](ops, own, rois), input)
    assert output.shape == (count, channels, *SIZE)
    assert torch.equal(gradient, torch.zeros_like(input))


def test_a_box_that_has_diverged_takes_no_longer_than_the_map(ops):
    input, rois = torch.ones(1, 1, 6, 6), torch.tensor([[0, -1e30, -3e30, 3e30, 3e30]])
    holds_the_map = torch.tensor([[0.0, 0], [1, 0], [0, 0]]).view(1, 1, *SIZE)
    for name, expected in [
        ("avg", 0 * holds_the_map),
        ("max", holds_the_map),
        ("pool", holds_the_map),
    ]:
        assert_near([POOLS[name](ops, input, rois)], [expected])


@pytest.mark.parametrize("name", ["nms", "soft_nms", "nms_rotated"])
def test_nan_boxes_are_dropped(ops, name):
    boxes, scores = (random_rotated if name == "nms_rotated" else random_boxes)(60), torch.rand(60)
    boxes[0, 0], boxes[1, 3], scores[2] = NAN, INF, NAN
    suppress = getattr(ops, name)
    assert torch.equal(suppress(boxes, scores, 0.3)[1], suppress(boxes[3:], scores[3:], 0.3)[1] + 3)


@pytest.mark.parametrize("name", ["nms", "soft_nms", "nms_rotated"])
@pytest.mark.parametrize("split", [10, 1000])
def test_a_nan_box_leaves_the_rest_of_a_batch(ops, name, split):
    boxes, scores = (random_rotated if name == "nms_rotated" else random_boxes)(60), torch.rand(60)
    boxes[0, 0], boxes[1, 3], classes = NAN, INF, torch.arange(60) % 3
    config = {"type": name, "iou_threshold": 0.3, "split_thr": split}
    _, expected = ops.batched_nms(boxes[2:], scores[2:], classes[2:], config)
    assert len(expected) > 5
    assert torch.equal(ops.batched_nms(boxes, scores, classes, config)[1], expected + 2)


@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_nan_boxes_overlap_nothing(ops, mode):
    boxes = torch.tensor([[5, 5, 4, 2, 1], [5, 5, NAN, 2, 1], [5, 5, 4, 2, INF], [5, 5, 0, 0, 1]])
    assert_near([ops.box_iou_rotated(boxes, boxes, mode)], [torch.tensor([1, 0, 0, 0]).diag()])


@pytest.mark.parametrize(
    ("levels", "starts"),
    [
        ([[5, 4], [20, 30]], [0, 20]),
        ([[5, 4], [1, 3]], [0, 20]),
        ([[5, 4], [2, 3]], [0, 2000]),
        ([[5, 4], [-2, -3]], [0, 20]),
        ([[5, 4], [2**40, 2**40]], [0, 20]),
        ([[2, 13]], [0]),
    ],
)
def test_levels_that_do_not_add_up_are_an_error(ops, levels, starts):
    inputs = attention_inputs()
    before = attend(ops, *inputs)
    with pytest.raises(errors.Error) as caught:
        attend(ops, *inputs, torch.tensor(levels), torch.tensor(starts))
    assert isinstance(caught.value, ValueError)
    assert torch.equal(attend(ops, *inputs), before)


@pytest.mark.parametrize("value", [NAN, INF, -INF, 3e38, -1e10])
@pytest.mark.parametrize("name", ["plain", "modulated", "attention"])
def test_offsets_that_have_diverged_sample_nothing(ops, name, value):
    function = attend if name == "attention" else convolve
    inputs = attention_inputs() if name == "attention" else deformable_inputs()
    first, places, *rest = inputs[:3] if name == "plain" else inputs
    has_diverged = torch.rand(places.shape) < 0.2
    found, expected = (
        with_gradients(
            lambda *own: function(ops, *own), first, places.masked_fill(has_diverged, far), *rest
        )
        for far in (value, 100)
    )
    assert_near(found, expected)


def test_fields_that_are_too_small_are_an_error(ops):
    for count in (3, 4):
        with pytest.raises(errors.ShapeError, match="offset"):
            convolve(ops, *deformable_inputs((4, 9))[:count])


def test_a_label_with_no_weight_is_an_error(ops):
    with pytest.raises(errors.InvalidDataError, match="label 4"):
        ops.sigmoid_focal_loss(torch.zeros(2, 4), torch.tensor([0, 4]), 2, 0.25, torch.ones(4))
