//! The families of convolution kernels, and their variants.

use std::fmt;

use super::Geometry;
use crate::gpu::{Kernel, Lanes, Matrices};

/// Neighbouring taps of one row, which the direct kernel unrolls.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub taps: usize,
    pub stride: usize,
}

/// Best first.
const RUNS: [Run; 8] = [
    Run { taps: 7, stride: 2 },
    Run { taps: 3, stride: 2 },
    Run { taps: 7, stride: 1 },
    Run { taps: 5, stride: 1 },
    Run { taps: 4, stride: 1 },
    Run { taps: 3, stride: 1 },
    Run { taps: 2, stride: 1 },
    Run { taps: 1, stride: 1 },
];

/// A filter that the depthwise kernels unroll.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    taps: [usize; 2],
    stride: usize,
}

/// The smallest are the phases of a strided 3×3's input gradient.
pub(super) const PATCHES: [Patch; 9] = [
    Patch { taps: [3, 3], stride: 1 },
    Patch { taps: [3, 3], stride: 2 },
    Patch { taps: [5, 5], stride: 1 },
    Patch { taps: [5, 5], stride: 2 },
    Patch { taps: [7, 7], stride: 1 },
    Patch { taps: [1, 1], stride: 1 },
    Patch { taps: [1, 2], stride: 1 },
    Patch { taps: [2, 1], stride: 1 },
    Patch { taps: [2, 2], stride: 1 },
];

/// The output channels and the pixels that one workgroup computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    pub block: usize,
    pub pixels: usize,
}

pub(super) const DIRECT_BLOCKS: [usize; 4] = [4, 12, 16, 32];
/// A CPU's block for 1×1 filters, whose pixels share no inputs. It unrolls no longer run.
pub(super) const POINTWISE_BLOCK: usize = 64;
pub(super) const WEIGHT_DIRECT_BLOCKS: [usize; 4] = [4, 12, 32, 64];
pub(super) const TILES: [Tile; 4] = [
    Tile { block: 32, pixels: 64 },
    Tile { block: 64, pixels: 64 },
    Tile { block: 64, pixels: 128 },
    Tile { block: 128, pixels: 128 },
];
pub(super) const HALF_TILE: Tile = Tile { block: 64, pixels: 128 };
pub(super) const WEIGHT_TILES: [usize; 2] = [64, 128];

/// A kernel family with its tile. `block` is the output channels that are computed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Each invocation keeps its own tile, and a CPU's lanes load weights together.
    Direct { block: usize, lanes: Lanes },
    /// Implicit GEMM through workgroup memory.
    Tiled(Tile),
    /// [`Family::Tiled`] with its operands in `f16`. A correlation's is on [`HALF_TILE`].
    Half,
    /// Implicit GEMM on cooperative matrices, with its operands in `f16`.
    Matrix(Matrices),
    /// One input channel in each group.
    Depthwise,
}

/// How one pass of a convolution is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Method {
    pub family: Family,
    /// Whether `family` computes the products of Winograd's F(4×4, 3×3).
    pub winograd: bool,
}

impl From<Family> for Method {
    fn from(family: Family) -> Self {
        Self { family, winograd: false }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.winograd {
            f.write_str("winograd-")?;
        }
        match self.family {
            Family::Direct { block, lanes: Lanes::APART } => write!(f, "direct-{block}"),
            Family::Direct { block, lanes } => {
                write!(f, "direct-{block}-shared-{}", lanes.subgroup_size)
            }
            Family::Tiled(Tile { block, pixels }) => write!(f, "tiled-{block}x{pixels}"),
            Family::Half => f.write_str("tiled-f16"),
            Family::Matrix(_) => f.write_str("matrix-f16"),
            Family::Depthwise => f.write_str("depthwise"),
        }
    }
}

/// How packed weights are cut into steps: `block` output channels, `chunk` input channels and a
/// run of `taps` taps in one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Packing {
    pub block: usize,
    pub chunk: usize,
    pub taps: usize,
    /// The words that the kernel loads at once.
    pub words_per_load: usize,
}

/// A correlation kernel, ready to launch.
pub(super) struct Variant {
    pub kernel: Kernel,
    pub packing: Packing,
    /// The neighbouring pixels that stay together, as (rows, columns).
    pub patch: [usize; 2],
    /// The patches in one workgroup.
    pub patches: usize,
}

/// The blocks of the direct kernel. A GPU takes it only for narrow layers, and needs fewer.
pub(super) fn direct_blocks(lanes: Lanes) -> &'static [usize] {
    if lanes.in_place { &[4, 8, 12, 16, 24, 32, POINTWISE_BLOCK] } else { &DIRECT_BLOCKS }
}

/// The blocks of the direct weight gradient. The widest does not fit a GPU's registers.
pub(super) fn weight_direct_blocks(lanes: Lanes) -> &'static [usize] {
    &WEIGHT_DIRECT_BLOCKS[..if lanes.broadcast() { 4 } else { 3 }]
}

/// The side of a tiled weight gradient's tile.
pub(super) fn weight_tile(geometry: &Geometry) -> usize {
    WEIGHT_TILES[usize::from(geometry.output_channels.min(geometry.terms()) > WEIGHT_TILES[0])]
}

/// The runs that a direct kernel has. On a GPU, a step's weights must fit the scalar registers.
pub(super) fn runs(block: usize, lanes: Lanes) -> impl Iterator<Item = Run> {
    RUNS.into_iter().filter(move |run| match lanes.broadcast() {
        false => run.taps * block <= 60,
        true => run.taps == 1 || block != POINTWISE_BLOCK,
    })
}

/// A CPU runs a workgroup as one vector, so there it need be no wider.
pub(super) fn direct_workgroup_size(lanes: Lanes) -> usize {
    if lanes.broadcast() { 8 } else { 64 }
}

/// The depthwise kernels' variant for `geometry`, if they have one.
pub(super) fn patch_of(geometry: &Geometry) -> Option<Patch> {
    let dense = (0..2).all(|axis| geometry.dilation[axis] == 1 || geometry.taps[axis] == 1);
    let fits =
        |&Patch { taps, stride }: &Patch| geometry.taps == taps && geometry.stride == [stride; 2];
    PATCHES.into_iter().find(fits).filter(|_| dense && geometry.input_channels == 1)
}

pub(super) fn with_patch(kernel: Kernel, Patch { taps, stride }: Patch) -> Kernel {
    kernel.with("taps_y", taps[0]).with("taps_x", taps[1]).with("stride", stride)
}

impl Variant {
    /// A `tall` variant computes several rows of a 3×3 filter's outputs, which then have common inputs.
    pub fn direct(block: usize, lanes: Lanes, Run { taps, stride }: Run, tall: bool) -> Self {
        let subgroup_size = lanes.subgroup_size;
        let rows = if tall { 4 } else { 1 };
        // A GPU's sums must fit its registers; a CPU's may overflow to its cache, which saves loads.
        let pixels = if subgroup_size == 8 || (block * rows <= 16 && rows == 1) { 8 } else { 4 };
        // On a CPU a step loads and stores those sums, so it takes as many terms as compile quickly.
        // The narrowest block serves groups of one or two channels, and most first layers have a
        // run at stride 1 and three channels. A longer chunk would mostly pad those.
        let multiply_adds = if stride > 1 { 2048 } else { 1024 };
        let chunk = match (subgroup_size, block) {
            (8, POINTWISE_BLOCK) => 8,
            (8, 5..) => (multiply_adds / (block * pixels * taps)).clamp(1, 4),
            _ => 1,
        };
        let words = if lanes.broadcast() { lanes.widest_load() } else { 4 };
        let patches = direct_workgroup_size(lanes);
        let kernel = Kernel::new("conv/direct")
            .with_lanes(lanes)
            .with("block", block)
            .with("rows", rows)
            .with("pixels", pixels)
            .with("chunk", chunk)
            .with("taps", taps)
            .with("stride", stride)
            .with("words", words)
            .with("workgroup_size", patches);
        let packing = Packing { block, chunk, taps, words_per_load: words };
        Self { kernel, packing, patch: [rows, pixels], patches }
    }

    pub fn tiled(Tile { block, pixels }: Tile, half: bool) -> Self {
        let kernel = Kernel::new("conv/tiled");
        Self {
            kernel: kernel.with("block", block).with("pixels", pixels).with("half", half),
            packing: Packing { block, chunk: 8, taps: 1, words_per_load: 4 },
            patch: [1; 2],
            patches: pixels,
        }
    }

    pub fn matrix(matrices: Matrices) -> Self {
        Self {
            kernel: crate::ops::matrices::kernel("conv/matrix", matrices),
            packing: Packing { block: 64, chunk: 32, taps: 1, words_per_load: 4 },
            patch: [1; 2],
            patches: 64,
        }
    }

    pub fn depthwise(patch: Patch) -> Self {
        let kernel = Kernel::new("conv/depthwise");
        Self {
            kernel: with_patch(kernel, patch),
            packing: Packing { block: 1, chunk: 1, taps: patch.taps[1], words_per_load: 1 },
            patch: [4; 2],
            patches: 64,
        }
    }

    /// The variant of `family` for this correlation.
    pub fn of(family: Family, geometry: &Geometry) -> Self {
        let fits = |&Run { taps, stride }: &Run| {
            geometry.taps[1].is_multiple_of(taps)
                && geometry.stride[1] == stride
                && geometry.dilation[1] == 1
        };
        let direct = |block, lanes| {
            let run = runs(block, lanes).find(fits).unwrap_or(Run { taps: 1, stride: 1 });
            Self::direct(block, lanes, run, block == DIRECT_BLOCKS[0] && geometry.is_plain_3x3())
        };
        match (family, patch_of(geometry)) {
            (Family::Direct { block, lanes }, _) => direct(block, lanes),
            (Family::Tiled(tile), _) => Self::tiled(tile, false),
            (Family::Half, _) => Self::tiled(HALF_TILE, true),
            (Family::Matrix(matrices), _) => Self::matrix(matrices),
            (Family::Depthwise, Some(patch)) => Self::depthwise(patch),
            (Family::Depthwise, None) => direct(DIRECT_BLOCKS[0], Lanes::APART),
        }
    }
}
