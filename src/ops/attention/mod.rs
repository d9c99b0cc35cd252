//! Scaled dot-product attention.

mod blocks;
mod fused;
mod matrix_check;
mod method;
mod problem;

use method::Method;
use problem::Problem;
pub(crate) use problem::{AttentionViews, EmptyRows, MaskedFill};

use super::Strided;
use super::product::stack::ordered_output;
use crate::gpu::{Call, Kernel};
use crate::{Result, Tensor};

const OP: &str = "attention";

pub(super) fn kernels() -> Vec<Kernel> {
    Method::all().map(Method::kernel).chain(blocks::kernels()).collect()
}

/// Options of [`attention`]. Without a mask, the lifetime can be `'static`.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Attention<'a> {
    mask: Option<&'a Tensor>,
    causal: bool,
    scale: Option<f64>,
}

impl Attention<'_> {
    /// Every query sees every key, and the scale is 1/√E.
    pub fn new() -> Self {
        Self::default()
    }

    /// A mask that broadcasts to the scores `[.., L, S]`.
    ///
    /// One of `i32` hides a key from a query where it is 0. One of `f32` is added to the scaled
    /// scores, hides where it is −∞, and gets a gradient.
    pub fn mask(self, mask: &Tensor) -> Attention<'_> {
        Attention { mask: Some(mask), causal: self.causal, scale: self.scale }
    }

    /// Whether query `i` sees only keys 0 to `i`, whatever L and S are. A mask applies as well.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// What the dot products are multiplied by, in place of 1/√E.
    pub fn scale(self, scale: impl Into<f64>) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }
}

/// `softmax(scale · query · keyᵀ + mask) · value`, as PyTorch's `scaled_dot_product_attention` with
/// no dropout.
///
/// `query` is `[.., L, E]`, `key` `[.., S, E]` and `value` `[.., S, V]`, and the result is
/// `[.., L, V]`. The dimensions before the last two, such as the batch and the heads, broadcast as
/// in [`add`](super::add). For groups of query heads that share a key and a value, reshape the
/// query to `[B, G, R, L, E]` and the others to `[B, G, 1, S, ..]`.
///
/// - A query that sees no key gives zeros, and passes no gradient on. One with a score that is NaN
///   or +∞ gives NaN. Finite scores may be of any size.
/// - A hidden key has a weight of 0, so a NaN or an infinity in its value may still make results
///   NaN. One in the key itself may reach the gradients.
/// - Under [`Precision::F16`](crate::Precision::F16), a GPU rounds the factors of every product to
///   `f16`, in the gradients too. The mask and the softmax stay in `f32`.
///
#[doc = example!(
    "let tokens = ops::randn(&gpu, [2, 8, 100, 64], 1)?; // [batch, heads, tokens, width]",
    "let mixed = ops::attention(&tokens, &tokens, &tokens, ops::Attention::new().causal(true))?;",
    "assert_eq!(mixed.shape(), [2, 8, 100, 64]);",
)]
///
/// # Memory
///
/// Memory grows with L + S, and not with L × S. The forward pass is one launch, which stores no
/// scores.
///
/// The backward pass keeps only the inputs, and computes the scores again in blocks of whole rows.
/// A block takes at most 16 MiB and a 64th of the budget, or else one row. Three are held at once.
/// Heads wider than 256 take those blocks in the forward pass too, as do keys wider than 128 on a
/// software driver.
pub fn attention(
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    options: Attention<'_>,
) -> Result<Tensor> {
    let call = Call::new(OP, query.gpu());
    let Attention { mask, causal, scale } = options;
    let depth = query.shape().last().map_or(1, |&depth| depth.max(1));
    let scale = scale.unwrap_or(1.0 / (depth as f64).sqrt());
    if !(scale as f32).is_finite() {
        return Err(call.bad_argument(format!("scale is {scale:e}, but must be a finite f32")));
    }
    let mask_view = mask.map(Strided::from);
    let views = AttentionViews {
        query: &query.into(),
        key: &key.into(),
        value: &value.into(),
        mask: mask_view.as_ref(),
        fill: MaskedFill::default(),
        scale: scale as f32,
        causal,
        empty_rows: EmptyRows::Zero,
        order: None,
    };
    let problem = Problem::new(call, &views)?;
    let output = forward(call, &problem, None)?;
    let inputs = [Some(query), Some(key), Some(value), mask];
    Ok(output.with_rule(inputs, move |gradient, wanted| {
        blocks::backward(Call::new(OP, gradient.gpu()), &problem, gradient, wanted)
    }))
}

/// Untracked [`attention`] of operands with any strides.
#[allow(dead_code, reason = "only ONNX models call it")]
pub(crate) fn attend(call: Call<'_>, views: AttentionViews<'_>) -> Result<Tensor> {
    forward(call, &Problem::new(call, &views)?, views.order)
}

fn forward(call: Call<'_>, problem: &Problem, order: Option<&[usize]>) -> Result<Tensor> {
    let output = ordered_output(call, &problem.shape_with(problem.columns()), order)?;
    if output.base().is_empty() {
        problem.pass_faults_to(output.base());
    } else if Method::takes(call, problem) {
        fused::forward(call, problem, &output)?;
    } else {
        blocks::forward(call, problem, &output)?;
    }
    Ok(output.base().clone())
}
