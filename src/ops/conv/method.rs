//! The families of convolution kernels, and their variants.

use std::fmt;

use super::Geometry;
use crate::gpu::{Kernel, kernel};

/// The runs of taps that the direct kernel unrolls, as (taps, stride), best first.
pub(super) const RUNS: [(usize, usize); 8] =
    [(7, 2), (3, 2), (7, 1), (5, 1), (4, 1), (3, 1), (2, 1), (1, 1)];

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
pub(super) const WEIGHT_TILES: [usize; 2] = [64, 128];

/// A kernel family with its tile. `block` is the output channels that are computed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Each invocation keeps its own tile in registers, and `share` lanes load weights together.
    Direct { block: usize, share: usize },
    /// Implicit GEMM through workgroup memory.
    Tiled { block: usize, pixels: usize },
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

pub(super) fn tune(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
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

impl Variant {
    pub fn direct(block: usize, share: usize, (taps, stride): (usize, usize)) -> Self {
        let pixels = tune("PIX", if block <= 16 { 8 } else { 4 });
        // About 500 multiply-adds a step: enough to hide the loop, few enough to compile quickly.
        let chunk = tune("CHUNK", (4 / taps).max(1));
        let patches = direct_lanes(share);
        let kernel = kernel!(
            "conv/direct",
            "shared/activation",
            "conv/masked",
            "conv/correlation",
            "conv/epilogue"
        )
        .with("block", block)
        .with("pixels", pixels)
        .with("chunk", chunk)
        .with("taps", taps)
        .with("stride", stride)
        .with("share", share)
        .with("lanes", patches);
        let packing = Packing { block, chunk, taps, lanes: if share > 1 { 1 } else { 4 } };
        Self { kernel, packing, patch: [1, pixels], patches }
    }

    pub fn tiled(block: usize, pixels: usize) -> Self {
        let kernel = kernel!(
            "conv/tiled",
            "shared/activation",
            "conv/masked",
            "conv/correlation",
            "conv/epilogue"
        );
        Self {
            kernel: kernel.with("block", block).with("pixels", pixels),
            packing: Packing { block, chunk: 8, taps: 1, lanes: 4 },
            patch: [1; 2],
            patches: pixels,
        }
    }

    pub fn depthwise(patch: ([usize; 2], usize)) -> Self {
        let kernel = kernel!(
            "conv/depthwise",
            "shared/activation",
            "conv/masked",
            "conv/correlation",
            "conv/epilogue",
            "conv/patch"
        );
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
        let run = RUNS.into_iter().find(fits).unwrap_or((1, 1));
        match (family, patch_of(geometry)) {
            (Family::Direct { block, share }, _) => Self::direct(block, share, run),
            (Family::Tiled { block, pixels }, _) => Self::tiled(block, pixels),
            (Family::Depthwise, Some(patch)) => Self::depthwise(patch),
            (Family::Depthwise, None) => Self::direct(DIRECT_BLOCKS[0], 1, run),
        }
    }
}
