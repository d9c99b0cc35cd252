//! The jobs of one stack of products.

use super::epilogue::Destination;
use super::method::{Method, Sizes};
use super::stack::Stack;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::Activation;
use crate::{DType, Result, Tensor};

pub(super) fn join_kernel(activation: Activation) -> Kernel {
    activation.fused_into(Kernel::new("product/join"))
}

/// `a` `[outer, inner, rows, depth]` and `b` `[outer, inner, columns, depth]`.
pub(super) struct Factors {
    pub a: Stack,
    pub b: Stack,
    pub batch: [usize; 2],
    pub sizes: Sizes,
}

impl Factors {
    /// Multiplies them by the best of the `suited` methods.
    pub fn multiply(
        mut self,
        call: Call<'_>,
        suited: &[Method],
        destination: &Destination,
    ) -> Result<()> {
        let lies_in_pairs = self.a.lies_in_pairs() && self.b.lies_in_pairs();
        let method = Method::choose(call, suited, self.sizes, lies_in_pairs);
        if let Method::Direct { words: 2, .. } = method {
            (self.a, self.b) = (self.a.in_pairs(), self.b.in_pairs());
        }
        let ([outer, inner], Sizes { rows, columns, .. }) = (self.batch, self.sizes);
        match method.parts(call, self.sizes) {
            1 => self.sum_in_parts(call, method, 1, destination),
            parts => {
                let sums = call.output(&[parts, outer, inner, rows, columns], DType::F32)?;
                let scratch = Destination::plain(Stack::of_parts(&sums));
                self.sum_in_parts(call, method, parts, &scratch)?;
                join(call, &sums, destination)
            }
        }
    }

    fn sum_in_parts(
        &self,
        call: Call<'_>,
        method: Method,
        parts: usize,
        destination: &Destination,
    ) -> Result<()> {
        let ([outer, inner], Sizes { rows, columns, depth, .. }) = (self.batch, self.sizes);
        // Every cut is even, so that none parts a pair of floats.
        let part_depth = if parts == 1 { depth } else { depth.div_ceil(parts).next_multiple_of(2) };
        // A whole tile may be too much for small limits, and is then cut where it must be.
        let (limits, tile) = (call.gpu.limits(), method.tile());
        let room = call.gpu.policy().bindable_bytes();
        let least = method.cost(Sizes { batch: 1, rows: tile[0], columns: tile[1], depth: 2 });
        let fits = Cost::product([4, tile[0], tile[1]]) <= room && least.steps <= limits.loop_steps;
        let granules = if fits { tile } else { [2; 2] };
        let axes = [
            Axis::parallel("parts", parts),
            Axis::parallel("outer", outer),
            Axis::parallel("inner", inner),
            Axis::parallel("rows", rows).granule(granules[0]),
            Axis::parallel("columns", columns).granule(granules[1]),
            Axis::summed("depth", part_depth).granule(2),
        ];
        let terms = move |parts: Span, own: Span| {
            let term = |part: usize, within: usize| (part * part_depth + within).min(depth);
            Span::new(term(parts.start, own.start), term(parts.end - 1, own.end))
        };
        let job = (call.job(method.kernel(destination.activation), axes))
            .param("part_depth", part_depth)
            .param("whole_depth", depth)
            .read_stack(["a", "a_stack"], &self.a, move |[parts, outer, inner, rows, _, own]| {
                [outer, inner, rows, terms(parts, own)]
            })
            .read_stack(
                ["b", "b_stack"],
                &self.b,
                move |[parts, outer, inner, _, columns, own]| {
                    [outer, inner, columns, terms(parts, own)]
                },
            );
        destination
            .attach(job, |[parts, outer, inner, rows, columns, _]| {
                (parts, [outer, inner, rows, columns])
            })
            .run(|tile| {
                let [parts, outer, inner, rows, columns, depth] = tile.map(Span::len);
                method.cost(Sizes { batch: parts * outer * inner, rows, columns, depth })
            })
    }
}

/// Adds up `sums` `[parts, outer, inner, rows, columns]` over its parts.
fn join(call: Call<'_>, sums: &Tensor, destination: &Destination) -> Result<()> {
    let dims @ [parts, outer, inner, rows, columns] =
        std::array::from_fn(|axis| sums.shape()[axis]);
    let axes = [
        Axis::parallel("outer", outer),
        Axis::parallel("inner", inner),
        Axis::parallel("rows", rows),
        Axis::parallel("columns", columns),
        Axis::summed("parts", parts),
    ];
    let job = call.job(join_kernel(destination.activation), axes).read(
        "sums",
        sums.storage(),
        dims,
        |[outer, inner, rows, columns, parts]| [parts, outer, inner, rows, columns],
    );
    destination.attach(job, |[spans @ .., _]| (Span::all(1), spans)).run(|tile| {
        let [outer, inner, rows, columns, parts] = tile.map(Span::len);
        let invocations = Cost::product([outer, inner, rows, columns.div_ceil(4)]);
        let parts = parts as u64;
        Cost::flat(invocations, 64, 4 * (parts + 4), parts + 1).summing(parts)
    })
}
