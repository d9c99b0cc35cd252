//! An array that is seen through strides, and is copied only where no strides will do.

use crate::Result;
use crate::gpu::Call;
use crate::onnx::operators::MUL;
use crate::onnx::view::Move;
use crate::onnx::{ElementType, Value};
use crate::ops::Strided;

/// `scale` times the elements of `view`, reshaped to `shape`.
///
/// The reshape is deferred, since exporters merge heads into the batch and then split them again.
#[derive(Clone)]
pub(super) struct Lazy {
    pub element: ElementType,
    pub scale: f32,
    view: Strided,
    shape: Vec<usize>,
}

impl Lazy {
    pub fn of(call: Call<'_>, value: &Value) -> Result<Self> {
        let (view, shape) = (Strided::from(&value.tensor(call)?), value.shape().to_vec());
        Ok(Self { element: value.element_type(), scale: 1.0, view, shape })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn with_scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Without the scale.
    pub fn strided(&self, call: Call<'_>) -> Result<Strided> {
        match self.view.shape() == self.shape {
            true => Ok(self.view.clone()),
            false => self.view.reshape(call, &self.shape),
        }
    }

    pub fn to_value(&self, call: Call<'_>) -> Result<Value> {
        let value =
            Value::on_device(self.element, self.view.to_tensor(call)?.reshape(&self.shape)?);
        if self.scale == 1.0 { Ok(value) } else { MUL.with_number(call, &value, self.scale) }
    }

    /// With the last two axes swapped, of which it has at least two.
    pub fn transposed(&self, call: Call<'_>) -> Result<Self> {
        self.moved(call, &Move::transposing(self.shape.len()))
    }

    /// `how` [has no steps](Move::has_steps).
    pub fn moved(&self, call: Call<'_>, how: &Move) -> Result<Self> {
        let shape = how.shape(&self.shape);
        let view = match how {
            Move::Reshape(_) => self.view.clone(),
            Move::Expand(_) if shape == self.shape => self.view.clone(),
            Move::Expand(_) => self.strided(call)?.broadcast_to(call, &shape)?,
            Move::Permute(order) => {
                match self.factors().filter(|all| call.element_count(&all.concat()).is_ok()) {
                    Some(factors) => {
                        let start =
                            |axis: usize| factors[..axis].iter().map(Vec::len).sum::<usize>();
                        let order = order.iter().flat_map(|&axis| start(axis)..start(axis + 1));
                        self.view
                            .reshape(call, &factors.concat())?
                            .permute(call, &Vec::from_iter(order))?
                    }
                    None => self.strided(call)?.permute(call, order)?,
                }
            }
            &Move::Pick { axis, index } => {
                self.strided(call)?.slice(call, axis, index..index + 1)?
            }
            Move::Slice(parts) => {
                parts.iter().enumerate().try_fold(self.strided(call)?, |view, (axis, part)| {
                    view.slice(call, axis, part.start..part.start + part.len)
                })?
            }
        };
        Ok(Self { view, shape, ..*self })
    }

    /// Splits each axis into factors, so that the view's axes are products of the same factors in order.
    fn factors(&self) -> Option<Vec<Vec<usize>>> {
        let (mut old, mut left) = (self.view.shape().iter().filter(|&&size| size != 1), 1);
        let mut factors_of = |mut size: usize| {
            let mut factors = Vec::new();
            while size != 1 {
                left = if left == 1 { *old.next()? } else { left };
                let factor = size.min(left);
                (factor != 0 && size.max(left).is_multiple_of(factor)).then_some(())?;
                factors.push(factor);
                (size, left) = (size / factor, left / factor);
            }
            Some(factors)
        };
        self.shape.iter().map(|&size| factors_of(size)).collect()
    }
}
