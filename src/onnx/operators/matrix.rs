//! Products of matrices.

use super::arithmetic::{ADD, MUL};
use super::prelude::*;
use crate::ops::broadcast_shape;

pub(super) const OPERATORS: &[Entry] = &[("MatMul", 2..=2, matmul), ("Gemm", 2..=3, gemm)];

/// `alpha * A @ B + beta * C`.
#[derive(Clone, Copy)]
pub(in crate::onnx) struct Gemm {
    /// Whether A and B are transposed first.
    pub transposes: [bool; 2],
    pub alpha: f32,
    pub beta: f32,
}

fn matmul(_: &mut Node) -> Result<Operator> {
    let operator = Operator::single(|inputs| {
        let element = inputs.same_type(&inputs.all()?)?;
        Ok(Value::on_device(
            element,
            with_vectors(&inputs.tensor(0)?, &inputs.tensor(1)?, ops::matmul)?,
        ))
    });
    let gemm = Gemm { transposes: [false; 2], alpha: 1.0, beta: 0.0 };
    Ok(operator.with_role(Role::Product(gemm)).with_shape(product_shape(gemm.transposes)))
}

/// `transposes` say whether each operand is transposed first.
fn product_shape(transposes: [bool; 2]) -> ShapeRule {
    ShapeRule::new(2, move |inputs, shapes| {
        // The batch, and the rows of the first or the columns of the second, unless it is a vector.
        let [(a, rows), (b, columns)] = [0, 1].map(|side| match shapes[side] {
            [batch @ .., rows, columns] => {
                (batch, Some(*if transposes[side] == (side == 1) { rows } else { columns }))
            }
            _ => (&[][..], None),
        });
        let batch = broadcast_shape(inputs.call, &[("the batch of A", a), ("the batch of B", b)])?;
        Ok(vec![batch.into_iter().chain(rows).chain(columns).collect()])
    })
}

/// As in NumPy, a vector is a row on the left and a column on the right, and loses that axis again.
pub(super) fn with_vectors(
    a: &Tensor,
    b: &Tensor,
    multiply: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let [a_is_vector, b_is_vector] = [a, b].map(|tensor| tensor.shape().len() == 1);
    let a = if a_is_vector { &a.reshape([1, a.len()])? } else { a };
    let b = if b_is_vector { &b.reshape([b.len(), 1])? } else { b };
    let product = multiply(a, b)?;
    let mut shape = product.shape().to_vec();
    if a_is_vector {
        shape.remove(shape.len() - 2);
    }
    if b_is_vector {
        shape.pop();
    }
    product.reshape(shape)
}

fn gemm(node: &mut Node) -> Result<Operator> {
    let (alpha, beta) = (node.float("alpha")?.unwrap_or(1.0), node.float("beta")?.unwrap_or(1.0));
    let transposes = [node.int("transA")?, node.int("transB")?];
    let [transposes_a, transposes_b] = transposes.map(|flag| flag.is_some_and(|flag| flag != 0));
    let operator = Operator::single(move |inputs| {
        let (call, mut a, b) = (inputs.call, inputs.tensor(0)?, inputs.tensor(1)?);
        let element = inputs.same_type(&[inputs.value(0)?, inputs.value(1)?])?;
        let [rows, _] = call.sizes("B", b.shape(), ["rows", "columns"])?;
        if let (true, rank @ 2..) = (transposes_a, a.shape().len()) {
            a = ops::permute(&a, (0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>())?;
        }
        let scaled = |value: &Value, factor: f32| match factor {
            1.0 => Ok(value.clone()),
            _ => MUL.with_number(call, value, factor),
        };
        let mut addend =
            inputs.optional(2).filter(|_| beta != 0.0).map(|c| scaled(c, beta)).transpose()?;
        let result = if transposes_b {
            let bias = addend.take_if(|c| alpha == 1.0 && c.shape() == [rows]);
            ops::linear(&a, &b, bias.map(|bias| bias.tensor(call)).transpose()?.as_ref())?
        } else {
            with_vectors(&a, &b, ops::matmul)?
        };
        let result = scaled(&Value::on_device(element, result), alpha)?;
        let Some(addend) = addend else { return Ok(result) };
        match ADD.apply(call, &result, &addend)? {
            sum if sum.shape() == result.shape() => Ok(sum),
            _ => Err(call.bad_shape(format!(
                "C {:?} does not broadcast to the product {:?}",
                addend.shape(),
                result.shape()
            ))),
        }
    });
    let gemm = Gemm { transposes: [transposes_a, transposes_b], alpha, beta };
    Ok(operator.with_role(Role::Product(gemm)).with_shape(product_shape(gemm.transposes)))
}
