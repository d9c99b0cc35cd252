//! The boxes that a proposal head refines, and the order of that head's output.

use super::BoxFormat;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::{self, Angles, Size2d};
use crate::{DType, Gpu, Result, Tensor};

const MAX_PER_CELL: usize = 1 << 16;

/// The anchors in each cell of one feature map: at most 65,536. Nothing is rounded to whole pixels.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Anchors {
    stride: Size2d,
    offset: f64,
    sizes: Vec<f64>,
    ratios: Vec<f64>,
    turns: Vec<f64>,
    format: BoxFormat,
    is_rounded: bool,
}

impl Anchors {
    /// An upright anchor for each size and ratio, in cells that are `stride` pixels apart. A size
    /// is the square root of the area, and a ratio is the height over the width.
    pub fn new(stride: impl Into<Size2d>, sizes: &[f64], ratios: &[f64]) -> Self {
        Self {
            stride: stride.into(),
            offset: 0.5,
            sizes: sizes.into(),
            ratios: ratios.into(),
            turns: vec![0.0],
            format: BoxFormat::Upright,
            is_rounded: false,
        }
    }

    /// Makes them rotated boxes: each shape once at each of `turns`, which `angles` describes.
    pub fn rotated(self, angles: Angles, turns: &[f64]) -> Self {
        Self { format: BoxFormat::Rotated(angles), turns: turns.into(), ..self }
    }

    /// Puts the centre of cell `i` at `(i + offset) * stride`. The default is 0.5.
    pub fn offset(self, offset: impl Into<f64>) -> Self {
        Self { offset: offset.into(), ..self }
    }

    /// Rounds half of each side to whole pixels, as torchvision does.
    #[cfg(feature = "train")]
    pub(crate) fn rounded(self) -> Self {
        Self { is_rounded: true, ..self }
    }

    /// The number of anchors in one cell, `A`.
    pub fn per_cell(&self) -> usize {
        self.sizes.len().saturating_mul(self.ratios.len()).saturating_mul(self.turns.len())
    }

    fn check(&self, call: Call<'_>) -> Result<()> {
        let Self { stride: Size2d(stride), offset, sizes, ratios, turns, .. } = self;
        for (name, values) in [("sizes", sizes), ("ratios", ratios)] {
            if values.is_empty() || !values.iter().all(|value| (1e-9..=1e9).contains(value)) {
                return Err(call.bad_argument(format!(
                    "{name} is {values:?}, but must hold one or more numbers from 1e-9 to 1e9"
                )));
            }
        }
        if turns.is_empty() || !turns.iter().all(|&turn| (turn as f32).is_finite()) {
            return Err(call.bad_argument(format!(
                "turns is {turns:?}, but must hold one or more finite angles"
            )));
        }
        if stride.contains(&0) || !(-1e9..=1e9).contains(offset) {
            return Err(call.bad_argument(format!(
                "stride is {stride:?} and offset is {offset}, but a stride must be at least 1, and \
                 the offset from -1e9 to 1e9"
            )));
        }
        match self.per_cell() {
            ..=MAX_PER_CELL => Ok(()),
            count => Err(call.too_large(format!(
                "{count} anchors in a cell are past the limit of {MAX_PER_CELL}; use fewer sizes, \
                 ratios or turns"
            ))),
        }
    }

    fn first_cell(&self) -> Vec<f32> {
        let [y, x] = self.stride.0.map(|stride| self.offset * stride as f64);
        let mut values = Vec::new();
        for size in &self.sizes {
            for ratio in &self.ratios {
                let even = |side: f64| {
                    if self.is_rounded { 2.0 * (side / 2.0).round_ties_even() } else { side }
                };
                let (w, h) = (even(size / ratio.sqrt()), even(size * ratio.sqrt()));
                if self.format == BoxFormat::Upright {
                    values.extend([x - w / 2.0, y - h / 2.0, x + w / 2.0, y + h / 2.0]);
                } else {
                    values.extend(self.turns.iter().flat_map(|&turn| [x, y, w, h, turn]));
                }
            }
        }
        values.into_iter().map(|value| value as f32).collect()
    }
}

pub(super) fn anchors_kernel() -> Kernel {
    Kernel::new("detection/anchors")
}

/// The anchors of a feature map of `map_size` cells, `H` by `W`, as `[H * W * A, D]`.
///
/// Anchor `a` of the cell in row `y` and column `x` is row `(y * W + x) * A + a`. Within a cell the
/// turn changes fastest, then the ratio, then the size. [`per_anchor`] puts a head's output in
/// this order.
///
/// For several feature maps, [concatenate](ops::concat) their anchors along axis 0, and their
/// `per_anchor` outputs along axis 1.
pub fn anchors(gpu: &Gpu, map_size: impl Into<Size2d>, options: &Anchors) -> Result<Tensor> {
    let (call, Size2d([height, width])) = (Call::new("anchors", gpu), map_size.into());
    options.check(call)?;
    let (kinds, columns) = (options.per_cell(), options.format.columns());
    let dims = [height, width, kinds, columns];
    let output = call.output(&[call.element_count(&dims)? / columns, columns], DType::F32)?;
    let cell = call.upload(bytemuck::cast_slice(&options.first_cell()))?;
    let ([down, across], values) = (options.stride.0, Span::all(columns));
    let axes = [("rows", height), ("columns", width), ("kinds", kinds)];
    call.job(anchors_kernel(), axes.map(|(name, len)| Axis::parallel(name, len)))
        .param("format", options.format)
        .param("stride", [across as f32, down as f32])
        .read("cell", &cell, [kinds, columns], |[.., kinds]| [kinds, values])
        .write("output", output.storage(), dims, |[y, x, kinds]| [y, x, kinds, values])
        .run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 10, 0))?;
    Ok(output)
}

/// A head's output `[B, A * values, H, W]` as `[B, H * W * A, values]`, in the order of
/// [`anchors`]. Channel `a * values + v` holds value `v` of anchor `a`. Gradients flow back.
pub fn per_anchor(head: &Tensor, values: usize) -> Result<Tensor> {
    let call = Call::new("per_anchor", head.gpu());
    let shape @ [images, channels, height, width] =
        call.dims("head", head, ["B", "A * values", "H", "W"])?;
    if values == 0 || channels % values != 0 {
        return Err(call.bad_shape(format!(
            "head {shape:?} has {channels} channels, which is not {values} values for each anchor"
        )));
    }
    ops::permute(head, [0, 2, 3, 1])?.reshape([images, height * width * channels / values, values])
}
