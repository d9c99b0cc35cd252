//! Where pixels lie in a permutohedral lattice, and how the keys of its vertices are packed.
//!
//! In `d` dimensions a vertex has `d + 1` coordinates that sum to zero, and that all leave the same
//! remainder when divided by `d + 1`. That remainder, the quotients of all coordinates but the
//! first, and the image are its *terms*, and each field of its key is a sum of multiples of them.

use std::array::from_fn;

use super::Slab;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::{Result, Tensor};

/// From here down, no pixel reaches another, so smaller thetas in pixels count as this.
pub(super) const ISOLATING_THETA: f64 = 1.0 / 16.0;
/// The scales of more would not fit a kernel's parameters.
pub(super) const MAX_FEATURES: usize = 16;

/// The terms are the remainder, the quotients and, last of all, the image. They fill whole `vec4`s,
/// and a key has no more words than this.
pub(super) const TERMS: usize = (MAX_FEATURES + 2).next_multiple_of(4);
const REMAINDER: usize = 0;
const IMAGE: usize = TERMS - 1;
/// How far a quotient of a vertex or of its missing neighbour may lie from its pixel's. The
/// simplex's first corner, its others and their neighbours each lie one step further.
const REACH: i64 = 3;
/// Up to this many thetas from zero, rounding to `f32` moves a pixel by a small part of a cell.
const MAX_ROUNDED: f64 = (1 << 16) as f64;

fn kernel(dimensions: usize, rounds: bool) -> Kernel {
    Kernel::new("crf/embed").with("dimensions", dimensions).with("rounds", rounds)
}

pub(super) fn kernels() -> impl Iterator<Item = Kernel> {
    (1..=MAX_FEATURES).flat_map(|dimensions| [false, true].map(|rounds| kernel(dimensions, rounds)))
}

struct Feature {
    /// As the kernel takes it.
    scale: [u32; 4],
    /// The least and the greatest scaled value.
    range: [f64; 2],
}

/// The features of one filter: perhaps the column and the row, and then any channels.
pub(super) struct Embedding {
    features: Vec<Feature>,
    has_place: bool,
    /// Whether positions are in `f32`.
    rounds: bool,
    /// Whether each image has one more pixel, of no weight, whose features are all zero.
    pub is_padded: bool,
    /// `[N, C, H, W]`.
    channels: Option<Tensor>,
}

struct KeyField {
    multiples: [i32; TERMS],
    /// Its least and greatest value, in any vertex or missing neighbour.
    range: [i64; 2],
}

impl KeyField {
    fn of_term(term: usize, range: [i64; 2]) -> Self {
        Self { multiples: from_fn(|other| i32::from(other == term)), range }
    }
}

/// One word of a packed key: `origin`, plus each term times its unit, wrapping.
#[derive(Default)]
pub(super) struct Packing {
    units: [u32; TERMS],
    origin: u32,
    pub bits: usize,
}

impl Embedding {
    /// For images of `size`, from the thetas of the `place`, and each channel's theta and range.
    pub fn new(
        place: Option<[f64; 2]>,
        [height, width]: [usize; 2],
        channels: Option<Tensor>,
        thetas: &[f64],
        ranges: &[[f64; 2]],
        like_pydensecrf: bool,
    ) -> Self {
        let sides = place.into_iter().flatten().zip([width, height]);
        let sides = sides.map(|(theta, side)| (theta, [0.0, side as f64]));
        let mut all: Vec<_> =
            sides.chain(thetas.iter().copied().zip(ranges.iter().copied())).collect();
        let fits_f32 = |&(theta, range): &(f64, [f64; 2])| {
            (theta as f32).is_normal() && range.iter().all(|end| end.abs() / theta <= MAX_ROUNDED)
        };
        let rounds = like_pydensecrf && all.iter().all(fits_f32);
        if !rounds && place.is_some() {
            all[..2].iter_mut().for_each(|(theta, _)| *theta = theta.max(ISOLATING_THETA));
        }
        let is_padded = rounds && (height * width) % 4 != 0;
        let inverse_std_dev = (all.len() + 1) as f64 * (2.0f64 / 3.0).sqrt();
        let feature = |(i, (theta, [least, greatest])): (usize, (f64, [f64; 2]))| {
            let range =
                if is_padded { [least.min(0.0), greatest.max(0.0)] } else { [least, greatest] };
            let root = (((i + 1) * (i + 2)) as f64).sqrt();
            let factor = inverse_std_dev / root;
            let rounded_factor = (f64::from(inverse_std_dev as f32) / root) as f32;
            let scale = match rounds {
                true => [(theta as f32).to_bits(), rounded_factor.to_bits(), 0, 0],
                false => mantissa_and_power(factor / theta),
            };
            Feature { scale, range: range.map(|end| end / theta * factor) }
        };
        let features = all.into_iter().enumerate().map(feature).collect();
        Self { features, has_place: place.is_some(), rounds, is_padded, channels }
    }

    /// The corners of a simplex, which are also the axes of the blur.
    pub fn corners(&self) -> usize {
        self.features.len() + 1
    }

    /// The least and the greatest quotient of a coordinate, in any vertex or missing neighbour.
    fn quotients(&self, coordinate: usize) -> [i64; 2] {
        let quotient = |end: usize| {
            let later: f64 =
                self.features[coordinate..].iter().map(|feature| feature.range[end]).sum();
            let own = coordinate as f64 * self.features[coordinate - 1].range[1 - end];
            (later - own) / self.corners() as f64
        };
        [quotient(0).floor() as i64 - REACH, quotient(1).ceil() as i64 + REACH]
    }

    /// The fields of a key, most significant first.
    ///
    /// The vertices are numbered by the first two features before the others: by row and column
    /// before colour. Those that are worked on together then share pixels, which stay in the cache
    /// however large the image is.
    fn fields(&self, images: Span) -> Vec<KeyField> {
        // With q₀ = −remainder − Σq, all other features cancel in q₀ − q₁ and in q₀ + q₁ − 2q₂.
        let leading = |feature: usize| {
            let multiple = |term| match term {
                REMAINDER => -1,
                _ if term <= feature || term >= self.corners() => 0,
                _ if term == feature + 1 => -2 - feature as i32,
                _ => -1,
            };
            let factor = ((feature + 1) * (feature + 2)) as f64 / self.corners() as f64;
            let [least, greatest] = self.features[feature].range.map(|end| factor * end);
            let margin = 2 * (feature as i64 + 1) * (REACH + 1);
            let range = [least.floor() as i64 - margin, greatest.ceil() as i64 + margin];
            KeyField { multiples: from_fn(multiple), range }
        };
        let mut fields =
            vec![KeyField::of_term(IMAGE, [images.start as i64, images.end as i64 - 1])];
        // Where channels are coordinates, the first usually changes most slowly, as a row does.
        let first_two = if self.has_place { [1, 0] } else { [0, 1] };
        fields.extend(first_two.into_iter().filter(|&i| i < self.features.len()).map(leading));
        let others = (3..self.corners()).rev();
        fields.extend(others.map(|term| KeyField::of_term(term, self.quotients(term))));
        fields.push(KeyField::of_term(REMAINDER, [0, remainder_mask(self.corners()) as i64]));
        fields
    }

    /// The words of a key, least significant first. Each field takes only the bits that it needs,
    /// since the sort pays for every one.
    pub fn packings(&self, images: Span) -> Vec<Packing> {
        // The top word is filled first, so that it settles most comparisons.
        let mut words = vec![Packing::default()];
        for KeyField { multiples, range: [least, greatest] } in self.fields(images) {
            let Some(highest_bit) = (greatest - least).checked_ilog2() else { continue };
            let bits = highest_bit as usize + 1;
            if words[0].bits + bits > 32 {
                words.insert(0, Packing::default());
            }
            let word = &mut words[0];
            for (unit, multiple) in word.units.iter_mut().zip(multiples) {
                *unit = (*unit << bits).wrapping_add_signed(multiple);
            }
            word.origin = (word.origin << bits).wrapping_sub(least as u32);
            word.bits += bits;
        }
        words
    }

    /// One word of the key of each corner of each pixel, and their `weights` if they are wanted.
    pub fn embed(
        &self,
        call: Call<'_>,
        slab: Slab,
        packing: &Packing,
        weights: Option<&Storage>,
    ) -> Result<Storage> {
        let ([height, width], corners) = (slab.size, Span::all(self.corners()));
        let keys = call.scratch(slab.pixels() * corners.len())?;
        let scales: [[u32; 4]; MAX_FEATURES] =
            from_fn(|i| self.features.get(i).map_or([0; 4], |feature| feature.scale));
        let axes = [("images", slab.images), ("rows", height.into()), ("columns", width.into())];
        let dims = [slab.images, height.into(), width.into(), corners];
        let of_pixels = |[images, rows, columns]: [Span; 3]| [images, rows, columns, corners];
        let first_channel: usize = if self.has_place { 2 } else { 0 };
        let channels = self.features.len() - first_channel;
        let image = self.channels.as_ref().filter(|_| channels > 0).map(Tensor::storage);
        let (accesses, steps) = (11 * corners.len() as u64, corners.len() as u64 + 1);
        call.job(
            kernel(self.features.len(), self.rounds),
            axes.map(|(name, span)| Axis::parallel(name, span)),
        )
        .param("scales", scales)
        .param("first_channel", first_channel)
        .param("units", packing.units)
        .param("origin", packing.origin)
        .param("writes_weights", weights.is_some())
        .read("image", image, [slab.batch, channels, height, width], |[images, rows, columns]| {
            [images, Span::all(channels), rows, columns]
        })
        .write("keys", &keys, dims, of_pixels)
        .write("weights", weights, dims, of_pixels)
        .run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, accesses, steps))?;
        Ok(keys)
    }
}

impl Packing {
    /// This word of each corner of the simplex at the origin, where coordinates rank by their order.
    pub fn at_origin(&self, image: usize, corners: usize) -> impl Iterator<Item = u32> {
        let first = self.origin.wrapping_add(self.units[IMAGE].wrapping_mul(image as u32));
        (0..corners).scan(first, move |key, remainder| {
            let own = *key;
            *key = own.wrapping_sub(self.step(corners - 1 - remainder));
            Some(own)
        })
    }

    /// What a step along `axis` adds to this word: the remainder falls, and one quotient rises.
    pub fn step(&self, axis: usize) -> u32 {
        let quotient = if axis == 0 { 0 } else { self.units[axis] };
        quotient.wrapping_sub(self.units[REMAINDER])
    }

    /// What is added besides where the remainder was zero, and so borrows from every quotient.
    pub fn wrap(&self, corners: usize) -> u32 {
        let borrowed = self.units[REMAINDER].wrapping_mul(corners as u32);
        self.units[1..corners].iter().fold(borrowed, |sum, &unit| sum.wrapping_sub(unit))
    }
}

/// The bits of a key's lowest word that hold its remainder.
pub(super) fn remainder_mask(corners: usize) -> usize {
    corners.next_power_of_two() - 1
}

/// A scale as `shaders/crf/exact.wgsl` takes it. Zero becomes 2⁻¹⁰²³, which does as well.
fn mantissa_and_power(scale: f64) -> [u32; 4] {
    let mantissa = scale.to_bits() << 11 | 1 << 63;
    let power = (scale.to_bits() >> 52) as i32 - 1023;
    [mantissa as u32, (mantissa >> 32) as u32, power as u32, 0]
}
