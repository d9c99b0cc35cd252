//! Writing to rows that a tensor names. Updates that meet are applied in order, with no atomics.

use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage, kernel};
use crate::ops::sort::stable_sort;
use crate::{DType, Error, Result, Tensor};

/// What an update does to the element that it meets. `Min` and `Max` keep a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "onnx"), allow(dead_code))]
pub(crate) enum Combine {
    Replace,
    Add,
    Multiply,
    Min,
    Max,
}

impl Combine {
    fn kernel(self, dtype: DType) -> Kernel {
        kernel!("index/scatter")
            .with("combine", self as usize)
            .with("integer", usize::from(dtype == DType::I32 && self != Self::Replace))
    }
}

pub(super) fn kernels() -> Vec<Kernel> {
    let both = |combine: Combine| [DType::F32, DType::I32].map(|dtype| combine.kernel(dtype));
    let others = [Combine::Add, Combine::Multiply, Combine::Min, Combine::Max].map(both);
    [&[Combine::Replace.kernel(DType::F32)], others.as_flattened()].concat()
}

#[cfg(feature = "onnx")]
pub(super) fn claim_kernels() -> [Kernel; 2] {
    [0, 1].map(|settle| kernel!("index/claim").with("settle", settle))
}

/// The row that each of some updates goes to.
pub(super) struct Targets {
    /// Equal rows are together.
    rows: Storage,
    /// The update that each entry of `rows` belongs to, if not the one of its own number.
    order: Option<Storage>,
}

impl Targets {
    pub fn sorted(call: Call<'_>, rows: &Storage) -> Result<Self> {
        let sorted = stable_sort(call, rows)?;
        Ok(Self { rows: sorted.keys, order: Some(sorted.order) })
    }

    /// For rows of which no two are the same.
    pub fn distinct(rows: Storage) -> Self {
        Self { rows, order: None }
    }

    /// For updates that replace: only the last for each of `len` rows is left, with no sorting.
    #[cfg(feature = "onnx")]
    pub fn last(call: Call<'_>, rows: Storage, len: usize) -> Result<Self> {
        let (owners, count) = (call.scratch(len)?, rows.words());
        call.fill(&owners, 0)?;
        for kernel in claim_kernels() {
            call.job(kernel, [Axis::parallel("items", count), Axis::parallel("targets", len)])
                .update("rows", &rows, [count], |[items, _]| [items])
                .update("owners", &owners, [len], |[_, targets]| [targets])
                .run(|[items, _]| Cost::flat(items.len() as u64, 64, 4, 0))?;
        }
        Ok(Self::distinct(rows))
    }

    /// Applies `updates` `[outer, count, inner]` to `output` `[outer, len, inner]`, which nothing
    /// else may hold yet.
    pub fn scatter(
        &self,
        call: Call<'_>,
        updates: &Tensor,
        combine: Combine,
        output: &Tensor,
        dims @ [outer, len, inner]: [usize; 3],
    ) -> Result<()> {
        let (op, count, is_sorted) = (call.op, self.rows.words(), self.order.is_some());
        let axes = [
            Axis::parallel("outer", if count == 0 { 0 } else { outer }),
            Axis::parallel("inner", inner),
            Axis::parallel("targets", len),
            Axis::summed("terms", count),
            Axis::summed("sources", count),
        ];
        let terms = |[.., terms, _]: [Span; 5]| [terms];
        let sources = |[outer, inner, .., sources]: [Span; 5]| [outer, sources, inner];
        call.job(combine.kernel(output.dtype()), axes)
            .param("has_order", is_sorted)
            .read("rows", &self.rows, [count], terms)
            .read("order", self.order.as_ref(), [count], terms)
            .read("updates", updates.storage(), [outer, count, inner], sources)
            .update("output", output.storage(), dims, |[outer, inner, targets, ..]| {
                [outer, targets, inner]
            })
            .on_report(move |_| {
                let message = "a result does not fit an i32; use smaller values, or f32".into();
                Err(Error::InvalidData { op, message })
            })
            .run(|[outer, inner, _, terms, _]| {
                let invocations = Cost::product([outer.len(), inner.len(), terms.len()]);
                let steps = if is_sorted { terms.len() as u64 + 1 } else { 3 };
                // The kernel sums in runs of 128.
                Cost::flat(invocations, 64, 10, steps).summing(steps / 128)
            })
    }
}
