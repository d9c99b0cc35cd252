//! The calls, on few kernel variants, with the definitions that the operators' own tests use.

use std::array::from_fn;

use inbounds::frame::{Frame, Layout, PixelFormat};
use inbounds::ops::{self, Activation, BatchNormStats, Nms};
use inbounds::{Result, Tensor};

use super::{Entry, Sample, Size, losses, math};
use crate::operators::box_losses::Form;
use crate::operators::conv::definition::{LAYER, Layer};
use crate::operators::nms::Scene;
use crate::operators::roi::definition::{ADAPTIVE, AVERAGE, Kind, MAX, Operator, random_rois};
use crate::operators::roi::sampled_max;
use crate::operators::{batch_norm, crops, linear, norm, pool, prelu, softmax};
use crate::runtime::frames;
use crate::support::{Array, Random};

const PLAIN: Layer = Layer { channels: 3, filters: 4, kernel: [3, 3], padding: [1; 4], ..LAYER };
const DEPTHWISE: Layer = Layer { groups: 5, channels: 1, filters: 1, ..PLAIN };
const STRIDED: Layer = Layer { stride: [2, 2], filters: 2, ..PLAIN };
const GAPPED: Layer = Layer { kernel: [1, 1], padding: [0; 4], ..STRIDED };
const TRANSPOSED: Layer = Layer { output_padding: Some([1, 0]), ..STRIDED };

pub const ENTRIES: &[Entry] = &[
    Entry("add", add),
    Entry("relu", relu),
    Entry("exp", |random, size| math::unary("exp", random, size)),
    Entry("log", |random, size| math::unary("log", random, size)),
    Entry("sqrt", |random, size| math::unary("sqrt", random, size)),
    Entry("abs", |random, size| math::unary("abs", random, size)),
    Entry("sigmoid", |random, size| math::unary("sigmoid", random, size)),
    Entry("silu", |random, size| math::unary("silu", random, size)),
    Entry("clamp", |random, size| math::unary("clamp", random, size)),
    Entry("sub", |random, size| math::binary("sub", random, size)),
    Entry("div", |random, size| math::binary("div", random, size)),
    Entry("minimum", |random, size| math::binary("minimum", random, size)),
    Entry("maximum", |random, size| math::binary("maximum", random, size)),
    Entry("neg", |random, size| math::unary("neg", random, size)),
    Entry("sign", |random, size| math::unary("sign", random, size)),
    Entry("reciprocal", |random, size| math::unary("reciprocal", random, size)),
    Entry("ceil", |random, size| math::unary("ceil", random, size)),
    Entry("round", |random, size| math::unary("round", random, size)),
    Entry("round_to_f16", |random, size| math::unary("round_to_f16", random, size)),
    Entry("cos", |random, size| math::unary("cos", random, size)),
    Entry("atan", |random, size| math::unary("atan", random, size)),
    Entry("erf", |random, size| math::unary("erf", random, size)),
    Entry("gelu_tanh", |random, size| math::unary("gelu_tanh", random, size)),
    Entry("softplus", |random, size| math::unary("softplus", random, size)),
    Entry("softsign", |random, size| math::unary("softsign", random, size)),
    Entry("mish", |random, size| math::unary("mish", random, size)),
    Entry("elu", |random, size| math::unary("elu", random, size)),
    Entry("hardsigmoid", |random, size| math::unary("hardsigmoid", random, size)),
    Entry("hardswish", |random, size| math::unary("hardswish", random, size)),
    Entry("isnan", |random, size| math::unary("isnan", random, size)),
    Entry("isinf", |random, size| math::unary("isinf", random, size)),
    Entry("tanh", |random, size| math::unary("tanh", random, size)),
    Entry("floor", |random, size| math::tracked_unary("floor", random, size)),
    Entry("gelu", |random, size| math::tracked_unary("gelu", random, size)),
    Entry("sin", |random, size| math::tracked_unary("sin", random, size)),
    Entry("pow", |random, size| math::binary("pow", random, size)),
    Entry("remainder", |random, size| math::binary("remainder", random, size)),
    Entry("fmod", |random, size| math::binary("fmod", random, size)),
    Entry("leaky_relu", |random, size| math::binary("leaky_relu", random, size)),
    Entry("logical_and", |r, size| {
        math::logical(|a, b| ops::logical_and(a, b), |a, b| a & b, r, size)
    }),
    Entry("logical_or", |r, size| {
        math::logical(|a, b| ops::logical_or(a, b), |a, b| a | b, r, size)
    }),
    Entry("logical_xor", |r, size| {
        math::logical(|a, b| ops::logical_xor(a, b), |a, b| a ^ b, r, size)
    }),
    Entry("logical_not", math::logical_not),
    Entry("mul", math::mul),
    Entry("cast", math::cast),
    Entry("compare", math::compare),
    Entry("select", math::select),
    Entry("sum", |random, size| math::reduction("sum", random, size)),
    Entry("mean", |random, size| math::reduction("mean", random, size)),
    Entry("max", |random, size| math::reduction("max", random, size)),
    Entry("min", |random, size| math::reduction("min", random, size)),
    Entry("sum_all", |random, size| math::of_all(0, random, size)),
    Entry("mean_all", |random, size| math::of_all(1, random, size)),
    Entry("argmax", math::argmax),
    Entry("argmin", math::argmin),
    Entry("prod", math::prod),
    Entry("logsumexp", |random, size| math::reduction("logsumexp", random, size)),
    Entry("vector_norm", |random, size| math::reduction("vector_norm", random, size)),
    Entry("cumsum", math::cumsum),
    Entry("arange", super::generate::arange),
    Entry("one_hot", super::generate::one_hot),
    Entry("rand", super::generate::rand),
    Entry("randn", super::generate::randn),
    Entry("log_softmax", math::log_softmax),
    Entry("cross_entropy", math::cross_entropy),
    Entry("binary_cross_entropy", math::binary_cross_entropy),
    Entry("smooth_l1", math::smooth_l1),
    Entry("weighted_cross_entropy", losses::weighted_cross_entropy),
    Entry("sigmoid_focal_loss", losses::sigmoid_focal_loss),
    Entry("dice_loss", losses::dice_loss),
    Entry("binary_dice_loss", losses::binary_dice_loss),
    Entry("box_iou_loss", |random, size| losses::iou(Form::Plain, random, size)),
    Entry("generalized_box_iou_loss", |random, size| losses::iou(Form::Generalized, random, size)),
    Entry("distance_box_iou_loss", |random, size| losses::iou(Form::Distance, random, size)),
    Entry("complete_box_iou_loss", |random, size| losses::iou(Form::Complete, random, size)),
    Entry("conv2d", |random, size| conv(PLAIN, random, size)),
    Entry("conv2d, by Winograd", |random, size| Sample {
        method: Some("winograd-direct-4"),
        ..conv(PLAIN, random, size)
    }),
    Entry("conv2d, depthwise", |random, size| conv(DEPTHWISE, random, size)),
    Entry("conv2d, with gaps", |random, size| conv(GAPPED, random, size)),
    Entry("conv2d, fused", fused_conv),
    Entry("conv2d_backward_input", |random, size| conv_gradient(STRIDED, 0, random, size)),
    Entry("conv2d_backward_weight", |random, size| conv_gradient(PLAIN, 1, random, size)),
    Entry("conv2d_backward_bias", |random, size| conv_gradient(PLAIN, 2, random, size)),
    Entry("conv_transpose2d", |random, size| conv(TRANSPOSED, random, size)),
    Entry("conv_transpose2d_backward_input", |r, size| conv_gradient(TRANSPOSED, 0, r, size)),
    Entry("conv_transpose2d_backward_weight", |r, size| conv_gradient(TRANSPOSED, 1, r, size)),
    Entry("linear", linear),
    Entry("matmul", math::matmul),
    Entry("attention", math::attention),
    Entry("prelu", prelu),
    Entry("softmax", softmax),
    Entry("max_pool2d", |random, size| pool(0, random, size)),
    Entry("max_pool2d_with_indices", pool_with_indices),
    Entry("avg_pool2d", |random, size| pool(1, random, size)),
    Entry("global_avg_pool2d", global_pool),
    Entry("nn::BatchNorm", super::nn::batch_norm),
    Entry("layer_norm", |random, size| super::nn::norm(norm::Kind::Layer(1), random, size)),
    Entry("group_norm", |random, size| super::nn::norm(norm::Kind::Group(2), random, size)),
    Entry("instance_norm", |random, size| super::nn::norm(norm::Kind::Instance, random, size)),
    Entry("fold_batch_norm", fold_batch_norm),
    Entry("roi_pool", |random, size| roi(MAX, random, size)),
    Entry("roi_pool_with_indices", roi_pool_with_indices),
    Entry("roi_align", |random, size| roi(ADAPTIVE, random, size)),
    Entry("roi_align_max", roi_align_max),
    Entry("roi_pool_backward", roi_pool_backward),
    Entry("roi_align_backward", roi_align_backward),
    Entry("ps_roi_pool", |random, size| super::sampler::by_position(AVERAGE, random, size)),
    Entry("ps_roi_align", |random, size| super::sampler::by_position(ADAPTIVE, random, size)),
    Entry("grid_sample", super::sampler::grid),
    Entry("deformable_attention", super::sampler::attention),
    Entry("deform_conv2d", super::sampler::convolution),
    Entry("nms", nms),
    Entry("box_iou", super::rotated::box_iou),
    Entry("box_iou_rotated", super::rotated::box_iou_rotated),
    Entry("nms_rotated", super::rotated::nms),
    Entry("roi_align_rotated", super::rotated::roi_align),
    Entry("roi_align_rotated_backward", super::rotated::roi_align_backward),
    Entry("dense_crf", super::crf::dense_crf),
    Entry("refine_mask", super::crf::refine_mask),
    Entry("MeanField::infer", |random, size| super::crf::mean_field(true, random, size)),
    Entry("MeanField::messages", |random, size| super::crf::mean_field(false, random, size)),
    Entry("slice", super::index::slice),
    Entry("crop", super::index::crop),
    Entry("concat", super::index::concat),
    Entry("permute", super::index::permute),
    Entry("broadcast_to", super::index::broadcast_to),
    Entry("gather", super::index::gather),
    Entry("top_k", super::index::top_k),
    Entry("sort", super::index::sort),
    Entry("nonzero", super::index::nonzero),
    Entry("slice_step", super::index::slice_step),
    Entry("flip", super::index::flip),
    Entry("split", super::index::split),
    Entry("stack", super::index::stack),
    Entry("pixel_shuffle", super::index::pixel_shuffle),
    Entry("pixel_unshuffle", super::index::pixel_unshuffle),
    Entry("tile", super::index::tile),
    Entry("gather_along", super::index::gather_along),
    Entry("gather_nd", super::index::gather_nd),
    Entry("scatter_nd", super::index::scatter_nd),
    Entry("scatter", |random, size| super::index::scatter(ops::ScatterMode::Max, random, size)),
    Entry("pad", |random, size| super::index::pad(ops::PadMode::Constant(0.0), random, size)),
    Entry("pad, reflected", |random, size| super::index::pad(ops::PadMode::Reflect, random, size)),
    Entry("tril", |random, size| super::index::triangle(false, random, size)),
    Entry("triu", |random, size| super::index::triangle(true, random, size)),
    Entry("resize", |random, size| super::index::resize(ops::Resize::Bilinear, random, size)),
    Entry("resize, nearest", |r, size| super::index::resize(ops::Resize::Nearest, r, size)),
    Entry("resized_crops", resized_crops),
    Entry("letterbox", letterbox),
    Entry("anchors", super::detection::anchors),
    Entry("per_anchor", super::detection::per_anchor),
    Entry("encode_boxes", super::detection::encode_boxes),
    Entry("decode_boxes", super::detection::decode_boxes),
    Entry("clip_boxes", super::detection::clip_boxes),
    Entry("match_boxes", super::detection::match_boxes),
    Entry("sample_boxes", super::detection::sample_boxes),
    Entry("anchor_targets", |random, size| super::detection::targets(false, random, size)),
    Entry("roi_targets", |random, size| super::detection::targets(true, random, size)),
    Entry("proposals", super::detection::proposals),
    Entry("detections", super::detection::detections),
];

pub fn entry(name: &str) -> Entry {
    *ENTRIES.iter().find(|entry| entry.0 == name).unwrap()
}

fn map_shape(random: &mut Random, Size { images, side }: Size) -> [usize; 4] {
    [images, 3, side + random.pick(0..2), side + random.pick(0..4)]
}

fn add(random: &mut Random, size: Size) -> Sample {
    let shape = map_shape(random, size);
    let define = |a: &[Array]| [a[0].zip(&a[1], |a, b| a + b), a[2].clone(), a[2].clone()];
    Sample::new([(); 3].map(|()| random.array(shape)), 2, |t| ops::add(&t[0], &t[1]), define)
}

fn relu(random: &mut Random, size: Size) -> Sample {
    let shape = map_shape(random, size);
    let define = |a: &[Array]| {
        [a[0].map(|x| x.max(0.0)), a[0].zip(&a[1], |x, dy| if x > 0.0 { dy } else { 0.0 })]
    };
    Sample::new([(); 2].map(|()| random.array(shape)), 1, |t| ops::relu(&t[0]), define)
}

/// `layer` at this size, and the seed of its data.
fn sized(layer: Layer, random: &mut Random, size: Size) -> (Layer, u64) {
    let [images, _, height, width] = map_shape(random, size);
    (Layer { images, size: [height, width], ..layer }, random.pick(0..usize::MAX) as u64)
}

fn conv(layer: Layer, random: &mut Random, size: Size) -> Sample {
    let (layer, seed) = sized(layer, random, size);
    let forward = move |t: &[Tensor]| layer.apply(t.first_chunk().unwrap());
    Sample::new(layer.data(seed), 3, forward, move |_| {
        let case = layer.with_data(seed);
        [&[case.output][..], &case.gradients].concat()
    })
}

fn fused_conv(random: &mut Random, size: Size) -> Sample {
    let (layer, seed) = sized(PLAIN, random, size);
    let options = layer.options().activation(Activation::Relu);
    let forward =
        move |t: &[Tensor]| ops::conv2d(&t[0], &t[1], Some(&t[2]), options.residual(&t[3]));
    Sample::new(layer.data(seed), 0, forward, move |a| {
        [layer
            .with(from_fn(|i| a[i].clone()))
            .output
            .zip(&a[3], |sum, residual| (sum + residual).max(0.0))]
    })
}

/// The gradient of the input (0), the weight (1) or the bias (2), with no graph.
fn conv_gradient(layer: Layer, of: usize, random: &mut Random, size: Size) -> Sample {
    let (layer, seed) = sized(layer, random, size);
    let [input, weight, _, upstream] = layer.data(seed);
    let shape = if of == 0 { input.shape.clone() } else { weight.shape.clone() };
    let inputs: Vec<_> =
        [upstream].into_iter().chain([weight, input].into_iter().nth(of)).collect();
    let forward = move |t: &[Tensor]| match (of, layer.transposed_options()) {
        (0, None) => ops::conv2d_backward_input(&t[0], &t[1], &shape, layer.options()),
        (1, None) => ops::conv2d_backward_weight(&t[0], &t[1], &shape, layer.options()),
        (0, Some(options)) => ops::conv_transpose2d_backward_input(&t[0], &t[1], &shape, options),
        (1, Some(options)) => ops::conv_transpose2d_backward_weight(&t[0], &t[1], &shape, options),
        _ => ops::conv2d_backward_bias(&t[0]),
    };
    Sample::new(inputs, 0, forward, move |_| [layer.with_data(seed).gradients[of].clone()])
}

fn linear(random: &mut Random, Size { images, side }: Size) -> Sample {
    let rows = side * side / 4 + random.pick(0..3);
    let shapes = [&[images, rows, 19][..], &[4, 19], &[4], &[images, rows, 4]];
    let forward = |t: &[Tensor]| ops::linear(&t[0], &t[1], Some(&t[2]));
    Sample::new(shapes.map(|shape| random.array(shape)), 3, forward, |a| {
        let (output, gradients) = linear::define(from_fn(|index| &a[index]));
        [&[output][..], &gradients].concat()
    })
}

fn lines_shape(random: &mut Random, size: Size) -> [usize; 3] {
    let [images, channels, height, width] = map_shape(random, size);
    [images, channels, height * width]
}

fn prelu(random: &mut Random, size: Size) -> Sample {
    let shape = lines_shape(random, size);
    let inputs = [&shape[..], &shape[1..2], &shape].map(|shape| random.array(shape));
    Sample::new(inputs, 2, |t| ops::prelu(&t[0], &t[1]), |a| prelu::define(&a[0], &a[1], &a[2]))
}

fn softmax(random: &mut Random, size: Size) -> Sample {
    let shape = lines_shape(random, size);
    let inputs = [(); 2].map(|()| random.array(shape));
    Sample::new(inputs, 1, |t| ops::softmax(&t[0], 1), |a| softmax::define(&a[0], 1, &a[1]))
}

/// The max pool (0) or the average pool (1).
fn pool(kind: usize, random: &mut Random, size: Size) -> Sample {
    let (case, shape) = (pool::Case::plain([3, 3], [2, 2], [1; 4]), map_shape(random, size));
    let inputs = [shape, case.output_shape(shape)].map(|shape| random.array(shape));
    let forward =
        move |t: &[Tensor]| [ops::max_pool2d, ops::avg_pool2d][kind](&t[0], case.options());
    Sample::new(inputs, 1, forward, move |a| case.define(&a[0], &a[1])[kind].clone())
}

fn pool_with_indices(random: &mut Random, size: Size) -> Sample {
    let case = pool::Case::plain([2, 2], [2, 1], [1; 4]).dilated([1, 2]);
    let forward = move |_: &_, t: &[Tensor]| {
        ops::max_pool2d_with_indices(&t[0], case.options())
            .map(|pair| Vec::from(<[_; 2]>::from(pair)))
    };
    let shape = map_shape(random, size);
    Sample::of_any_results([random.array(shape)], forward, move |a| case.maxima(&a[0]))
}

fn global_pool(random: &mut Random, size: Size) -> Sample {
    let shape @ [images, channels, height, width] = map_shape(random, size);
    let case = pool::Case::plain([height, width], [1, 1], [0; 4]);
    let inputs = [shape, [images, channels, 1, 1]].map(|shape| random.array(shape));
    let forward = |t: &[Tensor]| ops::global_avg_pool2d(&t[0]);
    Sample::new(inputs, 1, forward, move |a| case.define(&a[0], &a[1])[1].clone())
}

fn fold_batch_norm(random: &mut Random, Size { images, side }: Size) -> Sample {
    let mut inputs = vec![random.array([images * side, side])];
    inputs.extend([(); 5].map(|()| random.array([images * side]).map(f64::abs)));
    let forward = |_: &_, t: &[Tensor]| {
        let norm = BatchNormStats::new(&t[2], &t[3], &t[4], &t[5]).epsilon(0.01);
        ops::fold_batch_norm(&t[0], Some(&t[1]), norm).map(|(weight, bias)| vec![weight, bias])
    };
    Sample::of_any_results(inputs, forward, |a| batch_norm::define(from_fn(|i| &a[i]), 0.01))
}

/// An operator, and its input, ROIs and upstream gradient.
fn roi_data(kind: Kind, random: &mut Random, size: Size) -> (Operator, [Array; 3]) {
    let (map, count) = (map_shape(random, size), size.images * size.side / 2);
    let data = [random.array(map), random_rois(random, count, map, 0.5)];
    let ([input, rois], upstream) = (data, random.array([count, map[1], 2, 3]));
    (Operator::new(kind, [2, 3], 0.5), [input, rois, upstream])
}

fn roi(kind: Kind, random: &mut Random, size: Size) -> Sample {
    let (operator, inputs) = roi_data(kind, random, size);
    let forward = move |t: &[Tensor]| operator.forward(&t[0], &t[1]);
    Sample::new(inputs, 1, forward, move |a| operator.define(&a[0], &a[1], &a[2]))
}

fn roi_pool_with_indices(random: &mut Random, size: Size) -> Sample {
    let (operator, [input, rois, _]) = roi_data(MAX, random, size);
    let forward = move |_: &_, t: &[Tensor]| operator.with_indices(&t[0], &t[1]);
    Sample::of_any_results([input, rois], forward, move |a| operator.define_indices(&a[0], &a[1]))
}

fn roi_align_max(random: &mut Random, size: Size) -> Sample {
    let (_, inputs) = roi_data(ADAPTIVE, random, size);
    let forward = |t: &[Tensor]| sampled_max::forward(&t[0], &t[1], None);
    Sample::new(inputs, 1, forward, |a| sampled_max::define(&a[0], &a[1], &a[2], None))
}

fn roi_pool_backward(random: &mut Random, size: Size) -> Sample {
    let (operator, inputs) = roi_data(MAX, random, size);
    let forward = move |t: &[Tensor]| operator.backward(&t[2], &t[0], &t[1]);
    Sample::new(inputs, 0, forward, move |a| [operator.define(&a[0], &a[1], &a[2])[1].clone()])
}

fn roi_align_backward(random: &mut Random, size: Size) -> Sample {
    let (operator, [input, rois, upstream]) = roi_data(ADAPTIVE, random, size);
    let options = ops::RoiAlign::new(operator.size).spatial_scale(operator.scale).aligned(true);
    let shape = input.shape.clone();
    let forward = move |t: &[Tensor]| ops::roi_align_backward(&t[1], &shape, &t[0], options);
    let define = move |a: &[Array]| [operator.define(&input, &a[0], &a[1])[1].clone()];
    Sample::new([rois, upstream], 0, forward, define)
}

fn nms(random: &mut Random, Size { images, side }: Size) -> Sample {
    let len = images * side * 3;
    let scene = Scene::random(random, len, 3.0 * side as f64, 0.3);
    let widened = |values: &[f32]| values.iter().copied().map(f64::from).collect();
    let boxes = Array::new([len, 4], widened(scene.boxes.as_flattened()));
    let inputs = [boxes, Array::new([len], widened(&scene.scores))];
    let forward = |t: &[Tensor]| ops::nms(&t[0], &t[1], Nms::new(0.3));
    Sample::new(inputs, 0, forward, move |_| {
        let kept = scene.expected();
        [Array::new([kept.len()], kept.into_iter().map(|index| index as f64).collect())]
    })
}

fn resized_crops(random: &mut Random, size: Size) -> Sample {
    let [images, shape @ ..] = map_shape(random, size);
    let corners = |_| {
        let [x, y, width, height] = [(); 4].map(|()| random.pick(1..size.side) as i32);
        [x - 3, y - 3, x - 3 + width, y - 3 + height]
    };
    let boxes: Vec<_> = (0..images * size.side / 2).map(corners).collect();
    let same_boxes = boxes.clone();
    let forward = move |t: &[Tensor]| ops::resized_crops(&t[0], &boxes, [2, 3]);
    let define = move |a: &[Array]| [crops::define(&a[0], &same_boxes, [2, 3])];
    Sample::new([random.array(shape)], 0, forward, define)
}

fn letterbox(random: &mut Random, Size { side, .. }: Size) -> Sample {
    let frame_size = [side + random.pick(0..9), side];
    let picture = frames::picture(random, frame_size);
    let bytes = frames::encode(&picture, PixelFormat::Bgra, 0);
    let forward = move |gpu: &_, _: &[Tensor]| -> Result<_> {
        let frame = Frame::from_bytes(gpu, &bytes, Layout::new(PixelFormat::Bgra, frame_size))?;
        Ok(vec![frame.letterbox(frames::options([side; 2]))?.0])
    };
    Sample::of_any_results([], forward, move |_| [frames::letterboxed(&picture, [side; 2]).0])
}
