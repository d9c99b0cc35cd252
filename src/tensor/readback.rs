//! Reading tensors on the host.

use std::fmt;
use std::marker::PhantomData;

use super::{Element, Tensor};
use crate::error::zeroed;
use crate::gpu::{Call, Download};
use crate::{Error, Result};

const START_READ: &str = "Tensor::start_read";

/// A tensor's elements on their way to the host. See [`Tensor::start_read`].
#[must_use]
pub struct Readback<T> {
    download: Download,
    len: usize,
    element: PhantomData<T>,
}

impl Tensor {
    /// Waits for the tensor and returns its elements in row-major order.
    ///
    /// It waits once, unless the tensor is over 256 MiB or a quarter of the free budget.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        const OP: &str = "Tensor::to_vec";
        Call::new(OP, &self.gpu).expect("the tensor", self, T::DTYPE)?;
        self.read_words(OP)
    }

    /// As [`to_vec`](Self::to_vec), into a slice of the tensor's length, so that a loop allocates
    /// nothing.
    pub fn read_into<T: Element>(&self, values: &mut [T]) -> Result<()> {
        let call = Call::new("Tensor::read_into", &self.gpu);
        call.expect("the tensor", self, T::DTYPE)?;
        expect_room(call.op, self.len(), values.len())?;
        call.download(&self.storage, bytemuck::cast_slice_mut(values))
    }

    /// Waits for a tensor of one element and returns it.
    pub fn to_scalar<T: Element>(&self) -> Result<T> {
        let call = Call::new("Tensor::to_scalar", &self.gpu);
        call.expect("the tensor", self, T::DTYPE)?;
        if self.len() != 1 {
            let (shape, len) = (self.shape(), self.len());
            return Err(
                call.bad_shape(format!("{shape:?} has {len} elements, not one; use `to_vec`"))
            );
        }
        Ok(self.read_words(call.op)?[0])
    }

    /// Whether the device has finished computing this tensor. Flushes its work, and does not wait.
    ///
    /// A fault that the device has found is the error. On lavapipe, work is submitted only once the
    /// submission before it has ended, so keep asking.
    pub fn is_ready(&self) -> Result<bool> {
        self.storage.is_ready()
    }

    /// Starts copying the elements to the host and returns at once, for a loop that must not wait.
    pub fn start_read<T: Element>(&self) -> Result<Readback<T>> {
        let call = Call::new(START_READ, &self.gpu);
        call.expect("the tensor", self, T::DTYPE)?;
        Ok(Readback {
            download: call.start_download(&self.storage)?,
            len: self.len(),
            element: PhantomData,
        })
    }

    /// The elements as any 32-bit type.
    pub(crate) fn read_words<T: bytemuck::Pod>(&self, op: &'static str) -> Result<Vec<T>> {
        let mut values = zeroed(op, self.len())?;
        Call::new(op, &self.gpu).download(&self.storage, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

impl<T: Element> Readback<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> Result<bool> {
        self.download.is_ready()
    }

    /// The elements in row-major order, once they have arrived.
    pub fn wait(self) -> Result<Vec<T>> {
        let mut values = zeroed(START_READ, self.len)?;
        self.wait_into(&mut values).map(|()| values)
    }

    /// As [`wait`](Self::wait), into `values`, which must be as long as the tensor.
    pub fn wait_into(self, values: &mut [T]) -> Result<()> {
        expect_room("Readback::wait_into", self.len, values.len())?;
        self.download.wait(bytemuck::cast_slice_mut(values)).map(drop)
    }
}

pub(crate) fn expect_room(op: &'static str, len: usize, room: usize) -> Result<()> {
    let message = || format!("there are {len} elements to read, but the slice holds {room}");
    if len == room { Ok(()) } else { Err(Error::Shape { op, message: message() }) }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Readback({} elements)", self.len)
    }
}
