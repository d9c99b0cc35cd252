//! A model's inputs and outputs, as it declares them.

use std::fmt;

use super::{ElementType, Value};
use crate::gpu::Call;
use crate::{Error, Result};

/// One input or output of a model. It prints as `images: f32 [batch, 3, 640, 640]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub(super) name: String,
    pub(super) element: ElementType,
    pub(super) shape: Option<Vec<Dim>>,
}

/// One dimension of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// Any size, under a name such as `batch`.
    Named(String),
    /// Any size.
    Unknown,
}

impl Port {
    /// The model's own name for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.element
    }

    /// Its dimensions, or `None` if the model does not say how many there are.
    pub fn shape(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }

    /// Checks that `value` may be this input, and gives it the declared type.
    pub(super) fn check_input(&self, call: Call<'_>, value: Value) -> Result<Value> {
        let (name, shape, element) = (&self.name, value.shape(), value.element_type());
        call.element_count(shape)?;
        let fits = |(dim, &size): (&Dim, &usize)| !matches!(*dim, Dim::Fixed(own) if own != size);
        let fits = |dims: &[Dim]| dims.len() == shape.len() && dims.iter().zip(shape).all(fits);
        if !self.shape().is_none_or(fits) {
            return Err(call.bad_shape(format!("input {name:?} has the wrong shape {shape:?}")));
        }
        if let Some(tensor) = value.device() {
            call.expect(&format!("input {name:?}"), tensor, tensor.dtype())?;
        }
        // A `Tensor` has only two types, so each stands for all of its kind.
        let stands_in = matches!(element, ElementType::F32 | ElementType::I32)
            && element.is_float() == self.element.is_float();
        match value.device() {
            _ if element == self.element => Ok(value.without_upload()),
            None if (element, self.element) == (ElementType::F32, ElementType::F64) => {
                Ok(value.without_upload().retyped(self.element))
            }
            Some(tensor) if stands_in => Value::range_checked(call, self.element, tensor.clone()),
            _ => Err(Error::DType {
                op: call.op,
                message: format!("input {name:?} has the wrong element type {element}"),
            }),
        }
    }
}

/// `ports` on one line, for a message.
pub(super) fn listed(ports: &[Port]) -> String {
    let ports: Vec<_> = ports.iter().map(Port::to_string).collect();
    if ports.is_empty() { "none".into() } else { ports.join(", ") }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name.escape_debug(), self.element)?;
        let Some(shape) = &self.shape else { return f.write_str(" of any shape") };
        let dims: Vec<_> = shape.iter().map(Dim::to_string).collect();
        write!(f, " [{}]", dims.join(", "))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Named(name) => write!(f, "{}", name.escape_debug()),
            Self::Unknown => f.write_str("?"),
        }
    }
}
