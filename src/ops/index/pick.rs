//! Picking positions that the host has worked out.

use super::Selection;
use super::gather::gather_kernel;
use super::strided::{View, Write, copy, strides};
use crate::gpu::Call;
use crate::ops::axis::Along;
use crate::{DType, Result, Tensor};

/// The positions of `axis` that are to take its place.
pub(crate) struct AxisPicks {
    pub axis: usize,
    pub sources: Vec<u32>,
}

/// How often `sources` repeats each of `len` positions, if that is all it does.
pub(crate) fn repeats(sources: &[u32], len: usize) -> Option<usize> {
    let times = sources.len().checked_div(len).filter(|&n| n > 0 && n * len == sources.len())?;
    let is_run = |(run, position): (&[u32], u32)| run.iter().all(|&source| source == position);
    sources.chunks(times).zip(0..).all(is_run).then_some(times)
}

/// `input` with each of these axes replaced by a list of its positions.
pub(crate) fn pick(call: Call<'_>, input: &Tensor, mut axes: Vec<AxisPicks>) -> Result<Tensor> {
    [Write::Copy.kernel(), gather_kernel()].iter().try_for_each(|kernel| call.prepare(kernel))?;
    let (old, mut shape) = (input.shape(), input.shape().to_vec());
    axes.iter().for_each(|picks| shape[picks.axis] = picks.sources.len());
    call.element_count(&shape)?;

    // Enlarging by whole factors takes one pass, and no tables.
    let is_repeated = |picks: &AxisPicks| repeats(&picks.sources, old[picks.axis]).is_some();
    let is_enlarged = (1..=3).contains(&axes.len()) && axes.iter().all(is_repeated);
    if is_enlarged && !input.is_empty() && !input.is_tracked() {
        let output = call.output(&shape, input.dtype())?;
        let split: Vec<_> = old.iter().zip(&shape).flat_map(|(&n, &to)| [n, to / n]).collect();
        let (mut from, mut to) = (View::of(input), View::of(&output));
        from.steps = from.steps.iter().flat_map(|&step| [step, 0]).collect();
        to.steps = strides(&split).into_iter().map(|stride| stride as i64).collect();
        copy(call, &split, &from, &to)?;
        return Ok(output);
    }
    // Those that shrink most go first, so no step is larger than both the input and the result.
    axes.sort_by(|a, b| {
        (shape[a.axis] * old[b.axis].max(1)).cmp(&(shape[b.axis] * old[a.axis].max(1)))
    });
    axes.iter().try_fold(input.clone(), |so_far, AxisPicks { axis, sources }| {
        let rows = call.upload(bytemuck::cast_slice(sources))?;
        pick_along(call, &so_far, *axis, Tensor::over(call.gpu, &[sources.len()], DType::I32, rows))
    })
}

/// `input` with `axis` replaced by its positions `rows`, which are all in range.
pub(crate) fn pick_along(
    call: Call<'_>,
    input: &Tensor,
    axis: usize,
    rows: Tensor,
) -> Result<Tensor> {
    let mut shape = input.shape().to_vec();
    let dims = Along::of(&shape, axis).dims();
    shape[axis] = rows.len();
    Selection { rows, dims, shape }.gather(call, input)
}
