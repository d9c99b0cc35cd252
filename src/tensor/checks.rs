//! The checks that operators make of their tensors.

use super::{DType, Tensor};
use crate::gpu::Call;
use crate::{Error, Result};

/// Shaders count in 32 bits, and some count with a sign.
pub(crate) const MAX_ELEMENTS: usize = i32::MAX as usize;
const MAX_RANK: usize = 8;

impl Call<'_> {
    /// The number of elements in `shape`, if a tensor may have that shape.
    pub(crate) fn element_count(self, shape: &[usize]) -> Result<usize> {
        if shape.len() > MAX_RANK {
            let rank = shape.len();
            return Err(self.too_large(format!(
                "a shape of {rank} dimensions is past the limit of {MAX_RANK}"
            )));
        }
        // Zeros count as ones, so that no product of an empty tensor's sizes overflows either.
        match shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
            Some(count) if count <= MAX_ELEMENTS => Ok(shape.iter().product()),
            _ => Err(self.too_large(format!(
                "shape {shape:?} is past the limit of {MAX_ELEMENTS} elements in one tensor; \
                 use a smaller batch or smaller sizes"
            ))),
        }
    }

    /// The number of elements in `shape`, which must be as many as were `given`.
    pub(super) fn expect_values(self, shape: &[usize], given: usize) -> Result<usize> {
        match self.element_count(shape)? {
            len if len == given => Ok(len),
            len => Err(self
                .bad_shape(format!("shape {shape:?} needs {len} values, but {given} were given"))),
        }
    }

    /// Checks that the argument `name` is on this call's device and holds `dtype`.
    pub(crate) fn expect(self, name: &str, tensor: &Tensor, dtype: DType) -> Result<()> {
        let (op, shape) = (self.op, tensor.shape());
        if tensor.gpu() != self.gpu {
            let message = format!(
                "{name} {shape:?} is on another device ({}) than the other tensors ({}); \
                 move it with `to_gpu`, or make them all with clones of one `Gpu`",
                tensor.gpu().adapter().name,
                self.gpu.adapter().name,
            );
            return Err(Error::WrongDevice { op, message });
        }
        if tensor.dtype() != dtype {
            let message =
                format!("{name} {shape:?} holds {}, but must hold {dtype}", tensor.dtype());
            return Err(Error::DType { op, message });
        }
        Ok(())
    }

    /// The sizes of `shape`, which must have the dimensions that `layout` names.
    pub(crate) fn sizes<const RANK: usize>(
        self,
        name: &str,
        shape: &[usize],
        layout: [&str; RANK],
    ) -> Result<[usize; RANK]> {
        self.element_count(shape)?;
        shape.try_into().map_err(|_| {
            self.bad_shape(format!(
                "{name} has shape {shape:?}, but must be [{}]",
                layout.join(", ")
            ))
        })
    }

    /// The sizes of an `f32` argument, which must have the dimensions that `layout` names.
    pub(crate) fn dims<const RANK: usize>(
        self,
        name: &str,
        tensor: &Tensor,
        layout: [&str; RANK],
    ) -> Result<[usize; RANK]> {
        self.expect(name, tensor, DType::F32)?;
        self.sizes(name, tensor.shape(), layout)
    }

    /// Checks that an `f32` argument has exactly `shape`, the shape of `what`.
    pub(crate) fn expect_shape(
        self,
        name: &str,
        tensor: &Tensor,
        shape: &[usize],
        what: &str,
    ) -> Result<()> {
        self.expect(name, tensor, DType::F32)?;
        if tensor.shape() != shape {
            let found = tensor.shape();
            return Err(self.bad_shape(format!(
                "{name} has shape {found:?}, but must be {shape:?} to match {what}"
            )));
        }
        Ok(())
    }
}
