//! The kernels of the matrix product, and which of them a device uses for which sizes.

use std::fmt;

use super::matrix_check;
use crate::Result;
use crate::gpu::{Call, Cost, Kernel, Lanes, Matrices, hooks};
use crate::ops::Activation;
use crate::ops::conv::parts_within_limit;
use crate::ops::matrices;

/// The sides of a GPU's tiles, largest first.
const BLOCKS: [usize; 3] = [128, 64, 32];
/// The direct kernel skips the rows past the end in groups of at most so many.
const ROW_GROUP: usize = 8;

/// Whether this call's products round their factors to `f16`. A CPU is faster in `f32`.
pub(in crate::ops) fn multiplies_in_half(call: Call<'_>) -> bool {
    call.gpu.uses_half() && !call.gpu.policy().kernels.direct_convolution
}

/// A product of `batch` pairs of matrices.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Each invocation keeps its own sums, for a CPU, which loads so many `words` at once.
    Direct { lanes: Lanes, words: usize },
    /// Square tiles in workgroup memory.
    Tiled { block: usize, half: bool },
    /// The same on cooperative matrices, in `f16`.
    Matrix { block: usize, matrices: Matrices },
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Direct { words, .. } => write!(f, "product-direct-{words}"),
            Self::Tiled { block, half: false } => write!(f, "product-tiled-{block}"),
            Self::Tiled { block, half: true } => write!(f, "product-tiled-{block}-f16"),
            Self::Matrix { block, .. } => write!(f, "product-matrix-{block}-f16"),
        }
    }
}

impl Method {
    /// One that every device has.
    pub const PLAIN: Self = Self::Tiled { block: BLOCKS[1], half: false };

    pub fn all() -> impl Iterator<Item = Self> {
        let direct = Lanes::SOFTWARE.into_iter().flat_map(Self::direct);
        let tiled = [false, true].map(|half| BLOCKS.map(|block| Self::Tiled { block, half }));
        let on_matrices = matrices::all().flat_map(Self::on_matrices);
        direct.chain(tiled.into_iter().flatten()).chain(on_matrices)
    }

    /// Those with the widest loads first.
    fn direct(lanes: Lanes) -> impl Iterator<Item = Self> {
        (1..=lanes.widest_load()).rev().map(move |words| Self::Direct { lanes, words })
    }

    /// A subgroup's sums take at most 16 matrices, which bounds the tile.
    pub fn on_matrices(matrices: Matrices) -> impl Iterator<Item = Self> {
        let blocks = BLOCKS[..2].iter().filter(move |&&block| block <= 8 * matrices.side);
        blocks.map(move |&block| Self::Matrix { block, matrices })
    }

    /// All that this call may use at any size, the fastest on large matrices first.
    pub fn suited(call: Call<'_>) -> Result<Vec<Self>> {
        let lanes = call.gpu.policy().lanes;
        let half = multiplies_in_half(call);
        let tiled = |block| Self::Tiled { block, half };
        let agrees = |matrices| matrix_check::agrees(call, matrices);
        let matrices = if half { matrices::checked(call, "matrix product", agrees)? } else { None };
        Ok(match matrices {
            Some(matrices) => Self::on_matrices(matrices).chain([tiled(BLOCKS[2])]).collect(),
            None if lanes.broadcast() => Self::direct(lanes).collect(),
            None => BLOCKS.map(tiled).into(),
        })
    }

    /// The first of `suited` that fits, or else the last.
    pub fn choose(call: Call<'_>, suited: &[Self], sizes: Sizes, lies_in_pairs: bool) -> Self {
        let can_read =
            |method: &Self| lies_in_pairs || !matches!(method, Self::Direct { words: 2, .. });
        let mut methods = suited.iter().copied().filter(can_read);
        let filling = call.gpu.policy().kernels.filling_workgroups;
        let fills = |method: &Self, workgroups: usize| {
            let used = Cost::product([sizes.rows, sizes.columns]);
            method.workgroups(sizes) >= workgroups && 3 * method.padded_area(sizes) <= 4 * used
        };
        let fits = |method: &Self| match *method {
            Self::Direct { .. } => true,
            // The largest tile has the most invocations, so fewer fill a card.
            Self::Tiled { block: 128, .. } | Self::Matrix { block: 128, .. } => {
                fills(method, filling / 2)
            }
            Self::Tiled { .. } => fills(method, filling),
            // Matrices multiply so fast that only the narrowest products waste too much.
            Self::Matrix { .. } => sizes.rows.min(sizes.columns) > 16,
        };
        let forced = hooks::forced_method(|| methods.clone().collect());
        forced.or_else(|| methods.find(fits)).unwrap_or(suited[suited.len() - 1])
    }

    /// The rows and the columns that one workgroup computes.
    pub fn tile(self) -> [usize; 2] {
        match self {
            Self::Direct { lanes, .. } => [if lanes.in_place { 96 } else { 32 }, 64],
            Self::Tiled { block, .. } | Self::Matrix { block, .. } => [block; 2],
        }
    }

    pub fn kernel(self, activation: Activation) -> Kernel {
        let [rows, columns] = self.tile();
        let kernel = match self {
            Self::Direct { lanes, words } => Kernel::new("product/direct")
                .with_lanes(lanes)
                .with("rows", rows)
                .with("columns", columns)
                .with("chunk", lanes.subgroup_size)
                .with("words", words),
            Self::Tiled { block, half } => {
                Kernel::new("product/tiled").with("block", block).with("half", half)
            }
            Self::Matrix { block, matrices } => {
                matrices::kernel("product/matrix", matrices).with("block", block)
            }
        };
        activation.fused_into(kernel)
    }

    fn grid(self, sizes: Sizes) -> [usize; 3] {
        let [rows, columns] = self.tile();
        let (down, across) = (sizes.rows.div_ceil(rows), sizes.columns.div_ceil(columns));
        match self {
            // A CPU's threads each take a run of workgroups, and so share the cheap last rows.
            Self::Direct { .. } => [down, across, sizes.batch],
            _ => [across, down, sizes.batch],
        }
    }

    fn workgroups(self, sizes: Sizes) -> usize {
        self.grid(sizes).iter().product()
    }

    /// The sums that are computed for one matrix, of which those past its edges are wasted.
    pub fn padded_area(self, sizes: Sizes) -> u64 {
        let [rows, columns] = self.tile();
        let rows = match self {
            // Loading a tile's columns takes as long as another group.
            Self::Direct { .. } => sizes.rows.next_multiple_of(ROW_GROUP) + ROW_GROUP,
            _ => sizes.rows.next_multiple_of(rows),
        };
        Cost::product([rows, sizes.columns.next_multiple_of(columns)])
    }

    pub fn cost(self, sizes: Sizes) -> Cost {
        let each = sizes.depth as u64 + 2 * Cost::ACCESS;
        let work = self.padded_area(sizes).saturating_mul(sizes.batch as u64).saturating_mul(each);
        let steps = match self {
            Self::Direct { lanes, .. } => {
                sizes.depth.div_ceil(lanes.subgroup_size) + sizes.rows.min(self.tile()[0]) + 3
            }
            Self::Tiled { .. } => sizes.depth.div_ceil(8) + 18,
            Self::Matrix { .. } => matrices::loop_steps(sizes.depth as u64) as usize,
        };
        Cost::new(self.grid(sizes), work, steps as u64).summing(sizes.depth as u64)
    }

    /// The parts into which to split the sums. That takes a second launch, so it is only for long
    /// sums whose results are too few to fill the device.
    pub fn parts(self, call: Call<'_>, sizes: Sizes) -> usize {
        let Sizes { batch, rows, columns, depth } = sizes;
        let choices = call.gpu.policy().kernels;
        let filling = choices.filling_workgroups.min(choices.gradient_workgroups);
        let workgroups = self.workgroups(sizes);
        let long = if rows.min(columns) <= 16 { 512 } else { 2048 };
        if depth < long || 2 * workgroups > filling {
            return 1;
        }
        let wanted = (filling / workgroups).min(depth / 128).max(depth / 2048);
        parts_within_limit(call, wanted, batch * rows * columns)
    }
}
