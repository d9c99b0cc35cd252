//! Normalising in one launch, where each line is short enough for one workgroup.

use super::Norm;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::teams;
use crate::{DType, Result, Tensor};

/// Longer lines are mostly few, and would leave much of a device idle.
const MOST_PER_LANE: usize = 1 << 12;
const LONGEST: usize = 1 << 14;
/// Neighbouring invocations should touch this many neighbouring words.
const COALESCED: usize = 32;
/// A line gets more lanes where each would have more values than this.
const USUAL_PER_LANE: usize = 8;

fn kernel(per_cell: bool) -> Kernel {
    Kernel::new("normalize/lines").with("per_cell", per_cell)
}

pub(super) fn kernels() -> Vec<Kernel> {
    teams::variants([false, true].map(kernel))
}

/// A tensor seen as `[outer, groups, len, inner]`, which is normalised along `len`.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    pub dims: [usize; 4],
    /// The neighbours in a line that share a weight and a bias, where each has not its own. The
    /// parameters are `[groups, len / cells]`.
    pub cells: Option<usize>,
    pub formula: Formula,
}

#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "only ONNX models spell norms out")]
pub(crate) enum Formula {
    /// That of [`Norm`].
    Checked,
    /// The same by plain arithmetic, in which an infinite variance gives zeros.
    Plain,
    /// `Plain`, with 0 in place of the mean.
    RootMeanSquare,
}

impl Lines {
    pub(super) fn kernel(self, call: Call<'_>) -> Kernel {
        call.variant(kernel(self.cells.is_none()))
    }

    /// How many invocations share a line, and how far apart they are.
    fn lanes(self, call: Call<'_>) -> [usize; 2] {
        let [.., len, inner] = self.dims;
        if !call.is_coalesced() {
            return [1, 1];
        }
        let spacing = inner.min(COALESCED).next_power_of_two();
        let lanes = len.div_ceil(USUAL_PER_LANE).max(len.min(COALESCED / spacing));
        [lanes.next_power_of_two().min(call.team_workgroup_size() / spacing), spacing]
    }

    /// That of so many lines.
    fn cost(self, call: Call<'_>, lines: u64) -> Cost {
        let [lanes, _] = self.lanes(call);
        let (each, levels) = (self.dims[2].div_ceil(lanes) as u64, u64::from(lanes.ilog2()));
        let (size, steps) = (call.team_workgroup_size(), 3 * each + 2 * levels + 7);
        Cost::flat(lines * lanes as u64, size, 2 * steps, steps).summing(each + levels)
    }

    /// Whether [`normalize`](Self::normalize) can do it on this device. It cannot split a line.
    pub fn fits(self, call: Call<'_>) -> bool {
        let (policy, len, cost) = (call.gpu.policy(), self.dims[2], self.cost(call, 1));
        !self.dims.contains(&0)
            && len <= LONGEST.min(MOST_PER_LANE * self.lanes(call)[0])
            && len <= call.bindable_words()
            && cost.steps <= policy.limits.loop_steps
            && cost.terms <= policy.limits.sum_terms
    }

    /// The result is untracked. The caller has checked the tensors.
    pub fn normalize(self, call: Call<'_>, input: &Tensor, options: Norm<'_>) -> Result<Tensor> {
        self.normalize_keeping(call, input, options, None)
    }

    /// Also gives each line's [`moments`](super::moments).
    pub(super) fn normalize_keeping(
        self,
        call: Call<'_>,
        input: &Tensor,
        options: Norm<'_>,
        moments: Option<&Storage>,
    ) -> Result<Tensor> {
        let output = call.output(input.shape(), DType::F32)?;
        let ([outer, groups, len, inner], [lanes, spacing]) = (self.dims, self.lanes(call));
        let (cells, above) = (self.cells.unwrap_or(1), (2 * len).next_power_of_two() as f64);
        let axes = [("outer", outer), ("groups", groups), ("inner", inner)];
        let values = |[outer, groups, inner]: [Span; 3]| [outer, groups, Span::all(len), inner];
        let parameters = |[_, groups, _]: [Span; 3]| [groups, Span::all(len / cells)];
        call.job(self.kernel(call), axes.map(|(name, len)| Axis::parallel(name, len)))
            .param("len", len)
            .param("shrink", above.recip() as f32)
            .param("grow", (above / len as f64) as f32)
            .param("epsilon", options.nonzero_epsilon())
            .param("centres", self.formula != Formula::RootMeanSquare)
            .param("overflow_gives_zero", self.formula != Formula::Checked)
            .param("has_weight", options.weight.is_some())
            .param("has_bias", options.bias.is_some())
            .param("has_moments", moments.is_some())
            .param("cells", cells)
            .param("lanes", lanes)
            .param("spacing", spacing)
            .read("input", input.storage(), self.dims, values)
            .read("weight", options.weight.map(Tensor::storage), [groups, len / cells], parameters)
            .read("bias", options.bias.map(Tensor::storage), [groups, len / cells], parameters)
            .write("output", output.storage(), self.dims, values)
            .write("moments", moments, [outer, groups, inner], |tile| tile)
            .run(|tile| self.cost(call, Cost::product(tile.map(Span::len))))?;
        Ok(output)
    }
}
