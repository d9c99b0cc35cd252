//! Tensors made by counting.

use super::Function;
use super::elementwise::number_bits;
use crate::gpu::{Call, Span};
use crate::{DType, Gpu, Result, Tensor};

/// The most words that the host makes before it uploads them.
const CHUNK: usize = 1 << 20;

/// The `len` elements of `dtype` whose bits `element` gives, in order.
pub(crate) fn tabulate(
    call: Call<'_>,
    len: usize,
    dtype: DType,
    mut element: impl FnMut(usize) -> u32,
) -> Result<Tensor> {
    let mut upload = |part: Span| {
        let words: Vec<_> = (part.start..part.end).map(&mut element).collect();
        call.upload(bytemuck::cast_slice(&words))
    };
    if len <= CHUNK {
        return Ok(Tensor::over(call.gpu, &[len], dtype, upload(len.into())?));
    }
    let (output, line) =
        (call.output(&[len], dtype)?, |part| [1.into(), 1.into(), 1.into(), 1.into(), part]);
    for part in (0..len).step_by(CHUNK).map(|start| Span::new(start, len.min(start + CHUNK))) {
        let whole = output.storage().holding(line(len.into()));
        call.copy_box(upload(part)?.holding(line(part)), whole, line(part))?;
    }
    Ok(output)
}

/// `len` consecutive integers, all of which fit.
pub(super) fn count_from(call: Call<'_>, first: i32, len: usize) -> Result<Tensor> {
    tabulate(call, len, DType::I32, |index| first.cast_unsigned().wrapping_add(index as u32))
}

/// The numbers from `start` up to, but not including, `end`, `step` apart. A negative `step`
/// counts down. If `end` does not lie that way, the result is empty.
///
/// There are ⌈(end − start) / step⌉ of them, worked out in `f64` as in PyTorch. All three
/// arguments must fit `dtype`.
///
#[doc = example!(
    "let centres = ops::arange(&gpu, 0.5, 3, 1, inbounds::DType::F32)?;",
    "assert_eq!(centres.to_vec::<f32>()?, [0.5, 1.5, 2.5]);",
)]
pub fn arange(
    gpu: &Gpu,
    start: impl Into<f64>,
    end: impl Into<f64>,
    step: impl Into<f64>,
    dtype: DType,
) -> Result<Tensor> {
    let (call, start, end, step) =
        (Call::new("arange", gpu), start.into(), end.into(), step.into());
    let fits = |number: f64| number.is_finite() && number_bits(call, "", number, dtype).is_ok();
    if step == 0.0 || ![start, end, step].into_iter().all(fits) {
        return Err(call.bad_argument(format!(
            "there is no range from {start:?} to {end:?} in steps of {step:?}; each must be a \
             finite {dtype}, and the step must not be 0"
        )));
    }
    tabulate(call, ((end - start) / step).ceil() as usize, dtype, |index| {
        let value = start + index as f64 * step;
        match dtype {
            DType::F32 => (value as f32).to_bits(),
            DType::I32 => (value as i32).cast_unsigned(),
        }
    })
}

/// For `i32` `labels` of any shape, an `f32` tensor with a new last axis of `classes`, which has 1
/// at the label and 0 elsewhere.
///
/// A label outside `0..classes` gives [`InvalidData`](crate::Error::InvalidData) when the result
/// is read.
///
#[doc = example!(
    "let labels = Tensor::from_slice(&gpu, [2], &[2, 0])?;",
    "assert_eq!(ops::one_hot(&labels, 3)?.to_vec::<f32>()?, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);",
)]
pub fn one_hot(labels: &Tensor, classes: usize) -> Result<Tensor> {
    let (call, old) = (Call::new("one_hot", labels.gpu()), labels.shape());
    call.expect("labels", labels, DType::I32)?;
    let shape = [old, &[classes]].concat();
    call.element_count(&shape)?;
    if classes == 0 && !labels.is_empty() {
        return Err(call.bad_argument(format!("classes is 0, but labels {old:?} need at least 1")));
    }
    let positions = count_from(call, 0, if labels.is_empty() { 1 } else { classes })?;
    let column = labels.reshape([old, &[1]].concat())?;
    let inputs = vec![(&column).into(), (classes as i32).into(), (&positions).into()];
    Function::OneHot.over(call, &shape, DType::I32, inputs)
}
