//! The `Attention` operator. Attention that is written as several nodes is fused instead.

use super::prelude::*;
use crate::DType;
use crate::ops::reduce::Reduce;
use crate::ops::{Comparison, PadMode};

pub(super) const OPERATORS: &[Entry] = &[("Attention", 3..=7, attention)];

const MASK: usize = 3;
const PAST: [usize; 2] = [4, 5];
const LENGTHS: usize = 6;

struct Attention {
    /// The numbers of query heads and of key heads, for inputs that have no axis of heads.
    heads: [Option<usize>; 2],
    scale: Option<f32>,
    softcap: f32,
    /// How many keys before and after its own position a query sees.
    window: [Option<i32>; 2],
    /// Whether a mask of one key is broadcast to all keys. From opset 24, it hides the others.
    broadcasts_mask: bool,
    /// The stage of the scores that is an output too: plain, capped, masked, or the weights.
    scores_output: Option<usize>,
}

fn attention(node: &mut Node) -> Result<Operator> {
    let mut window = [None; 2];
    for (side, name) in window.iter_mut().zip(["left_window_size", "right_window_size"]) {
        *side = match node.int(name)?.unwrap_or(-1) {
            -1 => None,
            size @ 0.. => Some(size.min(i32::MAX.into()) as i32),
            size => return Err(invalid(format!("{name} is {size}, but must be -1 or more"))),
        };
    }
    if node.flag("is_causal", false)? {
        window[1] = Some(0);
    }
    let stage = match node.int("qk_matmul_output_mode")?.unwrap_or(0) {
        stage @ 0..=3 => stage as usize,
        other => return Err(invalid(format!("qk_matmul_output_mode is {other}, not 0 to 3"))),
    };
    if node.is_given(PAST[0]) != node.is_given(PAST[1])
        || (node.is_given(PAST[0]) && node.is_given(LENGTHS))
    {
        return Err(invalid("past_key and past_value go together, and without nonpad_kv_seqlen"));
    }
    // The softmax is in f32 for every kind of float.
    node.int("softmax_precision")?;
    let attention = Attention {
        heads: [node.count("q_num_heads")?, node.count("kv_num_heads")?],
        scale: node.float("scale")?,
        softcap: node.float("softcap")?.unwrap_or(0.0),
        window,
        broadcasts_mask: node.opset < 24,
        scores_output: node.wants(3).then_some(stage),
    };
    Ok(Operator::multiple(4, move |inputs| attention.run(inputs)))
}

impl Attention {
    /// The query, the key or the value as `[batch, heads, length, width]`, after any past ones.
    fn by_head(&self, inputs: &Inputs<'_>, index: usize) -> Result<Tensor> {
        let mut tensor = inputs.floats(index)?;
        if let (&[batch, length, all], Some(heads)) = (tensor.shape(), self.heads[index.min(1)]) {
            tensor =
                ops::permute(&tensor.reshape([batch, length, heads, all / heads])?, [0, 2, 1, 3])?;
        }
        inputs.call.dims(["Q", "K", "V"][index], &tensor, ["batch", "heads", "length", "width"])?;
        match index.checked_sub(1).and_then(|own| inputs.optional(PAST[own])) {
            Some(past) => ops::concat([past.tensor(inputs.call)?, tensor], 2),
            None => Ok(tensor),
        }
    }

    /// What is added to the scores of shape `[batch, heads, queries, keys]`, with four axes.
    fn bias(
        &self,
        inputs: &Inputs<'_>,
        shape @ [batch, _, queries, keys]: [usize; 4],
        window: [Option<i32>; 2],
    ) -> Result<Option<Tensor>> {
        let (call, mut bias) = (inputs.call, None);
        if let Some(mut mask) = inputs.if_given(MASK, Inputs::tensor)? {
            if mask.dtype() != DType::F32 {
                mask = match inputs.value(MASK)?.element_type() {
                    ElementType::Bool => ops::select(&mask, 0.0, f32::NEG_INFINITY)?,
                    _ => mask.cast(DType::F32)?,
                };
            }
            let mask = mask
                .reshape([&vec![1; 4usize.saturating_sub(mask.rank())], mask.shape()].concat())?;
            let own = call.dims("attn_mask", &mask, ["batch", "heads", "queries", "keys"])?;
            if own[3] > keys || (0..3).any(|axis| ![1, shape[axis]].contains(&own[axis])) {
                return Err(call.bad_shape(format!(
                    "attn_mask {own:?} does not broadcast to the scores {shape:?}"
                )));
            }
            bias = Some(match self.broadcasts_mask && own[3] == 1 {
                true => mask.add(&Tensor::zeros(call.gpu, [keys])?)?,
                false => {
                    ops::pad(&mask, [[0, keys - own[3]]], PadMode::Constant(f64::NEG_INFINITY))?
                }
            });
        }
        let lengths = inputs
            .if_given(LENGTHS, Inputs::tensor)?
            .map(|own| own.reshape([batch, 1, 1, 1]))
            .transpose()?;
        if lengths.is_none() && window == [None; 2] {
            return Ok(bias);
        }
        let mut hide_unless = |a: &Tensor, comparison, b: &Tensor| -> Result<()> {
            let zero = || Tensor::zeros(call.gpu, [1; 4]);
            let shown = bias.take().map_or_else(zero, Ok)?;
            bias = Some(ops::select(&ops::compare(a, comparison, b)?, &shown, f32::NEG_INFINITY)?);
            Ok(())
        };
        let count = |len: usize| ops::arange(call.gpu, 0, len as f64, 1, DType::I32);
        let (key, query) = (count(keys)?, count(queries)?.reshape([queries, 1])?);
        let place = match &lengths {
            Some(lengths) => {
                hide_unless(&key, Comparison::Less, lengths)?;
                query.add(&lengths.sub(queries as i32)?)?
            }
            None => query.add(inputs.optional(PAST[0]).map_or(0, |past| past.shape()[2] as i32))?,
        };
        if let Some(before) = window[0] {
            hide_unless(
                &key,
                Comparison::GreaterOrEqual,
                &place.sub(before.min(keys.max(queries) as i32))?,
            )?;
        }
        if let Some(after) = window[1] {
            hide_unless(&key.sub(after)?, Comparison::LessOrEqual, &place)?;
        }
        Ok(bias)
    }

    fn run(&self, inputs: &Inputs<'_>) -> Result<Vec<Value>> {
        let (query, key, value) =
            (self.by_head(inputs, 0)?, self.by_head(inputs, 1)?, self.by_head(inputs, 2)?);
        let [[batch, heads, queries, width], [_, groups, keys, _], [.., columns]] =
            [&query, &key, &value]
                .map(|own| std::array::from_fn::<_, 4, _>(|axis| own.shape()[axis]));
        if key.shape() != [batch, groups, keys, width]
            || value.shape()[..3] != key.shape()[..3]
            || groups == 0
            || heads % groups != 0
        {
            return Err(inputs.call.bad_shape(format!(
                "by head, Q is {:?}, K is {:?} and V is {:?}, which do not go together",
                query.shape(),
                key.shape(),
                value.shape()
            )));
        }
        // The heads that share a key get an axis of their own.
        let grouped = |tensor: &Tensor| {
            let (own, shared) = (tensor.shape(), tensor.shape()[1].min(groups));
            tensor.reshape([own[0], shared, own[1] / shared.max(1), own[2], own[3]])
        };
        let is_fused = self.softcap <= 0.0 && self.scores_output.is_none();
        let has_cache = [PAST[0], LENGTHS].iter().any(|&index| inputs.optional(index).is_some());
        let is_triangle = is_fused && !has_cache && self.window[1] == Some(0);
        let window = [self.window[0], self.window[1].filter(|_| !is_triangle)];
        let bias = self
            .bias(inputs, [batch, heads, queries, keys], window)?
            .as_ref()
            .map(grouped)
            .transpose()?;
        let (q, k, v) = (grouped(&query)?, grouped(&key)?, grouped(&value)?);
        let scale = self.scale.map_or(1.0 / (width.max(1) as f64).sqrt(), f64::from);

        let (mut mixed, shown);
        if is_fused {
            let options = ops::Attention::new().scale(scale).causal(is_triangle);
            mixed = ops::attention(
                &q,
                &k,
                &v,
                bias.as_ref().map_or(options, |bias| options.mask(bias)),
            )?;
            shown = None;
        } else {
            let stages = self.stages(inputs.call, &q.mul(scale)?, &k, bias)?;
            mixed = ops::matmul(&stages[3], &v)?;
            shown = self
                .scores_output
                .map(|stage| stages[stage].reshape([batch, heads, queries, keys]))
                .transpose()?;
        }
        mixed = mixed.reshape([batch, heads, queries, columns])?;
        if inputs.value(0)?.rank() == 3 {
            mixed =
                ops::permute(&mixed, [0, 2, 1, 3])?.reshape([batch, queries, heads * columns])?;
        }
        let mut outputs = vec![
            inputs.value(0)?.like(mixed),
            inputs.value(1)?.like(key),
            inputs.value(2)?.like(value),
        ];
        outputs.extend(shown.map(|scores| outputs[0].like(scores)));
        Ok(outputs)
    }

    /// All the scores at once, which the fused kernel never holds.
    fn stages(
        &self,
        call: Call<'_>,
        query: &Tensor,
        key: &Tensor,
        bias: Option<Tensor>,
    ) -> Result<[Tensor; 4]> {
        let plain = ops::matmul(query, &ops::permute(key, [0, 1, 2, 4, 3])?)?;
        let capped = match self.softcap > 0.0 {
            true => ops::tanh(&plain.div(self.softcap)?)?.mul(self.softcap)?,
            false => plain.clone(),
        };
        let masked = bias.map_or(Ok(capped.clone()), |bias| capped.add(&bias))?;
        let best = Reduce::Max.apply(call.op, &masked, &[4])?.unsqueeze(-1)?;
        let sees_nothing = ops::compare(&best, Comparison::Equal, f32::NEG_INFINITY)?;
        let weights = ops::select(&sees_nothing, 0.0, &ops::softmax(&masked, 4)?)?;
        Ok([plain, capped, masked, weights])
    }
}
