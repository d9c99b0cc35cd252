//! The attributes that convolutions and pools share.

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    /// `pads` says how much.
    Explicit,
    /// The output is the input's size over the stride. An odd cell goes after the input.
    SameUpper,
    /// The same, but an odd cell goes before it.
    SameLower,
}

#[derive(Clone)]
pub(super) struct Window {
    pub kernel: Option<Vec<usize>>,
    pub auto_pad: AutoPad,
    pads: Option<Vec<usize>>,
    strides: Option<Vec<usize>>,
    dilations: Option<Vec<usize>>,
}

/// A window along one axis. The kernel, the stride and the dilation are at least 1.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub input: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Side {
    /// An axis of one cell, which makes a 1-D window a 2-D one.
    pub const FLAT: Self =
        Self { input: 1, kernel: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// The cells from the first tap to the last.
    pub fn reach(self) -> usize {
        (self.kernel - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// The positions of the window in the padded input.
    pub fn positions(self) -> usize {
        let padded = self.input.saturating_add(self.before).saturating_add(self.after);
        padded.checked_sub(self.reach()).map_or(0, |room| room / self.stride + 1)
    }
}

impl Window {
    pub fn read(node: &mut Node) -> Result<Self> {
        let choices = [
            ("NOTSET", Some(AutoPad::Explicit)),
            ("", Some(AutoPad::Explicit)),
            ("VALID", None),
            ("SAME_UPPER", Some(AutoPad::SameUpper)),
            ("SAME_LOWER", Some(AutoPad::SameLower)),
        ];
        let (auto_pad, pads) = (node.choice("auto_pad", &choices)?, node.sizes("pads")?);
        if auto_pad != Some(AutoPad::Explicit) && pads.iter().flatten().any(|&cells| cells > 0) {
            return Err(invalid("it has both auto_pad and pads"));
        }
        Ok(Self {
            kernel: node.sizes("kernel_shape")?,
            auto_pad: auto_pad.unwrap_or(AutoPad::Explicit),
            pads,
            strides: node.sizes("strides")?,
            dilations: node.sizes("dilations")?,
        })
    }

    /// The window along each of the spatial axes, whose sizes are `input`.
    pub fn resolve(&self, call: Call<'_>, input: &[usize], kernel: &[usize]) -> Result<Vec<Side>> {
        let rank = input.len();
        let or = |list: &Option<Vec<usize>>, value, len| list.clone().unwrap_or(vec![value; len]);
        let (strides, dilations) = (or(&self.strides, 1, rank), or(&self.dilations, 1, rank));
        let pads = or(&self.pads, 0, 2 * rank);
        let fits = |list: &[usize]| list.len() == rank && !list.contains(&0);
        if !(fits(kernel) && fits(&strides) && fits(&dilations) && pads.len() == 2 * rank) {
            return Err(call.bad_argument(format!(
                "kernel {kernel:?}, strides {strides:?} and dilations {dilations:?} must be above \
                 0, with one number for each axis of {input:?}, and pads {pads:?} must have two"
            )));
        }
        if let Some(stated) = self.kernel.as_ref().filter(|&stated| stated != kernel) {
            return Err(call
                .bad_shape(format!("kernel_shape is {stated:?}, but the weight's is {kernel:?}")));
        }
        let side = |axis: usize| {
            let (input, kernel, stride) = (input[axis], kernel[axis], strides[axis]);
            let mut side = Side { input, kernel, stride, dilation: dilations[axis], ..Side::FLAT };
            let last_start = input.div_ceil(stride).saturating_sub(1) * stride;
            let total = last_start.saturating_add(side.reach()).saturating_sub(input);
            (side.before, side.after) = match self.auto_pad {
                AutoPad::Explicit => (pads[axis], pads[rank + axis]),
                AutoPad::SameUpper => (total / 2, total.div_ceil(2)),
                AutoPad::SameLower => (total.div_ceil(2), total / 2),
            };
            side
        };
        Ok((0..rank).map(side).collect())
    }
}
