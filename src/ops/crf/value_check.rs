//! Checking every value of the inputs on the device, and measuring the colours.

use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::{Error, Result, Tensor};

const PER_INVOCATION: usize = 32;

pub(super) fn kernel() -> Kernel {
    Kernel::new("crf/value_check").with("per_invocation", PER_INVOCATION)
}

/// The values that a tensor may hold, and how to say so.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    pub range: [f32; 2],
    pub rule: &'static str,
}

pub(super) const FINITE: Allowed = Allowed { range: [f32::MIN, f32::MAX], rule: "finite" };

/// The coordinates of element `index` in a tensor of `shape`.
pub(super) fn position(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = shape.to_vec();
    for size in position.iter_mut().rev() {
        (index, *size) = (index / *size, index % *size);
    }
    position
}

pub(super) struct ValueCheck<'a> {
    call: Call<'a>,
    /// Every check writes to this, so it has all their faults.
    extremes: Storage,
}

impl<'a> ValueCheck<'a> {
    pub fn new(call: Call<'a>) -> Result<Self> {
        let extremes = call.scratch(2)?;
        call.fill(&extremes, 0)?;
        Ok(Self { call, extremes })
    }

    pub fn check(&self, name: &'static str, tensor: &Tensor, allowed: Allowed) -> Result<()> {
        self.visit(name, tensor, allowed, false)
    }

    /// Takes on the faults of a tensor whose values are not checked here.
    pub fn depend_on(&self, tensor: &Tensor) {
        self.extremes.inherit(tensor.storage());
    }

    /// Passes a failed check on to `tensor`, without waiting to know.
    pub fn propagate_to(&self, tensor: &Tensor) {
        tensor.storage().inherit(&self.extremes);
    }

    /// Checks `image` too, and waits. Gives the narrowest range that holds its colours and zero.
    pub fn finish(self, image: &Tensor) -> Result<[f64; 2]> {
        self.visit("image", image, FINITE, true)?;
        let mut magnitudes = [0f32; 2];
        self.call.download(&self.extremes, bytemuck::cast_slice_mut(&mut magnitudes))?;
        Ok([-magnitudes[0], magnitudes[1]].map(f64::from))
    }

    fn visit(
        &self,
        name: &'static str,
        tensor: &Tensor,
        Allowed { range, rule }: Allowed,
        measures: bool,
    ) -> Result<()> {
        let (op, shape, len) = (self.call.op, tensor.shape().to_vec(), tensor.len());
        (self.call.job(kernel(), [Axis::parallel("elements", len)]))
            .param("allowed", range)
            .param("measures", measures)
            .read("input", tensor.storage(), [len], |tile| tile)
            .update("extremes", &self.extremes, [2], |_| [Span::all(2)])
            .on_report(move |status| {
                let at = position(!status[0] as usize, &shape);
                let message =
                    format!("the value of {name} at {at:?} is not {rule}, as all must be");
                Err(Error::InvalidData { op, message })
            })
            .run(|[elements]| {
                let each = PER_INVOCATION as u64;
                Cost::flat((elements.len() as u64).div_ceil(each), 64, each + 2, each + 1)
            })
    }
}
