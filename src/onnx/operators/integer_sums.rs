//! Convolutions and matrix products of bytes, summed exactly in `i32`.
//!
//! They run on the kernels for floats, a few terms at a time. Bytes less their zero points are at
//! most 255 in size, so every partial sum of [`EXACT_TERMS`] is whole and below 2²⁴.

use std::ops::Range;

use super::conv::Convolution;
use super::matrix::with_vectors;
use super::prelude::*;
use super::quantize::{Granularity, dequantized, expect_bytes, quantized};
use crate::onnx::graph::Run;
use crate::ops::elementwise::Input;
use crate::ops::{Epilogue, Function, Strided};
use crate::{DType, Precision};

pub(super) const OPERATORS: &[Entry] = &[
    ("ConvInteger", 2..=4, |node| convolution(node, INTEGER)),
    ("QLinearConv", 8..=9, |node| convolution(node, QLINEAR)),
    ("MatMulInteger", 2..=4, |node| product(node, INTEGER)),
    ("QLinearMatMul", 8..=8, |node| product(node, QLINEAR)),
];

const EXACT_TERMS: usize = 256;
/// A kernel with more taps than [`EXACT_TERMS`] is copied once for each group of that many.
const MAX_TAPS: usize = 4096;

/// Where a node has its inputs.
#[derive(Clone, Copy)]
struct InputLayout {
    data: [usize; 2],
    zeros: [usize; 2],
    /// Whether the result is quantised again, by the inputs that follow.
    has_scales: bool,
}

const INTEGER: InputLayout = InputLayout { data: [0, 1], zeros: [2, 3], has_scales: false };
const QLINEAR: InputLayout = InputLayout { data: [0, 3], zeros: [2, 5], has_scales: true };
const SCALES: [usize; 3] = [1, 4, 6];
const RESULT_ZERO: usize = 7;
const BIAS: usize = 8;

/// Makes a zero point or a scale broadcast to an operand of some shape.
type Broadcast = fn(&Inputs<'_>, &Value, &[usize]) -> Result<Tensor>;

const ALL: Broadcast = |inputs, parameter, _| match parameter.len() {
    1 => parameter.tensor(inputs.call)?.reshape([]),
    _ => Err(inputs
        .call
        .bad_shape(format!("{:?} must be one scale or zero point for all", parameter.shape()))),
};
const BY_FILTER: Broadcast =
    |inputs, own, shape| Granularity { axis: 0, block: 0 }.broadcast(inputs, own, shape);
const BY_CHANNEL: Broadcast =
    |inputs, own, shape| Granularity { axis: 1, block: 0 }.broadcast(inputs, own, shape);
const BY_ROW: Broadcast = |inputs, own, shape| match own.rank() {
    0 | 1 => Granularity { axis: -2, block: 0 }.broadcast(inputs, own, shape),
    _ => own.tensor(inputs.call),
};
const BY_COLUMN: Broadcast = |inputs, own, shape| match own.rank() {
    0 | 1 => Granularity { axis: -1, block: 0 }.broadcast(inputs, own, shape),
    _ => own.tensor(inputs.call),
};

impl InputLayout {
    /// Operand `side` less its zero point, as floats.
    fn centred(self, inputs: &Inputs<'_>, side: usize, broadcast: Broadcast) -> Result<Tensor> {
        let (data, zero) = (inputs.value(self.data[side])?, inputs.optional(self.zeros[side]));
        expect_bytes(inputs, inputs.same_type(&[data, zero.unwrap_or(data)])?)?;
        let zero = zero.map(|zero| broadcast(inputs, zero, data.shape())).transpose()?;
        dequantized(inputs.call, &data.tensor(inputs.call)?, None, zero.as_ref())
    }

    /// What `prepare` makes of the second operand, once and for all if that is constant.
    fn weights<T>(
        self,
        node: &mut Node,
        prepare: impl Fn(&Inputs<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let own: Vec<_> = (0..node.inputs()).map(|index| node.constant(index)).collect();
        let [data, zero] = [self.data[1], self.zeros[1]];
        if own[data].is_none() || (node.is_given(zero) && own[zero].is_none()) {
            return Ok(None);
        }
        let prepared = prepare(&Inputs {
            call: node.call,
            run: &Run::new(node.call.gpu),
            own: &own,
            captured: &[],
        })?;
        node.release(data);
        Ok(Some(prepared))
    }

    /// The node's result from its `sums`, to which `broadcasts` fit the operands' scales.
    fn finish(
        self,
        inputs: &Inputs<'_>,
        sums: Tensor,
        broadcasts: [Broadcast; 2],
    ) -> Result<Value> {
        if !self.has_scales {
            return Ok(Value::on_device(ElementType::I32, sums));
        }
        let at = |index: usize, broadcast: Broadcast| {
            broadcast(inputs, inputs.value(index)?, sums.shape())
        };
        let factor = at(SCALES[0], broadcasts[0])?
            .mul(&at(SCALES[1], broadcasts[1])?)?
            .div(&at(SCALES[2], ALL)?)?;
        let floats = dequantized(inputs.call, &sums, Some(&factor), None)?;
        quantized(
            inputs,
            &floats,
            None,
            Some(&at(RESULT_ZERO, ALL)?),
            inputs.value(RESULT_ZERO)?.element_type(),
        )
    }
}

/// `0..len` in parts of at most `most`. There is at least one.
fn parts(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.max(1)).step_by(most).map(move |start| start..len.min(start + most))
}

/// The `i32` sum of at least one tensor of whole floats, which are computed in `f32`.
fn total(call: Call<'_>, mut terms: impl Iterator<Item = Result<Tensor>>) -> Result<Tensor> {
    let add = |sum: Option<Tensor>, term: Result<Tensor>| {
        Function::AddWhole
            .of(call, [sum.as_ref().map_or(0.into(), Input::from), (&term?).into()])
            .map(Some)
    };
    Precision::F32
        .scope(|| terms.try_fold(None, add))?
        .ok_or_else(|| call.internal("a sum has no terms"))
}

fn product(node: &mut Node, layout: InputLayout) -> Result<Operator> {
    let prepare = move |inputs: &Inputs<'_>| layout.centred(inputs, 1, BY_COLUMN);
    let prepared = layout.weights(node, prepare)?;
    Ok(Operator::single(move |inputs| {
        let (call, a) = (inputs.call, layout.centred(inputs, 0, BY_ROW)?);
        let b = prepared.clone().map_or_else(|| prepare(inputs), Ok)?;
        let result = with_vectors(&a, &b, |a, b| {
            let term = |terms: Range<usize>| {
                let left = Strided::from(a).slice(call, a.rank() - 1, terms.clone())?;
                let right = Strided::from(b).slice(call, b.rank() - 2, terms)?;
                ops::product(call, &left, &right, Epilogue::default())
            };
            let sums = match (a.shape(), b.shape()) {
                ([.., depth], [.., rows, _]) if depth == rows && !a.is_empty() && !b.is_empty() => {
                    total(call, parts(*depth, EXACT_TERMS).map(term))
                }
                _ => total(call, [ops::matmul(a, b)].into_iter()),
            };
            layout.finish(inputs, sums?, [BY_ROW, BY_COLUMN])?.tensor(call)
        })?;
        Ok(match layout.has_scales {
            true => inputs.value(RESULT_ZERO)?.like(result),
            false => Value::on_device(ElementType::I32, result),
        })
    }))
}

/// A weight in pieces of few terms, each with its channels among those of a group.
#[derive(Clone)]
struct Filters {
    depth: usize,
    pieces: Vec<(Range<usize>, Value)>,
}

impl Filters {
    fn of(call: Call<'_>, weight: &Tensor) -> Result<Self> {
        let &[_, depth, ref sides @ ..] = weight.shape() else {
            return Err(call
                .bad_shape(format!("the weight is {:?}, which is too few axes", weight.shape())));
        };
        let (taps, mut pieces) = (sides.iter().product::<usize>(), Vec::new());
        if weight.is_empty() {
            return Ok(Self { depth, pieces: vec![(0..depth, weight.clone().into())] });
        }
        if taps > MAX_TAPS {
            return Err(call
                .too_large(format!("a kernel of {sides:?} is past the limit of {MAX_TAPS} taps")));
        }
        for channels in parts(depth, (EXACT_TERMS / taps.max(1)).max(1)) {
            let piece = ops::slice(weight, 1, channels.clone())?;
            if taps <= EXACT_TERMS {
                pieces.push((channels, piece.into()));
                continue;
            }
            // Even one channel has too many, so each piece has zeros for the other taps.
            for own in parts(taps, EXACT_TERMS) {
                let is_own =
                    ops::tabulate(call, taps, DType::I32, |tap| own.contains(&tap).into())?;
                pieces.push((
                    channels.clone(),
                    ops::select(&is_own.reshape(sides)?, &piece, 0.0)?.into(),
                ));
            }
        }
        Ok(Self { depth, pieces })
    }
}

fn convolution(node: &mut Node, layout: InputLayout) -> Result<Operator> {
    let layer = Convolution::exact(node)?;
    let prepare =
        move |inputs: &Inputs<'_>| Filters::of(inputs.call, &layout.centred(inputs, 1, BY_FILTER)?);
    let prepared = layout.weights(node, prepare)?;
    Ok(Operator::single(move |inputs| {
        let (call, input) = (inputs.call, layout.centred(inputs, 0, ALL)?);
        let Filters { depth, pieces } = prepared.clone().map_or_else(|| prepare(inputs), Ok)?;
        let (images, sides) = match input.shape() {
            [images, channels, sides @ ..] if *channels == layer.groups * depth => (*images, sides),
            shape => {
                return Err(call.bad_shape(format!(
                    "the weight expects {} channels, but the input is {shape:?}",
                    layer.groups * depth
                )));
            }
        };
        let grouped = input.reshape([images * layer.groups, depth, sides.iter().product()])?;
        let term = |(channels, weight): &(Range<usize>, Value)| {
            let shape = [&[images, layer.groups * channels.len()], sides].concat();
            let part = ops::slice(&grouped, 1, channels.clone())?.reshape(shape)?.into();
            layer.run(&Inputs { own: &[Some(&part), Some(weight)], ..*inputs })?.tensor(call)
        };
        let mut sums = total(call, pieces.iter().map(term))?;
        if let Some(bias) = inputs.optional(BIAS) {
            sums = sums.add(&BY_CHANNEL(inputs, bias, sums.shape())?)?;
        }
        layout.finish(inputs, sums, [ALL, BY_CHANNEL])
    }))
}
