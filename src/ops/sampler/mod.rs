//! Sampling maps at learned positions: one sampler, and the three operators that are made of it.
//!
//! Of the kernels in `shaders/sampler/`, `layout.wgsl` says where each operator keeps its arrays.
//! `patch.wgsl` turns a position into a *patch*: 2×2 cells with separable weights. A bicubic sample
//! has four. The forward pass and the positions' gradient (`slopes.wgsl`) read each sample's own
//! patches.
//!
//! The map's gradient is gathered with no atomics, for one block of samples at a time:
//!
//! 1. `keys.wgsl` gives each patch its first cell, the *anchor*, as a key. A stable sort orders the
//!    patches by it.
//! 2. `spread.wgsl` sums each whole run of 32 patches that share an anchor. So many invocations
//!    share the work of a crowded cell.
//! 3. `bounds.wgsl` finds where each anchor's patches start and end.
//! 4. In `spread.wgsl` again, each cell sums the runs and the remaining patches of the four anchors
//!    that cover it.
//!
//! A block has at most 2¹⁷ patches of one map, which bounds a cell's loop. Later blocks add to the
//! gradient in order.

mod attention;
mod conv;
mod grid;
mod layout;
mod passes;
mod spread;

pub use attention::deformable_attention;
pub use conv::{DeformConv2d, deform_conv2d};
pub use grid::{GridSample, SampleMode, SamplePadding, grid_sample};

use crate::gpu::{Call, Kernel, Span};
use crate::{DType, Result, Tensor};
use layout::{Kind, Layout, Samples, Values};

/// The longest side of a map. Past it, an `f32` cannot name every cell.
const MAX_SIDE: usize = 1 << 24;

/// The channels that one invocation may handle. They share its patches.
const CHANNEL_GROUPS: [usize; 2] = [4, 16];

pub(super) fn kernels() -> Vec<Kernel> {
    let of_layout = |layout: Layout| {
        let grouped = CHANNEL_GROUPS.into_iter().flat_map(move |held| {
            spread::sum_kernels(layout, held)
                .into_iter()
                .chain([passes::forward_kernel(layout, held)])
        });
        grouped.chain([passes::slopes_kernel(layout), spread::keys_kernel(layout)])
    };
    Layout::ALL.into_iter().flat_map(of_layout).chain([spread::bounds_kernel()]).collect()
}

fn check_sides(call: Call<'_>, what: &str, sides: [usize; 2]) -> Result<()> {
    match sides.iter().all(|&side| side <= MAX_SIDE) {
        true => Ok(()),
        false => Err(call.too_large(format!(
            "{what} is {sides:?} cells, past the limit of {MAX_SIDE} a side; crop or shrink it"
        ))),
    }
}

/// Samples of one map for each image and group. Its tensors are checked, and untracked.
#[derive(Clone)]
struct Sampler {
    kind: Kind,
    /// All that `positions` has.
    samples: Samples,
    /// Those of one group.
    channels: usize,
    map_size: [usize; 2],
    map: Tensor,
    positions: Tensor,
    /// One factor for each sample.
    weights: Option<Tensor>,
}

/// Those of a sampler's gradients that are wanted, while they are being computed.
struct Gradients {
    map: Option<Tensor>,
    /// These two come together.
    positions: Option<Tensor>,
    weights: Option<Tensor>,
}

impl Sampler {
    fn cells(&self) -> usize {
        self.map_size[0] * self.map_size[1]
    }

    fn channel_group(&self, call: Call<'_>) -> usize {
        CHANNEL_GROUPS[usize::from(self.channels > CHANNEL_GROUPS[0] && !call.is_coalesced())]
    }

    /// Room for the gradients of the map, the positions and the weights, where they are `wanted`.
    fn gradients(&self, call: Call<'_>, wanted: [bool; 3]) -> Result<Gradients> {
        let like = |tensor: &Tensor| call.output(tensor.shape(), DType::F32);
        let has_slopes = wanted[1] || wanted[2];
        Ok(Gradients {
            map: wanted[0].then(|| like(&self.map)).transpose()?,
            positions: has_slopes.then(|| like(&self.positions)).transpose()?,
            weights: self.weights.as_ref().filter(|_| has_slopes).map(like).transpose()?,
        })
    }

    /// Gives `gradients` what they get from `samples`, whose results have the gradient `upstream`.
    fn backward(
        &self,
        call: Call<'_>,
        samples: Samples,
        upstream: Values<'_>,
        gradients: &Gradients,
    ) -> Result<()> {
        if let Some(of_positions) = &gradients.positions {
            self.slopes(call, samples, upstream, of_positions, gradients.weights.as_ref())?;
        }
        gradients.map.iter().try_for_each(|of_map| self.spread(call, samples, upstream, of_map))
    }
}

/// `span` in even parts of at most `most`, or of 1. An empty span gives one empty part.
fn parts(span: Span, most: usize) -> impl Iterator<Item = Span> + Clone {
    let len = span.len().max(1);
    let size = len.div_ceil(len.div_ceil(most.max(1)));
    // Products are faster on matrices of even sizes.
    let size = size.next_multiple_of(2).min(most.max(1));
    let starts = (span.start..span.start + len).step_by(size);
    starts.map(move |start| Span::new(start, span.end.min(start + size)))
}
