//! Long sums with few results, computed in parts that are then added in a fixed order.

use crate::gpu::{Axis, Call, Cost, Kernel, Storage};
use crate::{DType, Result, Tensor};

const MAX_PARTS: usize = 1024;

pub(super) fn kernels() -> [Kernel; 2] {
    [Kernel::new("conv/join"), Kernel::new("conv/bias_gradient")]
}

/// As many parts as are `wanted` and as fit the scratch limit, for `results` sums.
pub(crate) fn parts_within_limit(call: Call<'_>, wanted: usize, results: usize) -> usize {
    let fitting = call.gpu.policy().scratch_bytes / Cost::product([4, results]).max(1);
    wanted.min(fitting as usize).clamp(1, MAX_PARTS)
}

/// Fills `output`, a matrix of `dims`, with the sum of the `parts` matrices that `compute`
/// writes.
pub(crate) fn in_parts(
    call: Call<'_>,
    output: &Storage,
    dims: [usize; 2],
    parts: usize,
    compute: impl FnOnce(&Storage) -> Result<()>,
) -> Result<()> {
    let ([join, _], [rows, columns]) = (kernels(), dims);
    call.prepare(&join)?;
    if parts == 1 {
        return compute(output);
    }
    let sums = call.scratch(parts * rows * columns)?;
    compute(&sums)?;
    call.job(
        join,
        [
            Axis::parallel("rows", rows),
            Axis::parallel("columns", columns),
            Axis::summed("parts", parts),
        ],
    )
    .read("sums", &sums, [parts, rows, columns], |[rows, columns, parts]| [parts, rows, columns])
    .write("output", output, dims, |[rows, columns, _]| [rows, columns])
    .run(|[rows, columns, parts]| {
        let steps = parts.len() as u64 + 1;
        Cost::flat(Cost::product([rows.len(), columns.len()]), 64, steps, steps).summing(steps)
    })
}

/// The sum of each channel of `gradient`, seen as [images, channels, pixels].
pub(crate) fn bias_gradient(call: Call<'_>, gradient: &Tensor, dims: [usize; 3]) -> Result<Tensor> {
    // The kernel divides by the pixels.
    let dims = if dims[2] == 0 { [0, dims[1], 1] } else { dims };
    let ([_, kernel], [images, channels, pixels]) = (kernels(), dims);
    let output = call.output(&[channels], DType::F32)?;
    let terms_each = call.gpu.policy().kernels.channel_part_terms;
    let parts = parts_within_limit(call, (images * pixels).div_ceil(terms_each), channels);
    let axes = [
        Axis::parallel("channels", channels),
        Axis::parallel("parts", parts).granule(64),
        Axis::summed("images", images),
        Axis::summed("pixels", pixels),
    ];
    in_parts(call, output.storage(), [1, channels], parts, |sums| {
        call.job(kernel, axes)
            .param("part_count", parts)
            .read("gradient", gradient.storage(), dims, |[channels, _, images, pixels]| {
                [images, channels, pixels]
            })
            .write("sums", sums, [parts, channels], |[channels, parts, ..]| [parts, channels])
            .run(|[channels, own_parts, images, pixels]| {
                let terms = (images.len() * pixels.len()).div_ceil(parts) as u64;
                let invocations = Cost::product([channels.len(), own_parts.len()]);
                Cost::flat(invocations, 64, terms, terms + 1).summing(terms)
            })
    })?;
    Ok(output)
}
