//! Softmax and the normalisations.

use super::arithmetic::{ADD, DIV, MUL, SUB};
use super::generate::read_stash_type;
use super::prelude::*;
use super::reduce::sum_of_magnitudes;
use super::shape::as_matrix;
use super::unary;
use crate::ops::normalize::{Affine, Formula, Lines, Statistics, check_groups, values_per_channel};
use crate::ops::{Norm, Unary};

pub(super) const OPERATORS: &[Entry] = &[
    ("Softmax", 1..=1, |node| softmax(node, false)),
    ("LogSoftmax", 1..=1, |node| softmax(node, true)),
    ("BatchNormalization", 5..=5, batch_norm),
    ("InstanceNormalization", 3..=3, |node| group_norm(node, None)),
    ("GroupNormalization", 3..=3, |node| {
        read_stash_type(node)?;
        let groups = node.count("num_groups")?.ok_or_else(|| node.missing("num_groups"))?;
        group_norm(node, Some(groups))
    }),
    ("LayerNormalization", 2..=3, layer_norm),
    ("RMSNormalization", 2..=2, rms_norm),
    ("LpNormalization", 1..=1, lp_norm),
    ("LRN", 1..=1, local_response_norm),
];

/// The axis, and whether the node also runs over all axes after it, as it does before opset 13.
pub(super) fn read_softmax_axis(node: &mut Node) -> Result<(i64, bool)> {
    let flattens = node.opset < 13;
    Ok((node.int("axis")?.unwrap_or(if flattens { 1 } else { -1 }), flattens))
}

fn softmax(node: &mut Node, is_log: bool) -> Result<Operator> {
    let function: fn(&Tensor, usize) -> _ = if is_log { ops::log_softmax } else { ops::softmax };
    let (axis, flattens) = read_softmax_axis(node)?;
    let role = if is_log { Role::Other } else { Role::Softmax { axis } };
    let operator = Operator::single(move |inputs| {
        let (call, data) = (inputs.call, inputs.value(0)?);
        let result = match inputs.axis(axis, data.rank())? {
            axis if flattens => {
                function(&data.tensor(call)?.reshape(as_matrix(data.shape(), axis))?, 1)?
            }
            axis => function(&data.tensor(call)?, axis)?,
        };
        Ok(data.like(result.reshape(data.shape())?))
    });
    Ok(operator.with_role(role))
}

fn epsilon(node: &mut Node) -> Result<f32> {
    Ok(node.float("epsilon")?.unwrap_or(1e-5))
}

/// `output` in the shape and the type of the first input.
fn like_data(inputs: &Inputs<'_>, output: Tensor) -> Result<Value> {
    let data = inputs.value(0)?;
    Ok(data.like(output.reshape(data.shape())?))
}

fn standard_deviation(call: Call<'_>, variance: &Value, epsilon: f32) -> Result<Value> {
    unary::apply(call, Unary::Sqrt, &ADD.with_number(call, variance, epsilon)?)
}

/// The scale and the shift that a trained batch norm comes to, for a convolution to take in.
fn folded(call: Call<'_>, parameters: [Value; 4], epsilon: f32) -> Result<[Value; 2]> {
    let shapes = parameters.each_ref().map(Value::shape);
    if shapes.iter().any(|&shape| shape != shapes[0] || shape.len() != 1) {
        return Err(
            call.bad_shape(format!("scale, bias, mean and variance are {shapes:?}, not [C]"))
        );
    }
    let [scale, bias, mean, variance] = parameters;
    let scale = DIV.apply(call, &scale, &standard_deviation(call, &variance, epsilon)?)?;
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
    // Before opset 9, each cell of a channel could have parameters of its own.
    let is_by_cell = node.opset < 9 && !node.flag("spatial", true)?;
    let constant = |index| {
        node.constant(index)
            .filter(|value| value.element_type().is_float() && !(is_by_cell && value.rank() > 1))
    };
    let role = match [1, 2, 3, 4].map(|at| constant(at).map(|x| x.retyped(ElementType::F32))) {
        [Some(a), Some(b), Some(c), Some(d)] => {
            let [scale, shift] = folded(node.call, [a, b, c, d], epsilon)?;
            Role::Affine { scale, shift }
        }
        _ => Role::Other,
    };
    let operator = Operator::single(move |inputs| {
        let [input, scale, shift, mean, variance] = batch_norm_inputs(inputs, is_by_cell)?;
        let affine = Affine { scale: &scale, shift: &shift, residual: None, has_relu: false };
        let statistics = Statistics { mean, variance, is_of_batch: false };
        like_data(inputs, statistics.normalize(inputs.call, &input, epsilon, affine)?)
    });
    Ok(operator.with_role(role))
}

/// The data as `[N, C, ..]`, and the scale, the bias, the mean and the variance, which are `[C]`.
fn batch_norm_inputs(inputs: &Inputs<'_>, is_by_cell: bool) -> Result<[Tensor; 5]> {
    let (call, mut data) = (inputs.call, inputs.floats(0)?);
    if data.rank() < 2 {
        data = data.reshape([data.len(), 1])?;
    }
    let own_axes = if is_by_cell && inputs.value(1)?.rank() > 1 { data.rank() } else { 2 };
    let (what, own) =
        (format!("the channels of {:?}", data.shape()), data.shape()[1..own_axes].to_vec());
    let at = |index, name| {
        let tensor = inputs.floats(index)?;
        call.expect_shape(name, &tensor, &own, &what)?;
        tensor.reshape([tensor.len()])
    };
    let data = data.reshape(
        [&data.shape()[..1], &[own.iter().product()], &data.shape()[own_axes..]].concat(),
    )?;
    Ok([data, at(1, "scale")?, at(2, "bias")?, at(3, "mean")?, at(4, "variance")?])
}

/// The statistics of `input` `[N, C, ..]` as a node reports them: those of no values are NaN.
fn batch_statistics(call: Call<'_>, input: &Tensor) -> Result<Statistics> {
    let batch = Statistics::of_batch(call, input)?;
    if values_per_channel(input.shape()) > 0 {
        return Ok(batch);
    }
    let (mean, variance) = (batch.mean.add(f32::NAN)?, batch.variance.add(f32::NAN)?);
    Ok(Statistics { mean, variance, ..batch })
}

fn train_batch_norm(inputs: &Inputs<'_>, epsilon: f32, momentum: f32) -> Result<Vec<Value>> {
    let [input, scale, shift, mean, variance] = batch_norm_inputs(inputs, false)?;
    let affine = Affine { scale: &scale, shift: &shift, residual: None, has_relu: false };
    let batch = batch_statistics(inputs.call, &input)?;
    let running = |old: &Tensor, new: &Tensor| old.mul(momentum)?.add(&new.mul(1.0 - momentum)?);
    Ok(vec![
        like_data(inputs, batch.clone().normalize(inputs.call, &input, epsilon, affine)?)?,
        inputs.value(3)?.like(running(&mean, &batch.mean)?),
        inputs.value(4)?.like(running(&variance, &batch.variance)?),
    ])
}

/// Without a number of groups, each channel is its own.
fn group_norm(node: &mut Node, groups: Option<usize>) -> Result<Operator> {
    // Before opset 21, the parameters are one for each group.
    let (epsilon, scales_groups) = (epsilon(node)?, node.opset < 21);
    let operator = Operator::single(move |inputs| {
        let at = |index| inputs.floats(index);
        let (input, weight, bias) = (at(0)?, at(1)?, at(2)?);
        let options = Norm::new().weight(&weight).bias(&bias).epsilon(epsilon);
        let output = match (groups, input.shape()) {
            (None, _) => ops::instance_norm(&input, options)?,
            (Some(groups), &[images, channels, ref cells @ ..]) if scales_groups => {
                check_groups(inputs.call, groups, channels)?;
                let len = channels / groups * cells.iter().product::<usize>();
                ops::instance_norm(&input.reshape([images, groups, len])?, options)?
            }
            (Some(groups), _) => ops::group_norm(&input, groups, options)?,
        };
        like_data(inputs, output)
    });
    Ok(operator.with_role(groups.map_or(Role::InstanceNorm { epsilon }, |_| Role::Other)))
}

fn layer_norm(node: &mut Node) -> Result<Operator> {
    read_stash_type(node)?;
    let (axis, epsilon) = (node.int("axis")?.unwrap_or(-1), epsilon(node)?);
    let wants_statistics = node.wants(1) || node.wants(2);
    Ok(Operator::multiple(3, move |inputs| {
        let (call, input) = (inputs.call, inputs.floats(0)?);
        let (weight, bias) = (inputs.floats(1)?, inputs.if_given(2, Inputs::floats)?);
        let (rows, normalized) = input.shape().split_at(inputs.axis(axis, input.rank())?);
        let options = Norm::new().epsilon(epsilon);
        // The standard lets the parameters have any shape that broadcasts to the input's.
        let output = if [&weight].into_iter().chain(&bias).all(|each| each.shape() == normalized) {
            let options = bias.as_ref().map_or(options, |bias| options.bias(bias));
            ops::layer_norm(&input, normalized, options.weight(&weight))?
        } else {
            let scaled = ops::layer_norm(&input, normalized, options)?.mul(&weight)?;
            bias.map_or(Ok(scaled.clone()), |bias| scaled.add(&bias))?
        };
        let mut outputs = vec![like_data(inputs, output)?];
        if wants_statistics {
            let as_channels =
                input.reshape([1, rows.iter().product(), normalized.iter().product()])?;
            let Statistics { mean, variance, .. } = batch_statistics(call, &as_channels)?;
            let shape = [rows, &vec![1; normalized.len()]].concat();
            let deviation = standard_deviation(call, &variance.reshape(&shape)?.into(), epsilon)?;
            outputs.push(mean.reshape(&shape)?.into());
            outputs.push(unary::apply(call, Unary::Reciprocal, &deviation)?);
        }
        Ok(outputs)
    }))
}

fn rms_norm(node: &mut Node) -> Result<Operator> {
    read_stash_type(node)?;
    let (axis, epsilon) = (node.int("axis")?.unwrap_or(-1), epsilon(node)?);
    Ok(Operator::single(move |inputs| {
        let (call, input, weight) = (inputs.call, inputs.floats(0)?, inputs.floats(1)?);
        let axis = inputs.axis(axis, input.rank())?;
        let matrix = input.reshape(as_matrix(input.shape(), axis))?;
        let (rows, len) = (matrix.shape()[0], matrix.shape()[1]);
        let lines =
            Lines { dims: [rows, 1, len, 1], cells: None, formula: Formula::RootMeanSquare };
        let output = if lines.fits(call) && weight.shape() == &input.shape()[axis..] {
            lines.normalize(call, &matrix, Norm::new().epsilon(epsilon).weight(&weight))?
        } else {
            let root = ops::sqrt(&ops::mean(&matrix.mul(&matrix)?, [1])?.add(epsilon)?)?;
            matrix.div(&root.reshape([rows, 1])?)?.reshape(input.shape())?.mul(&weight)?
        };
        Ok(inputs.value(1)?.like(output.reshape(input.shape())?))
    }))
}

/// A line of zeros stays so.
fn lp_norm(node: &mut Node) -> Result<Operator> {
    let (axis, p) = (node.int("axis")?.unwrap_or(-1), node.int("p")?.unwrap_or(2));
    if !(1..=2).contains(&p) {
        return Err(invalid(format!("p is {p}, but must be 1 or 2")));
    }
    Ok(Operator::single(move |inputs| {
        let (call, input) = (inputs.call, inputs.floats(0)?);
        let axis = inputs.axis(axis, input.rank())?;
        let lengths = match p {
            1 => sum_of_magnitudes(call, inputs.value(0)?, &[axis])?.tensor(call)?,
            _ => ops::vector_norm(&input, [axis])?.unsqueeze(axis as isize)?,
        };
        let is_zero = ops::compare(&lengths, ops::Comparison::Equal, 0.0)?;
        like_data(inputs, input.div(&ops::select(&is_zero, 1.0, &lengths)?)?)
    }))
}

fn local_response_norm(node: &mut Node) -> Result<Operator> {
    let size = node.count("size")?.ok_or_else(|| node.missing("size"))?;
    let (alpha, beta) = (node.float("alpha")?.unwrap_or(1e-4), node.float("beta")?.unwrap_or(0.75));
    let bias = node.float("bias")?.unwrap_or(1.0);
    Ok(Operator::single(move |inputs| {
        let (input, data) = (inputs.floats(0)?, inputs.value(0)?);
        let &[images, channels, ref cells @ ..] = data.shape() else {
            return Err(inputs
                .call
                .bad_shape(format!("X is {:?}, but must be [N, C, ..]", data.shape())));
        };
        if data.is_empty() {
            return Ok(data.clone());
        }
        // The channels are the rows of a pool, whose window need reach no further than they do.
        let input = input.reshape([images, 1, channels, cells.iter().product()])?;
        let [before, after] = [(size - 1) / 2, size / 2].map(|reach| reach.min(channels - 1));
        let window =
            ops::Pool2d::new([before + 1 + after, 1]).stride(1).padding([before, 0, after, 0]);
        let means = ops::avg_pool2d(&input.mul(&input)?, window.count_include_pad(true))?;
        let share = f64::from(alpha) * (before + 1 + after) as f64 / size as f64;
        like_data(inputs, input.div(&ops::pow(&means.mul(share)?.add(bias)?, beta)?)?)
    }))
}
