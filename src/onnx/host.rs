//! Small values stay on the host, so that arithmetic on shapes never waits for the device.

use std::cell::Cell;

use super::element::Numbers;
use super::{ElementType, Value};
use crate::Result;
use crate::gpu::Call;

/// The most elements that an operator reads or writes on the host.
const HOST_ELEMENTS: usize = 1024;
/// The same, for integers that the device cannot hold.
pub(super) const MOST_WIDE: usize = 1 << 20;

thread_local!(static LIMIT: Cell<usize> = const { Cell::new(HOST_ELEMENTS) });

/// Runs `work` with values of up to [`MOST_WIDE`] elements counting as small.
pub(super) fn with_wide_limit<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            LIMIT.set(self.0);
        }
    }
    let _restore = Restore(LIMIT.replace(MOST_WIDE));
    work()
}

/// `result`, if every device is sure to compute the same. Devices may flush subnormal values.
/// A host function returns NaN to leave a case to the device.
pub(super) fn as_on_device<const N: usize>(operands: [f32; N], result: f32) -> Option<f32> {
    let is_plain = !result.is_nan() && !operands.iter().chain([&result]).any(|x| x.is_subnormal());
    is_plain.then_some(result)
}

pub(super) fn is_small(shape: &[usize]) -> bool {
    shape.iter().fold(1usize, |len, &size| len.saturating_mul(size.max(1))) <= LIMIT.get()
}

/// Whether an operator that makes a result of `shape` from `values` should do so on the host.
pub(super) fn stay_on_host(values: &[&Value], shape: &[usize]) -> bool {
    is_small(shape) && values.iter().all(|value| value.host().is_some() && is_small(value.shape()))
}

/// The distance between neighbours along each axis of a row-major array.
pub(super) fn strides(shape: &[usize]) -> Vec<i64> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as i64).collect()
}

/// For each element of `shape` in order, `start` plus its coordinates times `strides`.
pub(super) fn offsets(shape: &[usize], start: usize, strides: &[i64]) -> Vec<usize> {
    let mut offsets = vec![start as i64];
    for (&size, &stride) in shape.iter().zip(strides) {
        let along = |&from: &i64| (0..size as i64).map(move |index| from + index * stride);
        offsets = offsets.iter().flat_map(along).collect();
    }
    offsets.into_iter().map(|offset| offset as usize).collect()
}

/// For each element of `to`, the element of `from` that is broadcast to it.
pub(super) fn broadcast_offsets(from: &[usize], to: &[usize]) -> Vec<usize> {
    let own = strides(from).into_iter().zip(from).map(|(step, &size)| step * i64::from(size > 1));
    let strides: Vec<_> = std::iter::repeat_n(0, to.len() - from.len()).chain(own).collect();
    offsets(to, 0, &strides)
}

impl Value {
    /// A value of `shape` made of the elements at these row-major positions.
    pub(super) fn pick(
        &self,
        call: Call<'_>,
        shape: &[usize],
        positions: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        call.element_count(shape)?;
        let positions = positions.into_iter();
        let picked = match &*self.numbers(call.op)? {
            Numbers::Floats(all) => Numbers::Floats(positions.map(|at| all[at]).collect()),
            Numbers::Integers(all) => Numbers::Integers(positions.map(|at| all[at]).collect()),
        };
        Ok(Self::on_host(self.element_type(), shape, picked))
    }

    /// The elements of `values`, which have one type, end to end along one axis.
    pub(super) fn joined(call: Call<'_>, element: ElementType, values: &[&Self]) -> Result<Self> {
        let (mut floats, mut integers) = (Vec::new(), Vec::new());
        for value in values {
            match &*value.numbers(call.op)? {
                Numbers::Floats(more) => floats.extend(more),
                Numbers::Integers(more) => integers.extend(more),
            }
        }
        Ok(match element.is_float() {
            true => Self::of_floats(element, &[floats.len()], floats),
            false => Self::of_integers(element, &[integers.len()], integers),
        })
    }

    /// Integer results, where `None` stands for one that overflowed or has no value.
    pub(super) fn checked(
        call: Call<'_>,
        element: ElementType,
        shape: &[usize],
        results: impl Iterator<Item = Option<i64>>,
    ) -> Result<Self> {
        let range = element.range();
        let values = results.map(|result| result.filter(|value| range.contains(value)));
        let values = values.collect::<Option<_>>().ok_or_else(|| crate::Error::InvalidData {
            op: call.op,
            message: format!("a result does not fit {element}, or is a division by zero"),
        })?;
        Ok(Self::of_integers(element, shape, values))
    }

    /// The elements of any type, as floats. Waits if they are on the device.
    pub(super) fn reals(&self, call: Call<'_>) -> Result<Vec<f64>> {
        Ok(match &*self.numbers(call.op)? {
            Numbers::Floats(values) => values.iter().map(|&value| value.into()).collect(),
            Numbers::Integers(values) => values.iter().map(|&value| value as f64).collect(),
        })
    }

    /// The same value on the host. Waits if it is on the device.
    pub(super) fn fetched(&self, call: Call<'_>) -> Result<Self> {
        match self.host() {
            Some(_) => Ok(self.clone()),
            None => Ok(Self::on_host(
                self.element_type(),
                self.shape(),
                self.numbers(call.op)?.into_owned(),
            )),
        }
    }

    /// Moves a large value to the device, unless it has integers past 32 bits.
    pub(super) fn placed_for_run(self, call: Call<'_>) -> Result<Self> {
        match self.device().is_some() || is_small(self.shape()) {
            true => Ok(self),
            false => self.placed_as_constant(call),
        }
    }

    /// Moves a constant to where it is kept: the host if it is small or wide, else the device.
    pub(super) fn placed_as_constant(self, call: Call<'_>) -> Result<Self> {
        match is_small(self.shape()) || self.is_wide() {
            true => self.fetched(call),
            false => Ok(self.like(self.tensor(call)?)),
        }
    }
}
