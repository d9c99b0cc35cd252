//! The operands of one call of attention, and their checks.

use smallvec::{SmallVec, smallvec};

use crate::gpu::{Call, Kernel};
use crate::ops::{Strided, broadcast_shape};
use crate::{DType, Result, Tensor};

/// What a row gives if all of its scores are −∞.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "only ONNX models ask for NaNs")]
pub(crate) enum EmptyRows {
    Zero,
    /// As a softmax does.
    Nan,
    /// Zero, and so does a row with a score that is NaN or +∞: as a softmax whose NaNs are replaced.
    ZeroLikeNanRows,
}

impl EmptyRows {
    pub(super) fn named_in(kernel: Kernel) -> Kernel {
        const NAMES: &[&str] = &["Zero", "Nan", "ZeroLikeNanRows"];
        kernel.with("empty_rows", NAMES)
    }
}

/// What a boolean mask does: it replaces a score by `score` where its own truth is `when`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MaskedFill {
    pub when: bool,
    pub score: f32,
}

impl Default for MaskedFill {
    fn default() -> Self {
        Self { when: false, score: f32::NEG_INFINITY }
    }
}

/// The arguments of [`attention`](super::attention), read where they lie.
#[derive(Clone, Copy)]
pub(crate) struct AttentionViews<'a> {
    pub query: &'a Strided,
    pub key: &'a Strided,
    pub value: &'a Strided,
    pub mask: Option<&'a Strided>,
    pub fill: MaskedFill,
    pub scale: f32,
    pub causal: bool,
    pub empty_rows: EmptyRows,
    /// Axis `i` of the result is axis `order[i]` of `[.., L, V]`.
    pub order: Option<&'a [usize]>,
}

/// Checked operands. Each is repeated to fill the batch, and the mask to fill the scores.
pub(super) struct Problem {
    pub query: Strided,
    pub key: Strided,
    pub value: Strided,
    pub mask: Option<Strided>,
    pub fill: MaskedFill,
    pub scale: f32,
    pub causal: bool,
    pub empty_rows: EmptyRows,
}

impl Problem {
    pub fn new(call: Call<'_>, views: &AttentionViews<'_>) -> Result<Self> {
        let AttentionViews { query, key, value, mask, fill, scale, causal, empty_rows, .. } =
            *views;
        for (name, view) in [("query", query), ("key", key), ("value", value)] {
            call.expect(name, view.base(), DType::F32)?;
        }
        let matrix = match [query, key, value].map(Strided::shape) {
            [[.., rows, depth], [.., keys, key_depth], [.., values, _]]
                if depth == key_depth && keys == values =>
            {
                [*rows, *keys]
            }
            [query, key, value] => {
                return Err(call.bad_shape(format!(
                    "query is {query:?}, key is {key:?} and value is {value:?}, but they must be \
                     [.., L, E], [.., S, E] and [.., S, V]"
                )));
            }
        };
        let mut batches: SmallVec<[_; 4]> = smallvec![
            ("the batch of query", split(query).0),
            ("the batch of key", split(key).0),
            ("the batch of value", split(value).0),
        ];
        if let Some(mask) = mask {
            call.expect("mask", mask.base(), mask.base().dtype())?;
            let (batch, own) = split(mask);
            if own.iter().rev().zip(matrix.iter().rev()).any(|(own, len)| ![1, *len].contains(own))
            {
                return Err(call.bad_shape(format!(
                    "mask is {:?}, but must broadcast to [.., {}, {}]: a row for each query, and \
                     a column for each key",
                    mask.shape(),
                    matrix[0],
                    matrix[1]
                )));
            }
            batches.push(("the batch of mask", batch));
        }
        let batch = broadcast_shape(call, &batches)?;
        let whole = |mask: &Strided| mask.broadcast_to(call, &[&batch[..], &matrix].concat());
        Ok(Self {
            query: query.batched(call, &batch)?,
            key: key.batched(call, &batch)?,
            value: value.batched(call, &batch)?,
            mask: mask.map(whole).transpose()?,
            fill,
            scale,
            causal,
            // With no keys at all, the sum over them is 0 in any case.
            empty_rows: if matrix[1] == 0 { EmptyRows::Zero } else { empty_rows },
        })
    }

    /// The axis of the queries, or of the keys. The batch comes before it.
    pub fn row_axis(&self) -> usize {
        self.query.shape().len() - 2
    }

    pub fn rows(&self) -> usize {
        self.query.shape()[self.row_axis()]
    }

    pub fn keys(&self) -> usize {
        self.key.shape()[self.row_axis()]
    }

    pub fn depth(&self) -> usize {
        self.query.shape()[self.row_axis() + 1]
    }

    pub fn columns(&self) -> usize {
        self.value.shape()[self.row_axis() + 1]
    }

    /// `[.., L, last]`.
    pub fn shape_with(&self, last: usize) -> SmallVec<[usize; 6]> {
        let mut shape = SmallVec::from_slice(self.query.shape());
        shape[self.row_axis() + 1] = last;
        shape
    }

    pub fn operands(&self) -> [Option<&Strided>; 4] {
        [Some(&self.query), Some(&self.key), Some(&self.value), self.mask.as_ref()]
    }

    /// For a `result` that no launch computes from the operands.
    pub fn pass_faults_to(&self, result: &Tensor) {
        for operand in self.operands().into_iter().flatten() {
            result.storage().inherit(operand.base().storage());
        }
    }

    /// The shaders' `Masking`.
    pub fn masking(&self) -> [u32; 4] {
        let is_boolean = self.mask.as_ref().is_some_and(|mask| mask.base().dtype() != DType::F32);
        [self.causal.into(), is_boolean.into(), self.fill.when.into(), self.fill.score.to_bits()]
    }
}

/// The sizes of the batch, and of the last two axes or fewer.
fn split(view: &Strided) -> (&[usize], &[usize]) {
    view.shape().split_at(view.shape().len().saturating_sub(2))
}
