//! Pools of `[N, C, ..]` with any number of sides, dilations and either type, one side at a time.
//! They have no gradients.

use super::index::around;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, kernel};
use crate::tensor::{MAX_ELEMENTS, zeroed};
use crate::{DType, Result, Tensor};

/// The windows along one side.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
    pub positions: usize,
}

/// How the cells of one plane are numbered. The planes follow each other either way.
#[derive(Clone, Copy)]
pub(crate) enum Numbering {
    RowMajor,
    ColumnMajor,
}

#[derive(Clone, Copy)]
enum Mode {
    Max(Option<Numbering>),
    Average { counts_padding: bool },
}

impl Mode {
    fn kernel(self) -> Kernel {
        kernel!("pool/sliding")
            .with("average", usize::from(matches!(self, Self::Average { .. })))
            .with("winners", usize::from(matches!(self, Self::Max(Some(_)))))
    }
}

pub(super) fn kernels() -> [Kernel; 3] {
    let numbered = Mode::Max(Some(Numbering::RowMajor));
    [Mode::Max(None), numbered, Mode::Average { counts_padding: false }].map(Mode::kernel)
}

impl Slide {
    /// `windows` of `shaders/pool/sliding.wgsl`, for a side of `size` cells.
    fn windows(self, call: Call<'_>, size: usize, mode: Mode) -> Result<Vec<[u32; 4]>> {
        let Self { kernel, stride, dilation, before, after, positions } = self;
        if before.saturating_add(size).saturating_add(after) > MAX_ELEMENTS {
            return Err(
                call.too_large(format!("a padded side is past the limit of {MAX_ELEMENTS}"))
            );
        }
        let mut windows = zeroed(call.op, positions)?;
        for (position, window) in windows.iter_mut().enumerate() {
            let start = position * stride;
            let taps_below = |end: usize| end.saturating_sub(start).div_ceil(dilation).min(kernel);
            let (skipped, end) = (taps_below(before), taps_below(before + size));
            let divisor = match mode {
                Mode::Average { counts_padding: true } => taps_below(before + size + after),
                _ => end - skipped,
            };
            if divisor == 0 {
                return Err(call.bad_argument(format!(
                    "window {position} of a side of {size} holds only padding; use pads smaller \
                     than {before} and {after}, or a dilation smaller than {dilation}"
                )));
            }
            let first = (start + skipped * dilation).saturating_sub(before).min(size - 1);
            *window = [first, end - skipped, divisor, 0].map(|value| value as u32);
        }
        Ok(windows)
    }
}

/// The values so far, and for a numbered maximum their winners.
type Pooled = (Tensor, Option<Tensor>);

/// Pools `axis`. A winner's number gains `number_steps` for each step before and along the axis.
fn pass(
    call: Call<'_>,
    (input, earlier): &Pooled,
    (axis, slide): (usize, Slide),
    mode: Mode,
    number_steps: [usize; 2],
) -> Result<Pooled> {
    let mut shape = input.shape().to_vec();
    let dims @ [outer, size, inner] = around(&shape, axis);
    shape[axis] = slide.positions;
    let (output, pooled) = (call.output(&shape, input.dtype())?, [outer, slide.positions, inner]);
    let is_numbered = matches!(mode, Mode::Max(Some(_)));
    let winners = is_numbered.then(|| call.output(&shape, DType::I32)).transpose()?;
    let windows = if output.is_empty() { Vec::new() } else { slide.windows(call, size, mode)? };
    let table = call.upload(bytemuck::cast_slice(&windows))?;

    let most = windows.iter().map(|window| window[1] as usize).max().unwrap_or(0);
    let axes = [
        Axis::parallel("outer", outer),
        Axis::parallel("places", windows.len()),
        Axis::parallel("inner", inner),
        Axis::summed("taps", most),
    ];
    let read = |[outer, places, inner, taps]: [Span; 4]| {
        let firsts = windows[places.start..places.end].iter().map(|window| window[0] as usize);
        let (low, high) = firsts.fold((size, 0), |(low, high), f| (f.min(low), f.max(high)));
        let [near, far] = [taps.start, taps.end.max(1) - 1].map(|tap| tap * slide.dilation);
        [outer, Span::clipped((low + near) as i64, (high + far + 1) as i64, size), inner]
    };
    let written = |[outer, places, inner, _]: [Span; 4]| [outer, places, inner];
    call.job(mode.kernel(), axes)
        .param("dilation", slide.dilation)
        .param("is_float", input.dtype() == DType::F32)
        .param("has_earlier", earlier.is_some())
        .param("number_steps", number_steps)
        .read("input", input.storage(), dims, read)
        .read("earlier", earlier.as_ref().map(Tensor::storage), dims, read)
        .read("windows", &table, [windows.len()], |[_, places, ..]| [places])
        .write("output", output.storage(), pooled, written)
        .write("winners", winners.as_ref().map(Tensor::storage), pooled, written)
        .run(|[outer, places, inner, taps]| {
            let invocations = Cost::product([outer.len(), places.len(), inner.len()]);
            let taps = taps.len() as u64;
            // The kernel sums in runs of 128.
            Cost::flat(invocations, 64, 2 * taps + 4, taps + 1).summing(taps / 128)
        })?;
    Ok((output, winners))
}

/// The last side goes first, so that of equal maxima the first in row-major order wins.
fn pool(call: Call<'_>, input: &Tensor, slides: &[Slide], mode: Mode) -> Result<Pooled> {
    let (planes, sides) = input.shape().split_at(2);
    let positions: Vec<_> = slides.iter().map(|slide| slide.positions).collect();
    call.element_count(&[planes, &positions].concat())?;
    (0..sides.len()).rev().try_fold((input.detached(), None), |so_far, side| {
        let [before, size, after] = around(sides, side);
        let per_cell =
            if matches!(mode, Mode::Max(Some(Numbering::ColumnMajor))) { before } else { after };
        let per_plane = if side == 0 { size * after } else { 0 };
        pass(call, &so_far, (2 + side, slides[side]), mode, [per_plane, per_cell])
    })
}

/// The largest value of each window, where a NaN is the largest. With a `numbering`, also where in
/// the whole input each lies.
pub(crate) fn max(
    call: Call<'_>,
    input: &Tensor,
    slides: &[Slide],
    numbering: Option<Numbering>,
) -> Result<Pooled> {
    pool(call, input, slides, Mode::Max(numbering))
}

pub(crate) fn average(
    call: Call<'_>,
    input: &Tensor,
    slides: &[Slide],
    counts_padding: bool,
) -> Result<Tensor> {
    call.expect("input", input, DType::F32)?;
    Ok(pool(call, input, slides, Mode::Average { counts_padding })?.0)
}
