//! Between floats and the bytes that stand for them.

use super::cast::read_float8_options;
use super::prelude::*;
use crate::DType;
use crate::ops::elementwise::Input;
use crate::ops::index::pick::pick_along;
use crate::ops::reduce::Reduce;
use crate::ops::{Function, broadcast_shape};

pub(super) const OPERATORS: &[Entry] = &[
    ("QuantizeLinear", 2..=3, quantize_linear),
    ("DequantizeLinear", 2..=3, dequantize_linear),
    ("DynamicQuantizeLinear", 1..=1, |_| Ok(Operator::multiple(3, quantize_dynamically))),
];

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy)]
pub(super) struct Granularity {
    pub axis: i64,
    /// The size of a block along the axis. With 0, each position along the axis has one of each.
    pub block: usize,
}

impl Granularity {
    fn read(node: &mut Node) -> Result<Self> {
        let (axis, block) = (node.int("axis")?.unwrap_or(1), node.int("block_size")?.unwrap_or(0));
        let block = block
            .try_into()
            .map_err(|_| invalid(format!("block_size is {block}, but cannot be negative")))?;
        Ok(Self { axis, block })
    }

    /// `parameter`, so that it broadcasts to `shape`.
    pub fn broadcast(
        self,
        inputs: &Inputs<'_>,
        parameter: &Value,
        shape: &[usize],
    ) -> Result<Tensor> {
        let (call, own) = (inputs.call, parameter.tensor(inputs.call)?);
        if own.len() == 1 && self.block == 0 {
            return own.reshape([]);
        }
        let (axis, mut blocks) = (inputs.axis(self.axis, shape.len())?, shape.to_vec());
        blocks[axis] = shape[axis].div_ceil(self.block.max(1));
        let wanted = if self.block == 0 { &shape[axis..=axis] } else { &blocks };
        if own.shape() != wanted {
            return Err(call.bad_shape(format!(
                "a scale or a zero point is {:?}, but for axis {axis} of {shape:?} it must be {wanted:?}",
                own.shape()
            )));
        }
        match self.block {
            0 => own.reshape([wanted, &vec![1; shape.len() - axis - 1]].concat()),
            _ if own.is_empty() => Tensor::zeros(call.gpu, [])?.cast(own.dtype()),
            block => pick_along(
                call,
                &own,
                axis,
                ops::tabulate(call, shape[axis], DType::I32, |at| (at / block) as u32)?,
            ),
        }
    }

    /// The scale and the zero point of a node whose first input is its data.
    fn parameters(self, inputs: &Inputs<'_>) -> Result<(Tensor, Option<Tensor>)> {
        let broadcast = |inputs: &Inputs<'_>, index| {
            self.broadcast(inputs, inputs.value(index)?, inputs.value(0)?.shape())
        };
        Ok((broadcast(inputs, 1)?, inputs.if_given(2, broadcast)?))
    }
}

/// `function` of `data`, a scale, a zero point and a number. Neither may widen the data.
fn scaled(
    call: Call<'_>,
    function: Function,
    data: &Tensor,
    scale: Option<&Tensor>,
    zero: Option<&Tensor>,
    number: i32,
) -> Result<Tensor> {
    for (name, tensor, dtype) in
        [("a scale", scale, DType::F32), ("a zero point", zero, DType::I32)]
    {
        let Some(tensor) = tensor else { continue };
        call.expect(name, tensor, dtype)?;
        if broadcast_shape(call, &[("the data", data.shape()), (name, tensor.shape())])?
            != data.shape()
        {
            return Err(call.bad_shape(format!(
                "{name} {:?} does not broadcast to {:?}",
                tensor.shape(),
                data.shape()
            )));
        }
    }
    let (scale, zero) = (scale.map_or(1.0.into(), Input::from), zero.map_or(0.into(), Input::from));
    function.of(call, [data.into(), scale, zero, number.into()])
}

pub(super) fn expect_bytes(inputs: &Inputs<'_>, element: ElementType) -> Result<()> {
    match element {
        ElementType::I8 | ElementType::U8 => Ok(()),
        _ => Err(inputs.bad_type(format!("quantised values must be i8 or u8, not {element}"))),
    }
}

/// `round(floats / scale) + zero`, held within the range of `element`.
pub(super) fn quantized(
    inputs: &Inputs<'_>,
    floats: &Tensor,
    scale: Option<&Tensor>,
    zero: Option<&Tensor>,
    element: ElementType,
) -> Result<Value> {
    expect_bytes(inputs, element)?;
    let least = *element.range().start() as i32;
    Ok(Value::on_device(
        element,
        scaled(inputs.call, Function::Quantize, floats, scale, zero, least)?,
    ))
}

/// `(integers - zero) * scale`.
pub(super) fn dequantized(
    call: Call<'_>,
    integers: &Tensor,
    scale: Option<&Tensor>,
    zero: Option<&Tensor>,
) -> Result<Tensor> {
    call.expect("the data", integers, DType::I32)?;
    scaled(call, Function::Dequantize, integers, scale, zero, 0)
}

fn output_type(node: &mut Node) -> Result<Option<ElementType>> {
    node.int("output_dtype")?.filter(|&code| code != 0).map(ElementType::from_code).transpose()
}

fn quantize_linear(node: &mut Node) -> Result<Operator> {
    let (granularity, stated) = (Granularity::read(node)?, output_type(node)?);
    read_float8_options(node)?;
    // The division is in f32 for every kind of float.
    node.int("precision")?;
    let operator = Operator::single(move |inputs| {
        let (scale, zero) = granularity.parameters(inputs)?;
        let element =
            inputs.optional(2).map(Value::element_type).or(stated).unwrap_or(ElementType::U8);
        quantized(
            inputs,
            &inputs.tensor(0)?.cast(DType::F32)?,
            Some(&scale),
            zero.as_ref(),
            element,
        )
    });
    Ok(operator.with_shape(ShapeRule::keeping()))
}

fn dequantize_linear(node: &mut Node) -> Result<Operator> {
    let (granularity, stated) = (Granularity::read(node)?, output_type(node)?);
    if let Some(other) = stated.filter(|element| !element.is_float()) {
        return Err(invalid(format!("output_dtype is {other}, but must be a kind of float")));
    }
    let operator = Operator::single(move |inputs| {
        let (scale, zero) = granularity.parameters(inputs)?;
        let floats = dequantized(inputs.call, &inputs.tensor(0)?, Some(&scale), zero.as_ref())?;
        Ok(Value::on_device(stated.unwrap_or(inputs.value(1)?.element_type()), floats))
    });
    Ok(operator.with_shape(ShapeRule::keeping()))
}

/// As in onnxruntime, a tensor of zeros gets the scale 1.
fn quantize_dynamically(inputs: &Inputs<'_>) -> Result<Vec<Value>> {
    let (op, floats) = (inputs.call.op, inputs.floats(0)?);
    let axes: Vec<_> = (0..floats.rank()).collect();
    let below = ops::relu(&ops::neg(&Reduce::Min.apply(op, &floats, &axes)?)?)?;
    let range = ops::relu(&Reduce::Max.apply(op, &floats, &axes)?)?.add(&below)?;
    let scale =
        ops::select(&ops::compare(&range, ops::Comparison::Equal, 0.0)?, 1.0, &range.div(255.0)?)?;
    let zero = quantized(inputs, &below, Some(&scale), None, ElementType::U8)?;
    let bytes = quantized(inputs, &floats, Some(&scale), zero.device(), ElementType::U8)?;
    Ok(vec![bytes, scale.into(), zero])
}
