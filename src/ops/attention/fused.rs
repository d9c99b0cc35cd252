//! The forward pass in one kernel, which stores no scores.

use super::method::{COLUMNS, Method, Sizes, WIDEST};
use super::problem::Problem;
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Span};
use crate::ops::Strided;
use crate::ops::product::stack::{Stack, for_each_stack, merged_batch};

/// Fills `output`, a view of an unfinished tensor.
pub(super) fn forward(call: Call<'_>, problem: &Problem, output: &Strided) -> Result<()> {
    forward_by(call, problem, output, |sizes, in_pairs| Method::choose(call, sizes, in_pairs))
}

/// The same, by the method that `choose` gives for sizes, and for whether operands lie in pairs.
pub(super) fn forward_by(
    call: Call<'_>,
    problem: &Problem,
    output: &Strided,
    choose: impl Fn(Sizes, bool) -> Result<Method>,
) -> Result<()> {
    let [query, key, value, mask] = problem.operands();
    let views = [query, key, value, Some(output), mask];
    for_each_stack(merged_batch(views), |batch, offsets| {
        let stack = |own: usize, view| Stack::of_matrices(call, view, batch, offsets, own);
        let (query, output) = (stack(0, &problem.query)?, stack(3, output)?);
        let (mut key, mut value) = (stack(1, &problem.key)?, stack(2, &problem.value)?);
        let mask = mask.map(|mask| stack(4, mask)).transpose()?;

        let [outer, inner] = batch.map(|dimension| dimension.len);
        let (rows, columns) = (problem.rows(), problem.columns());
        let (keys, depth) = (problem.keys(), problem.depth());
        let sizes = Sizes { batch: outer * inner, rows, columns, keys, depth };
        let method = choose(sizes, key.columns_lie_in_pairs() && value.columns_lie_in_pairs())?;
        if let Method::Direct { words: 2, .. } = method {
            (key, value) = (key.in_pairs(), value.in_pairs());
        }

        // A whole tile may be too much for a small binding, and is then cut where it must be.
        let room = call.gpu.policy().bindable_bytes();
        let granule = |len| if Cost::product([4, len, WIDEST]) <= room { len } else { 1 };
        let axes = [
            Axis::parallel("outer", outer),
            Axis::parallel("inner", inner),
            Axis::parallel("rows", rows).granule(granule(method.rows())),
            Axis::parallel("columns", columns).granule(COLUMNS),
            Axis::summed("keys", keys).granule(granule(method.keys())),
        ];
        let running_dims = [outer, inner, columns.div_ceil(COLUMNS), 2, rows];
        let running = call.scratch(running_dims.iter().product())?;
        let terms = Span::all(depth);
        // A scale that shrinks comes first, so that products overflow no sooner than scores.
        let [query_scale, product_scale] = match problem.scale {
            scale if scale.abs() < 1.0 && !method.is_half() => [scale, 1.0],
            scale => [1.0, scale],
        };
        call.job(method.kernel(), axes)
            .param("masking", problem.masking())
            .param("depth", depth)
            .param("query_scale", query_scale)
            .param("product_scale", product_scale)
            .param("unit", method.unit(keys))
            .param("empty_rows", problem.empty_rows as u32)
            .read_stack(["query", "query_stack"], &query, move |[outer, inner, rows, ..]| {
                [outer, inner, rows, terms]
            })
            .read_stack(["key", "key_stack"], &key, move |[outer, inner, .., keys]| {
                [outer, inner, keys, terms]
            })
            .read_stack(["value", "value_stack"], &value, |[outer, inner, _, columns, keys]| {
                [outer, inner, keys, columns]
            })
            .read_stack(["mask", "mask_stack"], &mask, |[outer, inner, rows, _, keys]| {
                [outer, inner, rows, keys]
            })
            .write("running", &running, running_dims, |[outer, inner, rows, columns, own]| {
                let is_split = own.len() < keys;
                [outer, inner, columns.blocks(COLUMNS), Span::all(2 * usize::from(is_split)), rows]
            })
            .write_stack(&output, |[spans @ .., _]| output.touched(spans))
            .run(|tile| {
                let [outer, inner, rows, columns, keys] = tile.map(Span::len);
                method.cost(Sizes { batch: outer * inner, rows, columns, keys, depth })
            })
    })
}
