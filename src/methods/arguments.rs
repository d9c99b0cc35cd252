//! Axes that may count from the end, and shapes with a size to infer.

use std::ops::RangeFull;

use crate::gpu::Call;
use crate::{Result, Tensor};

/// One axis of a tensor, as an `i32`, `i64`, `isize` or `usize`. A negative one counts from the
/// end, so `-1` is the last.
pub trait Axis: sealed::Integer {}

/// Some axes of a tensor: one [`Axis`], an array, slice, `Vec` or tuple of them, or `..` for all.
pub trait Axes: sealed::AxisList {}

/// A shape in which one size may be `-1`, to be inferred: an array, slice, `Vec` or tuple of `i32`,
/// `i64`, `isize` or `usize`. A tuple may mix the types, as in `(batch, -1)`.
pub trait Sizes: sealed::Integers {}

mod sealed {
    pub trait Integer: Copy {
        fn widened(self) -> i128;
    }

    pub trait Integers {
        fn all_widened(&self) -> Vec<i128>;
    }

    pub trait AxisList {
        fn listed(&self, rank: usize) -> Vec<i128>;
    }
}
use sealed::{AxisList, Integer, Integers};

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Axis for $type {}

        impl Integer for $type {
            fn widened(self) -> i128 {
                self as i128
            }
        }

        impl Integers for $type {
            fn all_widened(&self) -> Vec<i128> {
                vec![self.widened()]
            }
        }
    )*};
}

integers!(i32, i64, isize, usize);

macro_rules! lists {
    ($($type:ty $(where $length:ident)?),*) => {$(
        impl<I: Integer $(, const $length: usize)?> Integers for $type {
            fn all_widened(&self) -> Vec<i128> {
                self.iter().map(|integer| integer.widened()).collect()
            }
        }
    )*};
}

lists!([I; N] where N, [I], Vec<I>);

impl<L: Integers + ?Sized> Integers for &L {
    fn all_widened(&self) -> Vec<i128> {
        L::all_widened(self)
    }
}

/// Implements `Integers` for the tuple of these types, and for every shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Integer, $($rest: Integer),*> Integers for ($first, $($rest),*) {
            #[allow(non_snake_case, reason = "each field is named as its type is")]
            fn all_widened(&self) -> Vec<i128> {
                let &($first, $($rest),*) = self;
                vec![$first.widened(), $($rest.widened()),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);

impl<L: Integers> Sizes for L {}

impl<L: AxisList> Axes for L {}

impl<L: Integers> AxisList for L {
    fn listed(&self, _: usize) -> Vec<i128> {
        self.all_widened()
    }
}

impl AxisList for RangeFull {
    fn listed(&self, rank: usize) -> Vec<i128> {
        (0..rank as i128).collect()
    }
}

impl Tensor {
    /// `axis`, counted from the start.
    pub(super) fn axis(&self, op: &'static str, axis: impl Axis) -> Result<usize> {
        self.one_of(self.rank(), op, axis.widened())
    }

    /// The same for an axis that is to be inserted, which may also go after the last.
    pub(super) fn new_axis(&self, op: &'static str, axis: impl Axis) -> Result<usize> {
        self.one_of(self.rank() + 1, op, axis.widened())
    }

    /// `axes`, counted from the start. None may be named twice.
    pub(super) fn axes(&self, op: &'static str, axes: impl Axes) -> Result<Vec<usize>> {
        let (given, mut found) = (axes.listed(self.rank()), Vec::new());
        for &axis in &given {
            let axis = self.one_of(self.rank(), op, axis)?;
            if found.contains(&axis) {
                return Err(Call::new(op, self.gpu()).bad_argument(format!(
                    "axes {given:?} name axis {axis} of {:?} twice; give each once",
                    self.shape()
                )));
            }
            found.push(axis);
        }
        Ok(found)
    }

    fn one_of(&self, count: usize, op: &'static str, axis: i128) -> Result<usize> {
        let count = count as i128;
        if (-count..count).contains(&axis) {
            return Ok(axis.rem_euclid(count) as usize);
        }
        let advice = match count {
            0 => "give it one with `unsqueeze`".into(),
            _ => format!("use one from {} to {}", -count, count - 1),
        };
        let message = format!("there is no axis {axis} in shape {:?}; {advice}", self.shape());
        Err(Call::new(op, self.gpu()).bad_argument(message))
    }

    /// `sizes` as a shape of this tensor's elements.
    pub(super) fn inferred(&self, op: &'static str, sizes: impl Sizes) -> Result<Vec<usize>> {
        let (call, sizes, len) = (Call::new(op, self.gpu()), sizes.all_widened(), self.len());
        let known: Vec<usize> = sizes.iter().filter_map(|&size| size.try_into().ok()).collect();
        let unknown = sizes.len() - known.len();
        if unknown > usize::from(sizes.contains(&-1)) {
            return Err(call.bad_argument(format!(
                "the shape is {sizes:?}, but only one size may be negative, and it must be -1"
            )));
        }
        let product = call.element_count(&known)?;
        if unknown == 1 && product == 0 {
            return Err(call.bad_shape(format!(
                "the -1 of {sizes:?} cannot be inferred beside a 0; give every size"
            )));
        }
        let missing = if unknown == 1 { len / product } else { 1 };
        if product * missing != len {
            return Err(call.bad_shape(format!(
                "{:?} has {len} elements, which do not fill {sizes:?}",
                self.shape()
            )));
        }
        Ok(sizes.iter().map(|&size| size.try_into().unwrap_or(missing)).collect())
    }
}
