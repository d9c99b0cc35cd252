//! Tensors on the host, and how they are compared.

use std::borrow::Cow;

use crate::files::{Dtype, Writable};
use crate::nn::Weights;
use crate::{DType, Gpu, Tensor};
use anyhow::{Result, bail, ensure};

/// An operator's results, by name.
pub type Results = Vec<(&'static str, Array)>;

pub struct Array {
    shape: Vec<usize>,
    values: Values,
}

enum Values {
    Floats(Vec<f32>),
    Integers(Vec<i32>),
}

impl Array {
    pub fn read(file: &Weights, name: &str) -> crate::Result<Self> {
        let values = match file.dtype(name) {
            Some(DType::I32) => Values::Integers(file.to_vec(name)?),
            _ => Values::Floats(file.to_vec(name)?),
        };
        Ok(Self { shape: file.shape(name).unwrap_or_default().into(), values })
    }

    pub fn download(tensor: &Tensor) -> crate::Result<Self> {
        let values = match tensor.dtype() {
            DType::I32 => Values::Integers(tensor.to_vec()?),
            _ => Values::Floats(tensor.to_vec()?),
        };
        Ok(Self { shape: tensor.shape().into(), values })
    }

    pub fn upload(&self, gpu: &Gpu) -> crate::Result<Tensor> {
        match &self.values {
            Values::Floats(values) => Tensor::from_slice(gpu, &self.shape, values),
            Values::Integers(values) => Tensor::from_slice(gpu, &self.shape, values),
        }
    }

    pub fn has_same_bits(&self, other: &Self) -> bool {
        self.shape == other.shape && self.bits() == other.bits()
    }

    /// The largest difference from `want`, as a fraction of max(1, largest finite |want|). It is an
    /// error if that is above `tolerance`, or if shapes, integers, NaNs or infinities differ.
    pub fn compare(&self, want: &Self, tolerance: f64) -> Result<f64> {
        ensure!(self.shape == want.shape, "has shape {:?}, not {:?}", self.shape, want.shape);
        match (&self.values, &want.values) {
            (Values::Integers(got), Values::Integers(want)) => {
                self.expect_all(got, want, |got, want| got == want, "").map(|()| 0.0)
            }
            (Values::Floats(got), Values::Floats(want)) => {
                let finite = want.iter().filter(|value| value.is_finite());
                let scale = f64::from(finite.fold(1.0f32, |most, value| most.max(value.abs())));
                let allowed = (tolerance * scale).min(f64::MAX);
                let by = format!(" by more than {allowed:.1e}");
                self.expect_all(got, want, |got, want| distance(got, want) <= allowed, &by)?;
                let distances = got.iter().zip(want).map(|(&got, &want)| distance(got, want));
                Ok(distances.fold(0.0, f64::max) / scale)
            }
            (Values::Floats(_), _) => bail!("is F32, but the case wants I32"),
            (Values::Integers(_), _) => bail!("is I32, but the case wants F32"),
        }
    }

    fn expect_all<T: Copy + std::fmt::Debug>(
        &self,
        got: &[T],
        want: &[T],
        agree: impl Fn(T, T) -> bool,
        by: &str,
    ) -> Result<()> {
        let mut wrong = (0..got.len()).filter(|&index| !agree(got[index], want[index]));
        let Some(first) = wrong.next() else { return Ok(()) };
        let (count, len, at) = (1 + wrong.count(), got.len(), self.position(first));
        let (got, want) = (got[first], want[first]);
        bail!("differs{by} in {count} of {len} elements, first at {at:?}: {got:?}, not {want:?}")
    }

    fn position(&self, mut index: usize) -> Vec<usize> {
        let mut position = self.shape.clone();
        for size in position.iter_mut().rev() {
            (*size, index) = (index % *size, index / *size);
        }
        position
    }

    fn bits(&self) -> &[u8] {
        match &self.values {
            Values::Floats(values) => bytemuck::cast_slice(values),
            Values::Integers(values) => bytemuck::cast_slice(values),
        }
    }
}

/// A NaN or an infinity is near nothing but itself.
fn distance(got: f32, want: f32) -> f64 {
    match got.is_finite() && want.is_finite() {
        true => (f64::from(got) - f64::from(want)).abs(),
        false if got == want || (got.is_nan() && want.is_nan()) => 0.0,
        false => f64::INFINITY,
    }
}

impl Writable for Array {
    fn dtype(&self) -> Dtype {
        match self.values {
            Values::Floats(_) => Dtype::F32,
            Values::Integers(_) => Dtype::I32,
        }
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn bytes(&self, _: &'static str) -> crate::Result<Cow<'_, [u8]>> {
        Ok(self.bits().into())
    }
}
