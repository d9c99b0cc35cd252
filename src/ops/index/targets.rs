//! Writing to rows that a tensor names. Updates that meet are applied in order, with no atomics.

use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::sort::stable_sort;
use crate::ops::{Binary, Comparison};
use crate::{DType, Error, Result, Tensor};

/// What an update does to the element that it meets. `Min` and `Max` keep a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Combine {
    Replace,
    Add,
    Multiply,
    Min,
    Max,
}

impl Combine {
    fn kernel(self, dtype: DType) -> Kernel {
        let name = match self {
            Self::Replace => "replace",
            Self::Add => "add",
            Self::Multiply => "multiply",
            Self::Min => "min",
            Self::Max => "max",
        };
        let is_integer = dtype == DType::I32 && self != Self::Replace;
        Kernel::new("index/scatter").with("combine", name).with("integer", is_integer)
    }
}

pub(super) fn kernels() -> Vec<Kernel> {
    let both = |combine: Combine| [DType::F32, DType::I32].map(|dtype| combine.kernel(dtype));
    let others = [Combine::Add, Combine::Multiply, Combine::Min, Combine::Max].map(both);
    [&[Combine::Replace.kernel(DType::F32)], others.as_flattened(), &last_kernels()].concat()
}

fn last_kernels() -> [Kernel; 2] {
    ["find", "discard"].map(|pass| Kernel::new("index/last").with("pass", pass))
}

/// The row that each of some updates goes to.
pub(super) struct Targets {
    /// Equal rows are together.
    rows: Tensor,
    /// The update that each entry of `rows` belongs to, if not the one of its own number.
    order: Option<Storage>,
}

impl Targets {
    pub fn sorted(call: Call<'_>, rows: &Storage) -> Result<Self> {
        let sorted = stable_sort(call, rows)?;
        let rows = Tensor::over(call.gpu, &[rows.words()], DType::I32, sorted.keys);
        Ok(Self { rows, order: Some(sorted.order) })
    }

    /// For rows of which no two are the same.
    pub fn distinct(rows: Tensor) -> Self {
        Self { rows, order: None }
    }

    /// For updates that replace: only the last for each of `len` rows is left, with no sorting.
    /// The entries of the others in `rows` are overwritten with −1.
    pub fn last(call: Call<'_>, rows: Tensor, len: usize) -> Result<Self> {
        let (last_items, count) = (call.scratch(len)?, rows.len());
        call.fill(&last_items, 0)?;
        for kernel in last_kernels() {
            call.job(kernel, [Axis::parallel("items", count), Axis::parallel("targets", len)])
                .update("rows", rows.storage(), [count], |[items, _]| [items])
                .update("last_items", &last_items, [len], |[_, targets]| [targets])
                .run(|[items, _]| Cost::flat(items.len() as u64, 64, 4, 0))?;
        }
        Ok(Self::distinct(rows))
    }

    /// After [`last`](Self::last), `[count, 1]` flags that say which updates are left.
    pub fn survivors(&self, call: Call<'_>) -> Result<Tensor> {
        let flags = Binary::Compare(Comparison::NotEqual).apply(call.op, &self.rows, -1)?;
        flags.reshape([flags.len(), 1])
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
        let (op, count, is_sorted) = (call.op, self.rows.len(), self.order.is_some());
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
            .read("rows", self.rows.storage(), [count], terms)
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
