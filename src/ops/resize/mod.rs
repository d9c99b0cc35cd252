//! Resizing the planes of a tensor.

mod interpolation;
mod taps;

pub(crate) use interpolation::{Filter, Interpolation};
pub(super) use taps::resample_kernel;
pub(crate) use taps::{Taps, resample};

use super::Size2d;
use super::index::{AxisPicks, pick};
use crate::gpu::{Call, fill_kernel};
use crate::{DType, Result, Tensor};

/// The longest side, before or after. The host makes a table with a row for each position.
pub(crate) const MAX_SIDE: usize = 1 << 24;

/// How [`resize`] samples its input.
///
/// | Method | Output `i` of `m` lies at this position among `n` inputs |
/// |---|---|
/// | `Bilinear` | (i + ½) · n / m − ½, clamped to the input |
/// | `BilinearAlignCorners` | i · (n − 1) / (m − 1), or 0 if m is 1 |
/// | `Nearest` | ⌊i · n / m⌋ |
/// | `Bicubic`, `BicubicAlignCorners` | As the bilinear ones, but not clamped |
/// | `BilinearAntialias`, `BicubicAntialias` | (i + ½) · n / m − ½, with a filter that widens by n / m where the axis shrinks |
///
/// Positions are exact. PyTorch computes them in `f32`, so at a few sizes its `nearest` takes the
/// cell before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resize {
    /// Bilinear, with the outer edges of the corner pixels lined up: PyTorch's default.
    #[default]
    Bilinear,
    /// Bilinear, with the centres of the corner pixels lined up: `align_corners=True`.
    BilinearAlignCorners,
    /// Output `i` is input `floor(i × input size ÷ output size)`: PyTorch's `nearest`.
    Nearest,
    /// Bicubic, with the outer edges lined up: PyTorch's `bicubic`.
    Bicubic,
    /// Bicubic, with the centres of the corner pixels lined up.
    BicubicAlignCorners,
    /// Bilinear, smoothed where it shrinks: `antialias=True`, and Pillow's `BILINEAR`.
    BilinearAntialias,
    /// Bicubic, smoothed where it shrinks: `antialias=True`, and Pillow's `BICUBIC`.
    BicubicAntialias,
}

impl Resize {
    /// Where `output` lies among the inputs. A whole position is exact.
    fn position(self, output: usize, [inputs, outputs]: [usize; 2]) -> f64 {
        match self {
            Self::Nearest => (output * inputs / outputs) as f64,
            Self::BilinearAlignCorners | Self::BicubicAlignCorners => {
                (output * (inputs - 1)) as f64 / (outputs - 1).max(1) as f64
            }
            _ => ((2 * output + 1) * inputs) as f64 / (2 * outputs) as f64 - 0.5,
        }
    }

    fn taps(self, call: Call<'_>, sizes @ [inputs, outputs]: [usize; 2]) -> Result<Taps> {
        let filter = match self {
            Self::Bicubic | Self::BicubicAlignCorners => Filter::Cubic { a: -0.75 },
            Self::BicubicAntialias => Filter::Cubic { a: -0.5 },
            _ => Filter::Linear,
        };
        let antialias = matches!(self, Self::BilinearAntialias | Self::BicubicAntialias);
        let scale = outputs as f64 / inputs as f64;
        Interpolation { filter, antialias, inside_only: antialias }.taps(
            call,
            sizes,
            scale,
            |output| self.position(output, sizes),
        )
    }
}

/// Checks that `input` may be resized to `shape`, and gives the result if that is empty.
pub(crate) fn check_resize(
    call: Call<'_>,
    input: &Tensor,
    shape: &[usize],
) -> Result<Option<Tensor>> {
    let old = input.shape();
    if call.element_count(shape)? == 0 {
        let output = call.output(shape, input.dtype())?;
        output.storage().inherit(input.storage());
        return Ok(Some(output));
    }
    if input.is_empty() {
        return Err(call.bad_shape(format!("input {old:?} has no cells to fill {shape:?} from")));
    }
    if old.iter().zip(shape).any(|(&from, &to)| from != to && from.max(to) > MAX_SIDE) {
        return Err(call.too_large(format!(
            "from {old:?} to {shape:?}, a side that changes is past the limit of {MAX_SIDE}"
        )));
    }
    Ok(None)
}

/// `input` `[.., H, W]` with each plane scaled to `size`, as `[.., height, width]`: PyTorch's
/// `interpolate`.
///
/// - The input is `f32`. [`Resize::Nearest`] also takes `i32`, such as a map of labels.
/// - Only the antialiased methods smooth what they shrink.
/// - A cell with no weight is left out, even if it holds a NaN.
/// - A side that changes is at most 2²⁴, before and after.
/// - The scratch is the input with one of its two axes resized.
pub fn resize(input: &Tensor, size: impl Into<Size2d>, method: Resize) -> Result<Tensor> {
    const OP: &str = "resize";
    let (call, Size2d(size), old) = (Call::new(OP, input.gpu()), size.into(), input.shape());
    if method != Resize::Nearest {
        call.expect("input", input, DType::F32)?;
        call.prepare(&resample_kernel())?;
    }
    let Some((planes, sides)) = old.split_last_chunk::<2>() else {
        return Err(call.bad_shape(format!("input has shape {old:?}, but must be [.., H, W]")));
    };
    let shape = [planes, &size].concat();
    // Columns first, where all else is equal: they are the slower kind, and the input is smaller.
    let axes = [1, 0].map(|side| (planes.len() + side, [sides[side], size[side]]));
    let changed = move || axes.into_iter().filter(|(_, [from, to])| from != to);
    let output = match check_resize(call, input, &shape)? {
        Some(empty) => empty,
        None if method == Resize::Nearest => {
            let sources = |sizes: [usize; 2]| {
                (0..sizes[1]).map(|output| method.position(output, sizes) as u32).collect()
            };
            let axes = changed().map(|(axis, sizes)| AxisPicks { axis, sources: sources(sizes) });
            pick(call, &input.detached(), axes.collect())?
        }
        None => {
            let tables = changed().map(|(axis, sizes)| Ok((axis, method.taps(call, sizes)?)));
            resample(call, input, tables.collect::<Result<_>>()?)?
        }
    };
    let old = old.to_vec();
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        [resample_kernel(), fill_kernel()].iter().try_for_each(|kernel| call.prepare(kernel))?;
        if gradient.is_empty() {
            let zeros = call.filled(&old, 0.0f32)?;
            zeros.storage().inherit(gradient.storage());
            return Ok([Some(zeros)]);
        }
        let back = |(axis, sizes)| Ok((axis, method.taps(call, sizes)?.transposed(call)?));
        Ok([Some(resample(call, gradient, changed().rev().map(back).collect::<Result<_>>()?)?)])
    }))
}
