//! Padding, tiling, and trading channels for pixels.

use super::prelude::*;
use crate::onnx::host::{offsets, stay_on_host, strides};
use crate::onnx::value::device_integer;
use crate::ops::PadMode;
use crate::ops::index::pad::pad_or_cut;
use crate::ops::index::shuffle::{ChannelOrder, depth_to_space, space_to_depth};

pub(super) const OPERATORS: &[Entry] = &[
    ("Pad", 2..=4, pad),
    ("Tile", 2..=2, tile),
    ("DepthToSpace", 1..=1, |node| shuffle(node, depth_to_space)),
    ("SpaceToDepth", 1..=1, |node| shuffle(node, space_to_depth)),
];

fn pad(node: &mut Node) -> Result<Operator> {
    let choices = [
        ("constant", PadMode::Constant(0.0)),
        ("reflect", PadMode::Reflect),
        ("edge", PadMode::Replicate),
        ("wrap", PadMode::Circular),
    ];
    let mode = node.choice("mode", &choices)?;
    Ok(Operator::single(move |inputs| {
        let (call, data, pads) = (inputs.call, inputs.value(0)?, inputs.integers(1)?);
        let axes = match inputs.if_given(3, Inputs::integers)? {
            Some(axes) => inputs.axes(&axes, data.rank())?,
            None => (0..data.rank()).collect(),
        };
        if pads.len() != 2 * axes.len() {
            return Err(call.bad_shape(format!(
                "pads {pads:?} must have two numbers for each of the axes {axes:?}"
            )));
        }
        let mut amounts = vec![[0; 2]; data.rank()];
        for (number, &axis) in axes.iter().enumerate() {
            amounts[axis] = [pads[number], pads[axes.len() + number]];
        }
        let mode = match (mode, inputs.optional(2).filter(|value| !value.is_empty())) {
            (PadMode::Constant(_), Some(value)) => PadMode::Constant(
                match inputs.same_type(&[data, &value.clone().with_float_type_of(data)])?.is_float()
                {
                    true => inputs.real(2)?,
                    false => device_integer(call, inputs.integer(2)?)?.into(),
                },
            ),
            _ => mode,
        };
        Ok(data.like(pad_or_cut(call, &inputs.tensor(0)?, amounts, mode)?))
    }))
}

fn tile(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| {
        let (data, repeats) = (inputs.value(0)?, inputs.sizes(1)?);
        if repeats.len() != data.rank() {
            return Err(inputs.call.bad_shape(format!(
                "repeats {repeats:?} must have one number for each axis of {:?}",
                data.shape()
            )));
        }
        let sides = || repeats.iter().zip(data.shape());
        let shape: Vec<_> = sides().map(|(&times, &len)| times.saturating_mul(len)).collect();
        if !shape.contains(&0) && stay_on_host(&[data], &shape) {
            let split: Vec<_> = sides().flat_map(|(&times, &len)| [times, len]).collect();
            let steps: Vec<_> = strides(data.shape()).into_iter().flat_map(|s| [0, s]).collect();
            return data.pick(inputs.call, &shape, offsets(&split, 0, &steps));
        }
        Ok(data.like(ops::tile(&inputs.tensor(0)?, &repeats)?))
    }))
}

type Shuffle = fn(Call<'_>, &Tensor, usize, ChannelOrder) -> Result<Tensor>;

fn shuffle(node: &mut Node, function: Shuffle) -> Result<Operator> {
    let side = node.count("blocksize")?.ok_or_else(|| node.missing("blocksize"))?;
    let order =
        ChannelOrder { is_channel_major: node.choice("mode", &[("DCR", false), ("CRD", true)])? };
    Ok(Operator::single(move |inputs| {
        let (call, data) = (inputs.call, inputs.value(0)?);
        call.sizes("input", data.shape(), ["N", "C", "H", "W"])?;
        Ok(data.like(function(call, &inputs.tensor(0)?, side, order)?))
    }))
}
