//! Which method a pass uses when nothing has been measured.

use super::method::{
    DIRECT_BLOCKS, Family, Method, TILES, WEIGHT_TILES, patch_of, weight_direct_blocks,
};
use super::{Geometry, winograd};
use crate::Gpu;

/// What a kernel is chosen for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Problem {
    Correlation { geometry: Geometry, winograd: bool },
    WeightGradient { geometry: Geometry, winograd: bool },
}

/// The methods that suit a layer, and the one of them for this size of image. All are compiled
/// at the layer's first use, so that no later size has to wait for a compiler.
pub(super) struct Choice {
    pub suited: Vec<Method>,
    pub method: Method,
}

impl From<Family> for Choice {
    fn from(family: Family) -> Self {
        Self { suited: vec![family.into()], method: family.into() }
    }
}

/// The block that wastes least on `channels`, where a larger one loads fewer inputs.
fn best_block(blocks: &[usize], channels: usize) -> usize {
    let cost = |&block: &usize| channels.div_ceil(block) * (block + 16);
    blocks.iter().copied().min_by_key(cost).unwrap_or(1)
}

/// The families in `f16` that the device has and the user allows, best first.
fn half_families(gpu: &Gpu) -> impl Iterator<Item = Family> {
    let matrices = gpu.checked_matrices().get().copied().flatten();
    matrices.map(Family::Matrix).into_iter().chain(gpu.policy().half.then_some(Family::Half))
}

impl Problem {
    /// Every method that can solve this on `gpu`.
    pub fn candidates(&self, gpu: &Gpu) -> Vec<Method> {
        let (Self::Correlation { geometry, winograd }
        | Self::WeightGradient { geometry, winograd }) = *self;
        let winograd = winograd && winograd::applies(&geometry);
        let blocks = |share| match self {
            Self::Correlation { .. } => &DIRECT_BLOCKS,
            Self::WeightGradient { .. } => weight_direct_blocks(share),
        };
        let tiles = match self {
            Self::Correlation { .. } => TILES.to_vec(),
            Self::WeightGradient { .. } => WEIGHT_TILES.map(|side| (side, side)).to_vec(),
        };
        let mut shares = vec![1, gpu.policy().broadcast_lanes];
        shares.dedup();
        let direct = shares.into_iter().flat_map(|share| {
            blocks(share).iter().map(move |&block| Family::Direct { block, share })
        });
        let families =
            direct.chain(tiles.into_iter().map(|(block, pixels)| Family::Tiled { block, pixels }));
        let mut methods: Vec<Method> = families.clone().map(Method::from).collect();
        if matches!(self, Self::Correlation { .. }) && !geometry.is_matrix {
            methods.extend(half_families(gpu).map(Method::from));
        }
        methods.extend(patch_of(&geometry).map(|_| Method::from(Family::Depthwise)));
        methods.extend(families.filter(|_| winograd).map(|family| Method { family, winograd }));
        methods
    }

    pub fn heuristic(&self, gpu: &Gpu) -> Choice {
        let (share, choices) = (gpu.policy().broadcast_lanes, gpu.policy().kernels);
        let is_direct = choices.direct_convolution;
        match *self {
            // What suits a linear layer must not depend on its batch.
            Self::Correlation { geometry, .. } if geometry.is_matrix => match is_direct {
                true => Family::Direct { block: 32, share }.into(),
                false => Family::Tiled { block: 64, pixels: 128 }.into(),
            },
            Self::WeightGradient { geometry, .. } if geometry.is_matrix && is_direct => {
                const BLOCKS: [usize; 2] = [4, 32];
                let method = |block| Method::from(Family::Direct { block, share });
                let block = best_block(&BLOCKS, geometry.output_channels);
                Choice { suited: BLOCKS.map(method).into(), method: method(block) }
            }
            Self::WeightGradient { geometry, .. } if geometry.is_matrix => {
                Family::Tiled { block: 64, pixels: 64 }.into()
            }
            Self::Correlation { geometry, .. } | Self::WeightGradient { geometry, .. }
                if geometry.output_channels <= 2 && patch_of(&geometry).is_some() =>
            {
                Family::Depthwise.into()
            }
            Self::Correlation { geometry, winograd } => {
                let winograd = winograd && winograd::applies(&geometry);
                let narrow = geometry.output_channels <= 16 || geometry.input_channels < 6;
                // Both f16 kernels pad to at least 64 output channels, and one to 32 inputs.
                let wide = geometry.output_channels > 32 && geometry.input_channels >= 24;
                match half_families(gpu).next() {
                    _ if is_direct || narrow => direct(&geometry, share, winograd && is_direct),
                    Some(family) if wide => family.into(),
                    _ => tiled(&geometry, winograd, choices.filling_workgroups),
                }
            }
            Self::WeightGradient { geometry, winograd } => {
                let block = best_block(weight_direct_blocks(share), geometry.output_channels);
                let side =
                    if geometry.output_channels.min(geometry.terms()) > 64 { 128 } else { 64 };
                let (family, least_channels) = match is_direct {
                    true => (Family::Direct { block, share }, 64),
                    false => (Family::Tiled { block: side, pixels: side }, 96),
                };
                or_winograd(
                    family,
                    &geometry,
                    winograd && winograd::applies(&geometry),
                    least_channels,
                )
            }
        }
    }
}

fn direct(geometry: &Geometry, share: usize, winograd: bool) -> Choice {
    let family =
        Family::Direct { block: best_block(&DIRECT_BLOCKS, geometry.output_channels), share };
    or_winograd(family, geometry, winograd, 64)
}

fn or_winograd(
    family: Family,
    geometry: &Geometry,
    winograd: bool,
    least_channels: usize,
) -> Choice {
    let mut choice = Choice::from(family);
    // With few channels or few squares, the transforms cost more than they save.
    if winograd && geometry.input_channels.min(geometry.output_channels) >= least_channels {
        let transformed = Method { family, winograd };
        choice.suited.push(transformed);
        if winograd::squares(geometry) >= 28 {
            choice.method = transformed;
        }
    }
    choice
}

/// The largest tile that still fills the card.
fn tiled(geometry: &Geometry, winograd: bool, filling_workgroups: usize) -> Choice {
    let Geometry { groups, input_channels, output_channels, .. } = *geometry;
    let (large, small) = match output_channels {
        ..=32 => (TILES[0], TILES[0]),
        channels if channels.div_ceil(64) % 2 == 1 => (TILES[2], TILES[1]),
        _ => (TILES[3], TILES[1]),
    };
    let family = |(block, pixels)| Family::Tiled { block, pixels };
    let filling = |groups: usize, pixels: usize| {
        let workgroups = groups * output_channels.div_ceil(large.0) * pixels.div_ceil(large.1);
        family(if workgroups >= filling_workgroups { large } else { small })
    };
    let mut suited = vec![family(large).into(), family(small).into()];
    let mut method = filling(groups, geometry.pixels()).into();
    if winograd && input_channels.min(output_channels) >= 96 {
        suited.extend([large, small].map(|tile| Method { family: family(tile), winograd }));
        let squares = winograd::squares(geometry);
        if squares >= 32 {
            method = Method { family: filling(super::filter::WINOGRAD_POINTS, squares), winograd };
        }
    }
    Choice { suited, method }
}
