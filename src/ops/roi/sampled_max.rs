//! ROI align that takes each bin's largest term.

use super::RoiAlign;
use super::bins::{Bins, Purpose};
use super::options::Method;
use super::problem::Problem;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::{self, Function, ScatterMode};
use crate::{DType, Result, Tensor};

pub(super) fn kernel(keeps_maxima: bool) -> Kernel {
    Kernel::new("roi/sampled_max")
        .with("method", Method::Align.name())
        .with("keeps_maxima", keeps_maxima)
}

/// For each output, the element of the input that won, and its weight.
struct Maxima {
    elements: Tensor,
    weights: Tensor,
}

/// As [`roi_align`](super::roi_align), with the mode `max` of ONNX and onnxruntime.
///
/// Each bilinear sample has four terms: a cell times its weight. A bin is the largest term of all
/// its samples. The gradient goes to that term's cell, and of equal terms to the first cell. A
/// sample outside the map and a cell with no weight give a term of 0, which passes no gradient.
///
/// The time grows with the number of samples.
///
#[doc = example!(
    "let map = Tensor::from_slice(&gpu, [1, 1, 1, 2], &[2.0f32, 6.0])?;",
    "let rois = Tensor::from_slice(&gpu, [1, 5], &[0.0f32, 0.0, -0.5, 1.0, 0.5])?;",
    "let largest = ops::roi_align_max(&map, &rois, ops::RoiAlign::new(1))?;",
    "assert_eq!(largest.to_vec::<f32>()?, [3.0]);",
)]
pub fn roi_align_max(input: &Tensor, rois: &Tensor, options: RoiAlign) -> Result<Tensor> {
    const OP: &str = "roi_align_max";
    let call = Call::new(OP, input.gpu());
    call.expect("input", input, DType::F32)?;
    let problem = Problem::new(call, input.shape(), rois, options.0)?;
    let output = call.output(&problem.output_shape(), DType::F32)?;
    let flat = |dtype| call.output(&[output.len()], dtype);
    let maxima = match input.is_tracked() {
        true => Some(Maxima { elements: flat(DType::I32)?, weights: flat(DType::F32)? }),
        false => None,
    };
    for block in problem.blocks(0) {
        let bins = problem.bins(block, Purpose::Forward)?;
        problem.sampled_max(&bins, input, &output, maxima.as_ref())?;
    }
    let Some(Maxima { elements, weights }) = maxima else { return Ok(output) };
    let (map, len) = (problem.map, input.len());
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let (call, gradient) = (Call::new(OP, gradient.gpu()), gradient.reshape(weights.shape())?);
        let terms = Function::Mul.of(call, [(&gradient).into(), (&weights).into()])?;
        // The bins that no element won name one past the last.
        let sums = ops::scatter(
            &call.filled(&[len + 1], 0.0f32)?,
            0,
            &elements,
            &terms,
            ScatterMode::Add,
        )?;
        Ok([Some(ops::slice(&sums, 0, ..len)?.reshape(map)?)])
    }))
}

impl Problem<'_> {
    fn sampled_max(
        &self,
        bins: &Bins,
        input: &Tensor,
        output: &Tensor,
        maxima: Option<&Maxima>,
    ) -> Result<()> {
        let ([batch, channels, height, width], ratio) = (self.map, self.settings.sampling_ratio);
        // Adaptive samples are more than half a cell apart, and count from −1 to the side's end.
        let most = [height, width].map(|cells| ratio.unwrap_or(2 * cells + 3));
        let axes = [
            Axis::parallel("channels", channels),
            Axis::parallel("roi_rows", bins.block),
            Axis::parallel("bin_rows", self.settings.output_size[0]),
            Axis::parallel("bin_columns", self.settings.output_size[1]),
            Axis::summed("images", batch),
            Axis::summed("rows", height),
            Axis::summed("columns", width),
            Axis::summed("sample_rows", most[0]),
            Axis::summed("sample_columns", most[1]),
        ];
        let written = |[c, rois, down, across, ..]: [Span; 9]| [rois, c, down, across];
        bins.read_by(self.with_sizes(self.call.job(kernel(maxima.is_some()), axes)), |tile| tile[1])
            .param("channel_count", channels)
            .param("no_element", input.len())
            .read("rois", self.rois.storage(), [self.roi_count, 5], |tile| [tile[1], 5.into()])
            .read("input", input.storage(), self.map, |[c, .., n, y, x, _, _]| [n, c, y, x])
            .write("output", output.storage(), self.output_shape(), written)
            .write(
                "elements",
                maxima.map(|own| own.elements.storage()),
                self.output_shape(),
                written,
            )
            .write("weights", maxima.map(|own| own.weights.storage()), self.output_shape(), written)
            .run(|tile| {
                let [channels, rois, down, across, .., rows, columns] = tile.map(Span::len);
                // Adaptive bins share the map's samples between them.
                let samples = |bins: usize, each: usize, side: usize| match ratio {
                    Some(_) => bins * each,
                    None => (bins * each).min(most[side] + bins),
                };
                let reads =
                    [channels, rois, samples(down, rows, 0), samples(across, columns, 1), 4];
                let steps = Cost::product([rows, columns + 2]) + 1;
                let cost = Cost::flat(Cost::product([channels, rois, down, across]), 64, 20, steps);
                let work =
                    cost.work.saturating_add(Cost::product(reads).saturating_mul(Cost::ACCESS));
                Cost { work, ..cost }
            })
    }
}
