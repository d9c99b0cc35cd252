//! Strided matrices as the operands of a job.
//!
//! A kernel walks two batch axes, rows and columns. A job's operand is a box in a dense array, so
//! each of the four is matched with a dimension of an array that the storage can be seen as.

use smallvec::SmallVec;

use crate::gpu::{Call, Job, Span, Storage};
use crate::ops::Strided;
use crate::{DType, Result, Tensor};

const RANK: usize = 5;

/// An axis of a computation, with its stride in each of `N` operands.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Dimension<const N: usize> {
    pub len: usize,
    pub strides: [usize; N],
}

type Batch<const N: usize> = SmallVec<[Dimension<N>; 2]>;

impl<const N: usize> Dimension<N> {
    const SINGLE: Self = Self { len: 1, strides: [0; N] };

    /// One axis for this one and `outer` around it, if they lie evenly in every operand.
    pub fn within(self, outer: Self) -> Option<Self> {
        let is_even = outer.strides == self.strides.map(|stride| stride * self.len);
        is_even.then_some(Self { len: outer.len * self.len, ..self })
    }
}

/// The fewest axes that visit the batch of `views`, which have all but their last two in common.
pub(in crate::ops) fn merged_batch<const N: usize>(views: [Option<&Strided>; N]) -> Batch<N> {
    let shape = views.iter().flatten().next().map_or(&[][..], |view| view.shape());
    let mut batch = Batch::new();
    for (axis, &len) in shape.iter().enumerate().rev().skip(2).filter(|&(_, &len)| len != 1) {
        let outer = Dimension { len, strides: views.map(|v| v.map_or(0, |v| v.strides()[axis])) };
        match batch.iter_mut().find_map(|inner| Some((inner.within(outer)?, inner))) {
            Some((both, inner)) => *inner = both,
            None => batch.push(outer),
        }
    }
    batch.reverse();
    batch
}

/// Calls `run` with the two longest axes of `batch`, once for each position along the others. It
/// also gets that position's offset in each operand.
pub(in crate::ops) fn for_each_stack<const N: usize>(
    mut batch: Batch<N>,
    mut run: impl FnMut([Dimension<N>; 2], [usize; N]) -> Result<()>,
) -> Result<()> {
    batch.sort_by_key(|dimension| dimension.len);
    let mut longest = || batch.pop().unwrap_or(Dimension::SINGLE);
    let mut walked = [longest(), longest()];
    walked.sort_by_key(|dimension| std::cmp::Reverse(dimension.strides));
    (0..batch.iter().map(|dimension| dimension.len).product()).try_for_each(|mut index: usize| {
        let mut offsets = [0; N];
        for Dimension { len, strides } in &batch {
            offsets = std::array::from_fn(|own| offsets[own] + index % len * strides[own]);
            index /= len;
        }
        run(walked, offsets)
    })
}

/// A new tensor that holds `shape` with its axes in `order`, and the view of it that has `shape`.
pub(in crate::ops) fn ordered_output(
    call: Call<'_>,
    shape: &[usize],
    order: Option<&[usize]>,
) -> Result<Strided> {
    let Some(order) = order else { return Ok(Strided::from(&call.output(shape, DType::F32)?)) };
    let inverse = crate::ops::index::inverse_order(call, order, shape)?;
    let stored: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
    Strided::from(&call.output(&stored, DType::F32)?).permute(call, &inverse)
}

/// The host's side of `shaders/product/stack.wgsl`.
pub(in crate::ops) struct Stack {
    storage: Storage,
    dims: [usize; RANK],
    /// Where the first element lies in `dims`.
    origin: [usize; RANK],
    /// The dimension along which each of the four axes moves, if it does.
    axes: [Option<usize>; 4],
    /// Whether each element of the shader's array has two floats.
    is_in_pairs: bool,
}

impl Stack {
    /// The elements of `view`'s tensor from `offset` past its own, along four axes of (length,
    /// stride). They are copied if they form no box, which takes a reshape across a slice.
    pub fn new(
        call: Call<'_>,
        view: &Strided,
        offset: usize,
        axes: [(usize, usize); 4],
    ) -> Result<Self> {
        let (tensor, offset) = (view.base(), view.offset() + offset);
        if let Some(stack) = Self::in_place(tensor, offset, axes) {
            return Ok(stack);
        }
        let copy = Strided::of_axes(tensor.clone(), offset, axes).compacted(call)?;
        let axes = std::array::from_fn(|axis| (copy.shape()[axis], copy.strides()[axis]));
        Self::in_place(copy.base(), copy.offset(), axes)
            .ok_or_else(|| call.internal("a dense tensor is no box"))
    }

    /// The matrices of `view`, which is operand `own` in a call that [`for_each_stack`] makes.
    pub fn of_matrices<const N: usize>(
        call: Call<'_>,
        view: &Strided,
        batch: [Dimension<N>; 2],
        offsets: [usize; N],
        own: usize,
    ) -> Result<Self> {
        let [outer, inner] = batch.map(|dimension| (dimension.len, dimension.strides[own]));
        let [rows, columns] = [2, 1].map(|from_end| {
            let axis = view.shape().len() - from_end;
            (view.shape()[axis], view.strides()[axis])
        });
        Self::new(call, view, offsets[own], [outer, inner, rows, columns])
    }

    fn in_place(tensor: &Tensor, offset: usize, axes: [(usize, usize); 4]) -> Option<Self> {
        let (shape, storage) = (axes.map(|(len, _)| len), tensor.storage().clone());
        let strides = axes.map(|(len, stride)| if len == 1 { 0 } else { stride });
        let mut stack = Self {
            storage,
            dims: [1; RANK],
            origin: [0; RANK],
            axes: [None; 4],
            is_in_pairs: false,
        };
        if shape.contains(&0) {
            return Some(Self { dims: [0; RANK], ..stack });
        }
        let mut moving = [0, 1, 2, 3];
        moving.sort_by_key(|&axis| strides[axis]);
        let (mut dimension, mut stride) = (RANK - 1, 1);
        for axis in moving.into_iter().filter(|&axis| strides[axis] != 0) {
            if strides[axis] != 1 || stack.axes.contains(&Some(dimension)) {
                if !strides[axis].is_multiple_of(stride) {
                    return None;
                }
                stack.dims[dimension] = strides[axis] / stride;
                stack.origin[dimension] = offset / stride % stack.dims[dimension];
                (dimension, stride) = (dimension - 1, strides[axis]);
            }
            stack.axes[axis] = Some(dimension);
        }
        stack.dims[dimension] = tensor.len() / stride;
        stack.origin[dimension] = offset / stride;
        let fits = |(&len, moved): (&usize, Option<usize>)| {
            moved.is_none_or(|dimension| stack.origin[dimension] + len <= stack.dims[dimension])
        };
        shape.iter().zip(stack.axes).all(fits).then_some(stack)
    }

    /// All of `tensor`, which has five dimensions. The first is for the shader to add.
    pub fn of_parts(tensor: &Tensor) -> Self {
        let dims = std::array::from_fn(|dimension| tensor.shape()[dimension]);
        let axes = [1, 2, 3, 4].map(Some);
        Self {
            storage: tensor.storage().clone(),
            dims,
            origin: [0; RANK],
            axes,
            is_in_pairs: false,
        }
    }

    /// Whether every even row or column is the first of a pair of floats in one 64-bit word.
    pub fn lies_in_pairs(&self) -> bool {
        let [len, origin] = [self.dims[RANK - 1], self.origin[RANK - 1]];
        self.axes[2..].contains(&Some(RANK - 1)) && len % 2 == 0 && origin % 2 == 0
    }

    /// Whether it lies in pairs, and they are columns.
    pub fn columns_lie_in_pairs(&self) -> bool {
        self.lies_in_pairs() && self.axes[3] == Some(RANK - 1)
    }

    /// The same, for a shader whose array has 64-bit words. It must lie in pairs.
    pub fn in_pairs(mut self) -> Self {
        self.dims[RANK - 1] /= 2;
        self.origin[RANK - 1] /= 2;
        Self { is_in_pairs: true, ..self }
    }

    /// The box that holds these spans of the four axes.
    pub fn touched(&self, spans: [Span; 4]) -> [Span; RANK] {
        let mut cells = [Span::all(1); RANK];
        for (span, moved) in spans.into_iter().zip(self.axes) {
            match moved {
                _ if span.is_empty() => return [Span::all(0); RANK],
                Some(dimension) => cells[dimension] = span,
                None => {}
            }
        }
        if self.is_in_pairs {
            cells[RANK - 1] = cells[RANK - 1].blocks(2);
        }
        std::array::from_fn(|d| {
            Span::new(self.origin[d] + cells[d].start, self.origin[d] + cells[d].end)
        })
    }

    /// The shader's `Stack`.
    fn param(stack: Option<&Self>) -> [usize; RANK + 2] {
        let Some(&Self { origin: [a, b, c, d, e], axes, .. }) = stack else { return [0; RANK + 2] };
        let axes = axes.iter().rev().fold(0, |digits, moved| 16 * digits + moved.unwrap_or(RANK));
        [a, b, c, d, e, axes, 1]
    }
}

impl<'a, const N: usize> Job<'a, N> {
    /// An input of which a tile touches the `spans` of its four axes. `names` are those of its
    /// binding and of its `Stack`.
    pub(in crate::ops) fn read_stack(
        self,
        names: [&'static str; 2],
        stack: impl Into<Option<&'a Stack>>,
        spans: impl Fn([Span; N]) -> [Span; 4] + 'a,
    ) -> Self {
        let stack = stack.into();
        let touched = move |tile| stack.map(|own| own.touched(spans(tile))).unwrap_or_default();
        let (storage, dims) = stack.map(|own| (&own.storage, own.dims)).unzip();
        self.param(names[1], Stack::param(stack)).read(
            names[0],
            storage,
            dims.unwrap_or_default(),
            touched,
        )
    }

    /// The shader's `output`, of which a tile writes the box that `touched` gives.
    pub(in crate::ops) fn write_stack(
        self,
        stack: &'a Stack,
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.param("output_stack", Stack::param(Some(stack))).write(
            "output",
            &stack.storage,
            stack.dims,
            touched,
        )
    }
}
