//! What goes into a model, flows through it and comes out.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::element::{Numbers, widened};
use super::host::is_small;
use super::ledger::{Charge, Ledger, VALUE_BYTES};
use super::range_check::range_checked;
use super::{ElementType, Scalar};
use crate::gpu::Call;
use crate::tensor::expect_room;
use crate::{DType, Error, Gpu, Result, Tensor};

/// An array of one of a model's element types, on the host or on a device. Clones share memory.
///
/// Make one with [`from_slice`](Self::from_slice), or from a [`Tensor`]. To stay on the device,
/// pass tensors as inputs and take outputs with [`to_tensor`](Self::to_tensor). Neither copies.
///
/// | ONNX type | `from_slice` and `to_vec` | `to_vec` also gives | On the device |
/// |---|---|---|---|
/// | float | `f32` | | `f32` |
/// | float16 | [`f16`](struct@super::f16) | `f32` | `f32` |
/// | double | `f32` | | `f32` |
/// | int64 | `i64` | | `i32`, or [kept on the host](super#integers-past-32-bits) |
/// | int32, int8, uint8, bool | `i32`, `i8`, `u8`, `bool` | `i64` | `i32` |
///
/// Other element types, sequences and optionals are not supported.
///
/// - A float16 model computes in `f32`. Only a `Cast` to float16 and `to_vec::<f16>` round. Its
///   weights take twice their size in the file.
/// - Doubles are held and computed as `f32`: to about 7 digits, and up to 3.4 × 10³⁸. A model that
///   has any gets a warning at load.
/// - A large uint8 input, such as a photo, is uploaded as bytes and widened on the device.
#[derive(Clone)]
pub struct Value {
    element: ElementType,
    shape: Arc<[usize]>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    /// The upload is kept, so that a constant goes up once and its packed copies stay cached.
    Host {
        held: Arc<Held>,
        uploaded: Arc<OnceLock<Tensor>>,
    },
    /// Many `u8`s from the caller, such as a photo. No step of a model sees this.
    Bytes(Arc<[u8]>),
    Device(Tensor),
}

/// Elements on the host.
struct Held {
    numbers: Numbers,
    /// Whether one is an integer that the device cannot hold.
    is_wide: bool,
    charge: OnceLock<Charge>,
}

impl Value {
    /// Copies `values`, which are in row-major order.
    pub fn from_slice<T: Scalar>(shape: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        let shape = shape.as_ref();
        let len = shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size));
        if len != Some(values.len()) {
            let message = format!("shape {shape:?} does not hold {} values", values.len());
            return Err(Error::Shape { op: "Value::from_slice", message });
        }
        Ok(match T::as_bytes(values).filter(|_| !is_small(shape)) {
            Some(bytes) => Self {
                element: T::ELEMENT_TYPE,
                shape: shape.into(),
                place: Place::Bytes(bytes.into()),
            },
            None => Self::on_host(T::ELEMENT_TYPE, shape, T::widen(values)),
        })
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.element
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether a dimension is zero.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Waits for the elements, and returns them in row-major order.
    ///
    /// `T` is the value's own type, or `f32` for any float, or `i64` for any integer or bool.
    pub fn to_vec<T: Scalar>(&self) -> Result<Vec<T>> {
        const OP: &str = "Value::to_vec";
        let (own, asked) = (self.element, T::ELEMENT_TYPE);
        let widest = if own.is_float() { ElementType::F32 } else { ElementType::I64 };
        let mismatch = || {
            let message = format!("{:?} holds {own}, which does not read as {asked}", self.shape);
            Error::DType { op: OP, message }
        };
        if asked != own && asked != widest {
            return Err(mismatch());
        }
        T::narrow(self.numbers(OP)?.into_owned()).ok_or_else(mismatch)
    }

    /// Like [`to_vec`](Self::to_vec), but into `values`, which must have [`len`](Self::len) elements.
    pub fn read_into<T: Scalar>(&self, values: &mut [T]) -> Result<()> {
        expect_room("Value::read_into", self.len(), values.len())?;
        match (self.device().filter(|_| self.element.is_float()), T::as_floats(values)) {
            (Some(tensor), Some(floats)) => tensor.read_into(floats),
            _ => self.to_vec().map(|all| values.copy_from_slice(&all)),
        }
    }

    /// This value as a tensor on `gpu`: `f32` for floats, and `i32` for the others. It costs
    /// nothing if the value is there already. An integer that `i32` cannot hold is an error.
    pub fn to_tensor(&self, gpu: &Gpu) -> Result<Tensor> {
        self.note_observed();
        match &self.place {
            Place::Host { held, .. } => {
                self.upload(Call::new("Value::to_tensor", gpu), &held.numbers)
            }
            Place::Bytes(bytes) => Tensor::from_u8(gpu, self.shape(), bytes, DType::I32),
            Place::Device(tensor) => tensor.to_gpu(gpu),
        }
    }

    pub(super) fn on_host(element: ElementType, shape: &[usize], numbers: Numbers) -> Self {
        let is_wide = match &numbers {
            Numbers::Integers(all) if element == ElementType::I64 => {
                all.iter().any(|&x| x as i32 as i64 != x)
            }
            _ => false,
        };
        let held = Arc::new(Held { numbers, is_wide, charge: OnceLock::new() });
        let place = Place::Host { held, uploaded: Arc::default() };
        Self { element, shape: shape.into(), place }
    }

    pub(super) fn of_floats(element: ElementType, shape: &[usize], values: Vec<f32>) -> Self {
        Self::on_host(element, shape, Numbers::Floats(values))
    }

    pub(super) fn of_integers(element: ElementType, shape: &[usize], values: Vec<i64>) -> Self {
        Self::on_host(element, shape, Numbers::Integers(values))
    }

    pub(super) fn on_device(element: ElementType, tensor: Tensor) -> Self {
        Self { element, shape: tensor.shape().into(), place: Place::Device(tensor) }
    }

    /// The result of arithmetic on the device. An element that does not fit `element` is a fault.
    pub(super) fn range_checked(
        call: Call<'_>,
        element: ElementType,
        tensor: Tensor,
    ) -> Result<Self> {
        let tensor = match element {
            ElementType::I8 | ElementType::U8 | ElementType::Bool => {
                let (least, most) = element.range().into_inner();
                range_checked(call, &tensor, least as i32..=most as i32, element.name())?
            }
            _ => tensor,
        };
        Ok(Self::on_device(element, tensor))
    }

    /// `tensor`, with this value's element type.
    pub(super) fn like(&self, tensor: Tensor) -> Self {
        Self::on_device(self.element, tensor)
    }

    /// The same numbers under another type of the same kind, which can hold them all.
    pub(super) fn retyped(&self, element: ElementType) -> Self {
        Self { element, ..self.clone() }
    }

    /// This float with the float type of `data`. Older opsets give every float parameter as `f32`.
    pub(super) fn with_float_type_of(self, data: &Self) -> Self {
        if self.element.is_float() && data.element.is_float() {
            Self { element: data.element, ..self }
        } else {
            self
        }
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The elements, if they can be had without waiting.
    pub(super) fn host(&self) -> Option<&Numbers> {
        match &self.place {
            Place::Host { held, .. } => {
                self.note_observed();
                Some(&held.numbers)
            }
            Place::Bytes(_) | Place::Device(_) => None,
        }
    }

    /// Whether it has an integer past 32 bits, and so must stay on the host.
    pub(super) fn is_wide(&self) -> bool {
        matches!(&self.place, Place::Host { held, .. } if held.is_wide)
    }

    /// About what it takes on the host.
    pub(super) fn host_bytes(&self) -> usize {
        let each = if self.element.is_float() { 4 } else { 8 };
        VALUE_BYTES + if self.device().is_some() { 0 } else { each * self.len() }
    }

    /// Counts its elements in `ledger` while they live, if they are on the host and not yet counted.
    pub(super) fn charge_to(&self, call: Call<'_>, ledger: &Ledger) -> Result<()> {
        if let Place::Host { held, .. } = &self.place
            && held.charge.get().is_none()
        {
            let _ = held.charge.set(ledger.charge(call, self.host_bytes())?);
        }
        Ok(())
    }

    /// The one element, if it is a float on the host.
    pub(super) fn lone_float(&self) -> Option<f32> {
        // A look at the numbers would cut a recorded plan.
        match (self.len() == 1).then(|| self.host())?? {
            Numbers::Floats(all) => Some(all[0]),
            _ => None,
        }
    }

    pub(super) fn device(&self) -> Option<&Tensor> {
        match &self.place {
            Place::Host { .. } | Place::Bytes(_) => None,
            Place::Device(tensor) => Some(tensor),
        }
    }

    /// The elements. Waits if they are on the device.
    pub(super) fn numbers(&self, op: &'static str) -> Result<Cow<'_, Numbers>> {
        self.note_observed();
        Ok(match &self.place {
            Place::Host { held, .. } => Cow::Borrowed(&held.numbers),
            Place::Bytes(bytes) => Cow::Owned(Numbers::Integers(widened(bytes))),
            Place::Device(tensor) => Cow::Owned(match tensor.dtype() {
                DType::F32 => Numbers::Floats(tensor.read_words(op)?),
                DType::I32 => Numbers::Integers(widened(&tensor.read_words::<i32>(op)?)),
            }),
        })
    }

    /// The same value, sharing no cached upload. An earlier upload may be on another device, and a
    /// later one would hold device memory for as long as the caller holds the value.
    pub(super) fn without_upload(mut self) -> Self {
        if let Place::Host { uploaded, .. } = &mut self.place {
            *uploaded = Arc::default();
        }
        self
    }

    /// The same value in the same place, with `tensor` as its copy on the device.
    pub(super) fn backed_by(&self, tensor: Tensor) -> Self {
        let place = match &self.place {
            Place::Host { held, .. } => {
                Place::Host { held: Arc::clone(held), uploaded: Arc::new(tensor.into()) }
            }
            Place::Bytes(_) | Place::Device(_) => Place::Device(tensor),
        };
        Self { element: self.element, shape: Arc::clone(&self.shape), place }
    }

    /// Tells a recording that has this host value as an input that the host has read its elements.
    pub(super) fn note_observed(&self) {
        if let Place::Host { uploaded, .. } = &self.place {
            uploaded.get().inspect(|tensor| tensor.storage().note_observed());
        }
    }

    /// The value on the device of the model that it belongs to.
    pub(super) fn tensor(&self, call: Call<'_>) -> Result<Tensor> {
        match &self.place {
            Place::Device(tensor) => Ok(tensor.clone()),
            Place::Bytes(_) => self.to_tensor(call.gpu),
            Place::Host { held, uploaded } => match uploaded.get() {
                Some(tensor) => tensor.reshape(self.shape()),
                None => {
                    let tensor = self.upload(call, &held.numbers)?;
                    uploaded.get_or_init(|| tensor).reshape(self.shape())
                }
            },
        }
    }

    fn upload(&self, call: Call<'_>, numbers: &Numbers) -> Result<Tensor> {
        call.element_count(self.shape())?;
        let (dtype, storage) = match numbers {
            Numbers::Floats(values) => (DType::F32, call.upload(bytemuck::cast_slice(values))?),
            Numbers::Integers(values) => {
                let words = values.iter().map(|&value| device_integer(call, value));
                let words = words.collect::<Result<Vec<_>>>()?;
                (DType::I32, call.upload(bytemuck::cast_slice(&words))?)
            }
        };
        Ok(Tensor::over(call.gpu, self.shape(), dtype, storage))
    }

    /// The same elements in another shape. Nothing is copied.
    pub(super) fn reshaped(&self, call: Call<'_>, shape: &[usize]) -> Result<Self> {
        if call.element_count(shape)? != self.len() {
            let (old, len) = (self.shape(), self.len());
            return Err(call.bad_shape(format!("{old:?} has {len} elements, unlike {shape:?}")));
        }
        Ok(match &self.place {
            Place::Device(tensor) => self.like(tensor.reshape(shape)?),
            Place::Host { .. } | Place::Bytes(_) => Self { shape: shape.into(), ..self.clone() },
        })
    }
}

pub(super) fn device_integer(call: Call<'_>, value: i64) -> Result<i32> {
    value.try_into().map_err(|_| {
        call.too_large(format!("{value} does not fit the device, whose integers have 32 bits"))
    })
}

/// No gradient flows through a value, so a tracked tensor gets a warning.
impl From<&Tensor> for Value {
    fn from(tensor: &Tensor) -> Self {
        let element = match tensor.dtype() {
            DType::F32 => ElementType::F32,
            DType::I32 => ElementType::I32,
        };
        tensor.warn_if_tracked("onnx::Value::from", "the tensor");
        Self::on_device(element, tensor.detached())
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::from(&tensor)
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.device().is_some() { "device" } else { "host" };
        write!(f, "Value({:?}, {}, on the {place})", self.shape, self.element)
    }
}
