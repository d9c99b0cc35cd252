//! Small calls whose right results are known.

use anyhow::{Result, ensure};
use inbounds::ops::{self, Conv2d, ConvTranspose2d, Nms, RoiAlign, RoiPool};
use inbounds::{Gpu, Tensor};

type Check = fn(&Gpu) -> Result<()>;

pub const CHECKS: [(&str, Check); 6] = [
    ("conv2d", conv2d),
    ("conv_transpose2d", conv_transpose2d),
    ("roi_pool", roi_pool),
    ("roi_align", roi_align),
    ("nms", nms),
    ("softmax", softmax),
];

fn expect(what: &str, tensor: &Tensor, want: &[f32]) -> Result<()> {
    let got = tensor.to_vec::<f32>()?;
    ensure!(got.len() == want.len(), "{what} has {} elements, not {}", got.len(), want.len());
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        let is_close = (got - want).abs() <= 1e-4 * want.abs().max(1.0);
        ensure!(is_close, "element {index} of {what} is {got}, not {want}");
    }
    Ok(())
}

/// Values in -1..1 with no short period.
fn noise(len: usize, seed: usize) -> Vec<f32> {
    (seed..seed + len).map(|index| (index * index % 251) as f32 / 125.5 - 1.0).collect()
}

/// A 3×3 convolution and its gradients, against the definition.
fn conv2d(gpu: &Gpu) -> Result<()> {
    let (channels, filters, side, out_side) = (19, 23, 11, 9);
    let area = out_side * out_side;
    let input = noise(channels * side * side, 1);
    let weight = noise(filters * channels * 9, 2);
    let upstream = noise(filters * area, 3);
    let [mut output, mut grad_input, mut grad_weight] =
        [&upstream, &input, &weight].map(|like| vec![0.0; like.len()]);
    for out in 0..output.len() {
        let (filter, y, x) = (out / area, out % area / out_side, out % out_side);
        for tap in 0..channels * 9 {
            let source = (tap / 9 * side + y + tap % 9 / 3) * side + x + tap % 3;
            let factor = filter * channels * 9 + tap;
            output[out] += input[source] * weight[factor];
            grad_input[source] += upstream[out] * weight[factor];
            grad_weight[factor] += upstream[out] * input[source];
        }
    }

    let input = Tensor::from_slice(gpu, [1, channels, side, side], &input)?;
    let weight = Tensor::from_slice(gpu, [filters, channels, 3, 3], &weight)?;
    let upstream = Tensor::from_slice(gpu, [1, filters, out_side, out_side], &upstream)?;
    let options = Conv2d::new();
    expect("the output", &ops::conv2d(&input, &weight, None, options)?, &output)?;
    let got = ops::conv2d_backward_input(&upstream, &weight, input.shape(), options)?;
    expect("the input's gradient", &got, &grad_input)?;
    let got = ops::conv2d_backward_weight(&upstream, &input, weight.shape(), options)?;
    expect("the weight's gradient", &got, &grad_weight)
}

fn conv_transpose2d(gpu: &Gpu) -> Result<()> {
    let input = Tensor::from_slice(gpu, [1, 1, 1, 2], &[1.0f32, 10.0])?;
    let weight = Tensor::from_slice(gpu, [1, 1, 1, 3], &[1.0f32, 2.0, 3.0])?;
    let output = ops::conv_transpose2d(&input, &weight, None, ConvTranspose2d::new().stride(2))?;
    expect("the output", &output, &[1.0, 2.0, 13.0, 20.0, 30.0])
}

/// A 4×4 map whose cell (y, x) holds 4y + x, and one ROI over all of it.
fn ramp(gpu: &Gpu) -> Result<(Tensor, Tensor)> {
    let cells: Vec<_> = (0..16u8).map(f32::from).collect();
    let rois = Tensor::from_slice(gpu, [1, 5], &[0.0f32, 0.0, 0.0, 3.0, 3.0])?;
    Ok((Tensor::from_slice(gpu, [1, 1, 4, 4], &cells)?, rois))
}

fn roi_pool(gpu: &Gpu) -> Result<()> {
    let ((map, rois), options) = (ramp(gpu)?, RoiPool::new([2, 2]));
    let maxima = [5.0, 7.0, 13.0, 15.0];
    let output = ops::roi_pool(&map, &rois, options)?;
    expect("the output", &output, &maxima)?;
    // With the output as its own gradient, each maximum gets its value back.
    let kept = (0..16u8).map(f32::from).map(|cell| if maxima.contains(&cell) { cell } else { 0.0 });
    let gradient = ops::roi_pool_backward(&output, &map, &rois, options)?;
    expect("the gradient", &gradient, &kept.collect::<Vec<_>>())
}

/// The mean of a ramp is its value at the bin's centre, 0.75 or 2.25 along each axis.
fn roi_align(gpu: &Gpu) -> Result<()> {
    let (map, rois) = ramp(gpu)?;
    let output = ops::roi_align(&map, &rois, RoiAlign::new([2, 2]))?;
    expect("the output", &output, &[3.75, 5.25, 9.75, 11.25])
}

fn nms(gpu: &Gpu) -> Result<()> {
    let boxes = [[0.0f32, 0.0, 10.0, 10.0], [1.0, 1.0, 11.0, 11.0], [20.0, 0.0, 30.0, 10.0]];
    let boxes = Tensor::from_slice(gpu, [3, 4], boxes.as_flattened())?;
    let scores = Tensor::from_slice(gpu, [3], &[0.5f32, 0.7, 0.9])?;
    let keep = ops::nms(&boxes, &scores, Nms::new(0.5))?.to_vec::<i32>()?;
    ensure!(keep == [2, 1], "it kept {keep:?}, not [2, 1]");
    Ok(())
}

fn softmax(gpu: &Gpu) -> Result<()> {
    let logits = Tensor::from_slice(gpu, [1, 3], &[1.0f32, 2.0, 5.0].map(f32::ln))?;
    expect("the output", &ops::softmax(&logits, 1)?, &[0.125, 0.25, 0.625])
}
