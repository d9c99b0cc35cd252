//! The families of convolution kernels, and their variants.

use std::fmt;

use super::Geometry;
use crate::gpu::{Kernel, Matrices, kernel};

/// The runs of taps that the direct kernel unrolls, as (taps, stride), best first.
const RUNS: [(usize, usize); 8] = [(7, 2), (3, 2), (7, 1), (5, 1), (4, 1), (3, 1), (2, 1), (1, 1)];

/// The filters that the depthwise kernels unroll, as (taps, stride). The smallest are the phases
/// of a strided 3×3's input gradient.
pub(super) const PATCHES: [([usize; 2], usize); 9] = [
    ([3, 3], 1),
    ([3, 3], 2),
    ([5, 5], 1),
    ([5, 5], 2),
    ([7, 7], 1),
    ([1, 1], 1),
    ([1, 2], 1),
    ([2, 1], 1),
    ([2, 2], 1),
];

pub(super) const DIRECT_BLOCKS: [usize; 4] = [4, 12, 16, 32];
pub(super) const WEIGHT_DIRECT_BLOCKS: [usize; 4] = [4, 12, 32, 64];
/// As (channels, pixels).
pub(super) const TILES: [(usize, usize); 4] = [(32, 64), (64, 64), (64, 128), (128, 128)];
pub(super) const HALF_TILE: (usize, usize) = (64, 128);
pub(super) const WEIGHT_TILES: [usize; 2] = [64, 128];

/// A kernel family with its tile. `block` is the output channels that are computed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Each invocation keeps its own tile in registers, and `share` lanes load weights together.
    Direct { block: usize, share: usize },
    /// Implicit GEMM through workgroup memory.
    Tiled { block: usize, pixels: usize },
    /// [`Family::Tiled`] with its operands in `f16`, on [`HALF_TILE`].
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
            Family::Direct { block, share: 1 } => write!(f, "direct-{block}"),
            Family::Direct { block, share } => write!(f, "direct-{block}-shared-{share}"),
            Family::Tiled { block, pixels } => write!(f, "tiled-{block}x{pixels}"),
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
    pub lanes: usize,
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

/// The blocks of the direct weight gradient. The widest does not fit a GPU's registers.
pub(super) fn weight_direct_blocks(share: usize) -> &'static [usize] {
    &WEIGHT_DIRECT_BLOCKS[..if share > 1 { 4 } else { 3 }]
}

/// The runs that a direct kernel has. On a GPU, a step's weights must fit the scalar registers.
pub(super) fn runs(block: usize, share: usize) -> impl Iterator<Item = (usize, usize)> {
    RUNS.into_iter().filter(move |&(taps, _)| share > 1 || taps * block <= 60)
}

/// A CPU runs a workgroup as one vector, so there it need be no wider.
pub(super) fn direct_lanes(share: usize) -> usize {
    if share > 1 { 8 } else { 64 }
}

/// The depthwise kernels' variant for `geometry`, if they have one.
pub(super) fn patch_of(geometry: &Geometry) -> Option<([usize; 2], usize)> {
    let dense = (0..2).all(|axis| geometry.dilation[axis] == 1 || geometry.taps[axis] == 1);
    let fits = |&(taps, stride): &_| geometry.taps == taps && geometry.stride == [stride; 2];
    PATCHES.into_iter().find(fits).filter(|_| dense && geometry.input_channels == 1)
}

pub(super) fn with_patch(kernel: Kernel, (taps, stride): ([usize; 2], usize)) -> Kernel {
    kernel.with("taps_y", taps[0]).with("taps_x", taps[1]).with("stride", stride)
}

/// A kernel that comes after the helpers which all correlations share.
impl Variant {
    /// A `tall` variant computes several rows of a 3×3 filter's outputs, which then share inputs.
    pub fn direct(block: usize, share: usize, (taps, stride): (usize, usize), tall: bool) -> Self {
        let rows = if tall { 4 } else { 1 };
        // A GPU's sums must fit its registers; a CPU keeps them in its cache, and saves loads.
        let pixels = if share == 8 || (block * rows <= 16 && rows == 1) { 8 } else { 4 };
        // Up to 1,024 multiply-adds a step hide the loop and still compile quickly. The narrowest
        // block serves groups of one or two channels, which a longer chunk would mostly pad.
        let chunk = match (share, block) {
            (8, 5..) => (1024 / (block * pixels * taps)).clamp(1, 4),
            _ => 1,
        };
        let words = match share {
            1 => 4,
            8 => 2,
            _ => 1,
        };
        let patches = direct_lanes(share);
        let kernel = kernel!("conv/direct")
            .with("block", block)
            .with("rows", rows)
            .with("pixels", pixels)
            .with("chunk", chunk)
            .with("taps", taps)
            .with("stride", stride)
            .with("share", share)
            .with("words", words)
            .with("lanes", patches);
        let packing = Packing { block, chunk, taps, lanes: words };
        Self { kernel, packing, patch: [rows, pixels], patches }
    }

    pub fn tiled((block, pixels): (usize, usize), half: bool) -> Self {
        let kernel = kernel!("conv/tiled");
        Self {
            kernel: kernel.with("block", block).with("pixels", pixels).with("half", half),
            packing: Packing { block, chunk: 8, taps: 1, lanes: 4 },
            patch: [1; 2],
            patches: pixels,
        }
    }

    pub fn matrix(Matrices { side, lanes }: Matrices) -> Self {
        let kernel = kernel!("conv/matrix");
        Self {
            kernel: kernel
                .with("side", side)
                .with("lanes", lanes)
                .with("half", 1)
                .with("cooperative", 1),
            packing: Packing { block: 64, chunk: 32, taps: 1, lanes: 4 },
            patch: [1; 2],
            patches: 64,
        }
    }

    pub fn depthwise(patch: ([usize; 2], usize)) -> Self {
        let kernel = kernel!("conv/depthwise");
        Self {
            kernel: with_patch(kernel, patch),
            packing: Packing { block: 1, chunk: 1, taps: patch.0[1], lanes: 1 },
            patch: [4; 2],
            patches: 64,
        }
    }

    /// The variant of `family` for this correlation.
    pub fn of(family: Family, geometry: &Geometry) -> Self {
        let fits = |&(taps, stride): &(usize, usize)| {
            geometry.taps[1].is_multiple_of(taps)
                && geometry.stride[1] == stride
                && geometry.dilation[1] == 1
        };
        let direct = |block, share| {
            let run = runs(block, share).find(fits).unwrap_or((1, 1));
            Self::direct(block, share, run, block == DIRECT_BLOCKS[0] && geometry.is_plain_3x3())
        };
        match (family, patch_of(geometry)) {
            (Family::Direct { block, share }, _) => direct(block, share),
            (Family::Tiled { block, pixels }, _) => Self::tiled((block, pixels), false),
            (Family::Half, _) => Self::tiled(HALF_TILE, true),
            (Family::Matrix(matrices), _) => Self::matrix(matrices),
            (Family::Depthwise, Some(patch)) => Self::depthwise(patch),
            (Family::Depthwise, None) => direct(DIRECT_BLOCKS[0], 1),
        }
    }
}
