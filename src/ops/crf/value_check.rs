//! Checking every value of the inputs on the device, and measuring the features.

use super::embedding::MAX_FEATURES;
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

impl Allowed {
    /// Up to `size`, of either sign.
    pub const fn within(size: f32, rule: &'static str) -> Self {
        Self { range: [-size, size], rule }
    }
}

pub(super) const FINITE: Allowed = Allowed::within(f32::MAX, "finite");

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
        let extremes = call.scratch(2 * MAX_FEATURES)?;
        call.fill(&extremes, 0)?;
        Ok(Self { call, extremes })
    }

    pub fn check(&self, name: &str, tensor: &Tensor, allowed: Allowed) -> Result<()> {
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

    /// Waits for all checks.
    pub fn finish(self) -> Result<()> {
        self.magnitudes().map(drop)
    }

    /// Checks `features` too, which is `[N, C, H, W]`, and waits. Gives the narrowest range of each
    /// channel that holds its values and zero.
    pub fn measure(self, name: &str, features: &Tensor) -> Result<Vec<[f64; 2]>> {
        self.visit(name, features, FINITE, true)?;
        let channels = self.magnitudes()?.into_iter().take(features.shape()[1]);
        Ok(channels.map(|[below, above]| [-below, above].map(f64::from)).collect())
    }

    fn magnitudes(self) -> Result<[[f32; 2]; MAX_FEATURES]> {
        let mut magnitudes = [[0f32; 2]; MAX_FEATURES];
        self.call.download(&self.extremes, bytemuck::cast_slice_mut(&mut magnitudes))?;
        Ok(magnitudes)
    }

    fn visit(
        &self,
        name: &str,
        tensor: &Tensor,
        Allowed { range, rule }: Allowed,
        measures: bool,
    ) -> Result<()> {
        let (op, shape, len) = (self.call.op, tensor.shape().to_vec(), tensor.len());
        let (channels, cells) = if measures { (shape[1], shape[2] * shape[3]) } else { (0, len) };
        let (name, extremes) = (name.to_owned(), [MAX_FEATURES, 2]);
        (self.call.job(kernel(), [Axis::parallel("elements", len)]))
            .param("allowed", range)
            .param("channels", channels)
            .param("cells", cells)
            .read("input", tensor.storage(), [len], |tile| tile)
            .update("extremes", &self.extremes, extremes, move |_| extremes.map(Span::all))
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
