//! Softmax and the normalisations.

use super::arithmetic::{ADD, DIV, MUL, SUB};
use super::generate::read_stash_type;
use super::prelude::*;
use super::reduce::reduce;
use super::shape::as_matrix;
use super::unary;
use crate::ops::{Comparison, Reduce, Unary};

pub(super) const OPERATORS: &[Entry] = &[
    ("Softmax", 1..=1, |node| softmax(node, ops::softmax)),
    ("LogSoftmax", 1..=1, |node| softmax(node, log_softmax)),
    ("BatchNormalization", 5..=5, batch_norm),
    ("InstanceNormalization", 3..=3, |node| group_norm(node, None)),
    ("GroupNormalization", 3..=3, |node| {
        read_stash_type(node)?;
        let groups = node.count("num_groups")?.ok_or_else(|| node.missing("num_groups"))?;
        group_norm(node, Some(groups))
    }),
    ("LayerNormalization", 2..=3, layer_norm),
];

fn softmax(node: &mut Node, function: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Operator> {
    // Before opset 13, it runs over the axis and all those after it.
    let flattens = node.opset < 13;
    let axis = node.int("axis")?.unwrap_or(if flattens { 1 } else { -1 });
    Ok(Operator::single(move |inputs| {
        let (call, data) = (inputs.call, inputs.value(0)?);
        let result = match inputs.axis(axis, data.rank())? {
            axis if flattens => function(&as_matrix(call, data, axis)?.tensor(call)?, 1)?,
            axis => function(&data.tensor(call)?, axis)?,
        };
        Ok(data.like(result.reshape(data.shape())?))
    }))
}

/// Sums the terms but for the largest, so that a probability near 1 keeps its digits, as the
/// operator's definition asks.
fn log_softmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    if input.is_empty() {
        return Ok(input.clone());
    }
    let mut shape = input.shape().to_vec();
    shape[axis] = 1;
    let lowered = ops::sub(input, &ops::max(input, [axis])?.reshape(&shape)?)?;
    let is_peak = ops::compare(&lowered, Comparison::Equal, 0)?;
    let ties = ops::sub(&ops::sum(&ops::select(&is_peak, 1.0, 0.0)?, [axis])?, 1)?;
    let others = ops::sum(&ops::select(&is_peak, 0, &ops::exp(&lowered)?)?, [axis])?;
    let log_of_rest = ops::log(&ops::add(&ties, &others)?)?.reshape(&shape)?;
    ops::sub(&lowered, &Unary::Softplus.apply("LogSoftmax", &log_of_rest)?)
}

fn epsilon(node: &mut Node) -> Result<f32> {
    Ok(node.float("epsilon")?.unwrap_or(1e-5))
}

/// The parameters of a layer may be f32 where its data is f16, and the device holds both alike.
fn float(inputs: &Inputs<'_>, index: usize) -> Result<Value> {
    match inputs.value(index)? {
        value if value.element_type().is_float() => Ok(value.retyped(ElementType::F32)),
        value => Err(inputs.bad_type(format!("input {index} holds {}", value.element_type()))),
    }
}

/// The standard deviation.
fn spread(call: Call<'_>, variance: &Value, epsilon: f32) -> Result<Value> {
    unary::apply(call, Unary::Sqrt, &ADD.with_number(call, variance, epsilon)?)
}

/// `data` with mean 0 and variance 1 along `axes`, and the mean and the variance that it had.
fn standardized(call: Call<'_>, data: &Value, axes: &[usize], epsilon: f32) -> Result<[Value; 3]> {
    let mean = reduce(call, Reduce::Mean, data, axes)?;
    let centred = SUB.apply(call, data, &mean)?;
    let variance = reduce(call, Reduce::Mean, &MUL.apply(call, &centred, &centred)?, axes)?;
    Ok([DIV.apply(call, &centred, &spread(call, &variance, epsilon)?)?, mean, variance])
}

/// `data * scale + shift`, for `data` `[N, C, ..]` and the others `[C]`.
fn per_channel(call: Call<'_>, data: &Value, scale: &Value, shift: &Value) -> Result<Value> {
    let channels = data.shape().get(1..2).unwrap_or(&[1]);
    if scale.shape() != channels || shift.shape() != channels {
        let shapes = [scale, shift, data].map(Value::shape);
        return Err(call.bad_shape(format!(
            "scale {:?} and bias {:?} must have one element for each channel of {:?}",
            shapes[0], shapes[1], shapes[2]
        )));
    }
    let shape = [channels, &vec![1; data.rank().saturating_sub(2)]].concat();
    let scaled = MUL.apply(call, data, &scale.reshaped(call, &shape)?)?;
    ADD.apply(call, &scaled, &shift.reshaped(call, &shape)?)
}

/// The scale and the shift that a trained batch norm comes to.
fn folded(call: Call<'_>, parameters: [Value; 4], epsilon: f32) -> Result<[Value; 2]> {
    let shapes = parameters.each_ref().map(Value::shape);
    if shapes.iter().any(|&shape| shape != shapes[0] || shape.len() != 1) {
        return Err(
            call.bad_shape(format!("scale, bias, mean and variance are {shapes:?}, not [C]"))
        );
    }
    let [scale, bias, mean, variance] = parameters;
    let scale = DIV.apply(call, &scale, &spread(call, &variance, epsilon)?)?;
    let shift = SUB.apply(call, &bias, &MUL.apply(call, &mean, &scale)?)?;
    Ok([scale, shift])
}

fn batch_norm(node: &mut Node) -> Result<Operator> {
    let (epsilon, momentum) = (epsilon(node)?, node.float("momentum")?.unwrap_or(0.9));
    if node.flag("training_mode", false)? {
        return Ok(Operator::multiple(3, move |inputs| {
            train_batch_norm(inputs, epsilon, momentum)
        }));
    }
    let constant = |index| node.constant(index).filter(|value| value.element_type().is_float());
    let known = match [1, 2, 3, 4].map(|at| constant(at).map(|x| x.retyped(ElementType::F32))) {
        [Some(a), Some(b), Some(c), Some(d)] => Some(folded(node.call, [a, b, c, d], epsilon)?),
        _ => None,
    };
    let role = known.clone().map_or(Role::Other, |[scale, shift]| Role::Affine { scale, shift });
    let operator = Operator::single(move |inputs| {
        let at = |index| float(inputs, index);
        let [scale, shift] = match &known {
            Some(known) => known.clone(),
            None => folded(inputs.call, [at(1)?, at(2)?, at(3)?, at(4)?], epsilon)?,
        };
        Ok(per_channel(inputs.call, &at(0)?, &scale, &shift)?
            .retyped(inputs.value(0)?.element_type()))
    });
    Ok(operator.with_role(role))
}

fn train_batch_norm(inputs: &Inputs<'_>, epsilon: f32, momentum: f32) -> Result<Vec<Value>> {
    let (call, data) = (inputs.call, float(inputs, 0)?);
    let axes: Vec<_> = (0..data.rank()).filter(|&axis| axis != 1).collect();
    let [standard, mean, variance] = standardized(call, &data, &axes, epsilon)?;
    let running = |index, current: &Value| {
        let old = float(inputs, index)?;
        let new = MUL.with_number(call, &current.reshaped(call, old.shape())?, 1.0 - momentum)?;
        let mixed = ADD.apply(call, &MUL.with_number(call, &old, momentum)?, &new)?;
        Ok::<_, crate::Error>(mixed.retyped(inputs.value(index)?.element_type()))
    };
    let result = per_channel(call, &standard, &float(inputs, 1)?, &float(inputs, 2)?)?;
    Ok(vec![
        result.retyped(inputs.value(0)?.element_type()),
        running(3, &mean)?,
        running(4, &variance)?,
    ])
}

/// Without a number of groups, each channel is its own.
fn group_norm(node: &mut Node, groups: Option<usize>) -> Result<Operator> {
    // Before opset 21, the parameters are one for each group.
    let (epsilon, scales_groups) = (epsilon(node)?, node.opset < 21);
    Ok(Operator::single(move |inputs| {
        let (call, data) = (inputs.call, float(inputs, 0)?);
        let grouped = match *data.shape() {
            [images, channels, ref cells @ ..] if channels % groups.unwrap_or(1) == 0 => {
                let each = groups.map_or(1, |groups| channels / groups);
                [images, groups.unwrap_or(channels), each * cells.iter().product::<usize>()]
            }
            ref shape => {
                return Err(call.bad_shape(format!("{shape:?} is not [N, C, ..] in whole groups")));
            }
        };
        let [standard, ..] = standardized(call, &data.reshaped(call, &grouped)?, &[2], epsilon)?;
        let standard =
            if scales_groups { standard } else { standard.reshaped(call, data.shape())? };
        let result = per_channel(call, &standard, &float(inputs, 1)?, &float(inputs, 2)?)?;
        Ok(result.reshaped(call, data.shape())?.retyped(inputs.value(0)?.element_type()))
    }))
}

fn layer_norm(node: &mut Node) -> Result<Operator> {
    read_stash_type(node)?;
    let (axis, epsilon, wants_spread) =
        (node.int("axis")?.unwrap_or(-1), epsilon(node)?, node.wants(2));
    Ok(Operator::multiple(3, move |inputs| {
        let (call, data) = (inputs.call, float(inputs, 0)?);
        let axes: Vec<_> = (inputs.axis(axis, data.rank())?..data.rank()).collect();
        let [standard, mean, variance] = standardized(call, &data, &axes, epsilon)?;
        let mut result = MUL.apply(call, &standard, &float(inputs, 1)?)?;
        if let Some(bias) = inputs.if_given(2, float)? {
            result = ADD.apply(call, &result, &bias)?;
        }
        let result = result.reshaped(call, data.shape())?.retyped(inputs.value(0)?.element_type());
        let mut outputs = vec![result, mean];
        if wants_spread {
            outputs.push(unary::apply(
                call,
                Unary::Reciprocal,
                &spread(call, &variance, epsilon)?,
            )?);
        }
        Ok(outputs)
    }))
}
