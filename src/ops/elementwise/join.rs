//! Copying several parts into one tensor, in one launch.

use std::array::from_fn;

use super::lines::{DIMENSIONS, INPUTS, Lines, WORKGROUP_SIZE, lines_kernel};
use super::parts::{self, Cover, Layout, covered};
use crate::gpu::{Call, Kernel, Span};
use crate::ops::index::{prepare_transfers, transfer_part};
use crate::ops::part::Part;
use crate::{Result, Tensor};

pub(super) fn join_kernel() -> Kernel {
    lines_kernel("elementwise/join")
}

/// Compiles what [`copy_into`] may need at any size.
pub(in crate::ops) fn prepare_join(call: Call<'_>) -> Result<()> {
    call.prepare(&join_kernel())?;
    prepare_transfers(call)
}

/// Copies each part into `output` from its own position of `axis` on, and leaves the rest as it is.
/// The caller has checked that they have its type, and fit there.
pub(crate) fn copy_into(
    call: Call<'_>,
    output: &Tensor,
    axis: usize,
    parts: &[(usize, Part)],
) -> Result<()> {
    if !parts.is_empty() {
        prepare_join(call)?;
    }
    let mut left = Vec::new();
    for (at, part) in parts {
        output.storage().inherit(part.whole().storage());
        // The kernel shifts a coordinate before it takes the part's own start from it.
        let is_readable = !part.lies_in(output) && (*at == 0 || part.extents()[axis].shift == 0);
        let part = if is_readable { part.clone() } else { part.copied(call)? };
        if !part.shape().contains(&0) && !transfer_part(call, &part, output, axis, *at)? {
            left.push((*at, part));
        }
    }
    left.chunks(INPUTS.len()).try_for_each(|few| launch(call, output, axis, few))
}

fn launch(call: Call<'_>, output: &Tensor, axis: usize, parts: &[(usize, Part)]) -> Result<()> {
    let covers = |(at, part): &(usize, Part)| {
        let cover = |(own, &extent)| Cover { at: if own == axis { *at } else { 0 }, extent };
        part.extents().iter().enumerate().map(cover).collect()
    };
    let mut all: Vec<_> = parts.iter().map(covers).collect();
    all.push(parts::broadcast(Part::from(output).extents(), output.shape()));
    let Some(Layout { sizes, mut operands }) = Layout::of(output.shape(), &all) else {
        // Whole tensors need only three dimensions.
        let dense = |(at, part): &(usize, Part)| Ok((*at, Part::from(&part.to_tensor(call)?)));
        return launch(call, output, axis, &parts.iter().map(dense).collect::<Result<Vec<_>>>()?);
    };
    operands.truncate(parts.len());
    let spans = |dimension: usize| operands.iter().map(move |covers| covers[dimension].span());
    let is_divided = |&at: &usize| spans(at).any(|span| span != Span::all(sizes[at]));
    let across = (0..DIMENSIONS).find(is_divided).unwrap_or(0);
    let ranges: [_; INPUTS.len()] = from_fn(|input| spans(across).nth(input).unwrap_or_default());
    let hull = |a: Span, b: Span| Span::new(a.start.min(b.start), a.end.max(b.end));
    let whole = from_fn(|dimension| spans(dimension).reduce(hull).unwrap_or_default());
    let lines =
        Lines::of(call, from_fn(|dimension| spans(dimension).map(Span::len).fold(1, usize::max)));

    let job = (lines.job(call, join_kernel(), whole))
        .param("across", from_fn::<_, DIMENSIONS, _>(|dimension| dimension == across))
        .param("lows", ranges.map(|range| range.start))
        .param("highs", ranges.map(|range| range.end))
        .update("output", output.storage(), sizes, |tile| tile);
    let storages = parts.iter().map(|(_, part)| Some(part.whole().storage()));
    parts::read(job, storages.zip(operands.iter().copied())).run(|tile| {
        let invocations = operands.iter().map(|&covers| lines.invocations(covered(covers, tile)));
        let invocations = invocations.map(|own| own.next_multiple_of(WORKGROUP_SIZE as u64));
        lines.cost(tile, invocations.sum(), 2, 0)
    })
}
