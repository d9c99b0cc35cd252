//! Where pixels lie in a permutohedral lattice, and how the keys of its vertices are packed.
//!
//! In `d` dimensions a vertex has `d + 1` coordinates that sum to zero, and that all leave the same
//! remainder when divided by `d + 1`. That remainder, the quotients of all coordinates but the
//! first, and the image are its *terms*, and each field of its key is a sum of multiples of them.

use std::array::from_fn;

use super::{DenseCrf, Slab};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::{Result, Tensor};

/// From here down, no pixel reaches another, so all thetas in pixels give the same result.
const ISOLATING_THETA: f64 = 1.0 / 16.0;
/// The most that a colour may be in units of `theta_beta`, for coordinates to fit 31 bits.
const MAX_COLOUR: f64 = (1 << 28) as f64;

/// The terms are the remainder, five quotients and the image.
const TERMS: usize = 7;
const REMAINDER: usize = 0;
const IMAGE: usize = 6;
/// How far a quotient of a vertex or of its missing neighbour may lie from its pixel's. The
/// simplex's first corner, its others and their neighbours each lie one step further.
const REACH: i64 = 3;

pub(super) fn kernel(dimensions: usize) -> Kernel {
    Kernel::new("crf/embed").with("dimensions", dimensions)
}

struct Feature {
    scale: f64,
    /// The least and the greatest scaled value.
    range: [f64; 2],
}

/// The features of one filter: column and row, and perhaps three colours.
pub(super) struct Embedding(Vec<Feature>);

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
    units: [u32; 8],
    origin: u32,
    pub bits: usize,
}

impl Embedding {
    /// The spatial and the bilateral one, for images of `size` whose colours lie in `colours`.
    pub fn both(
        call: Call<'_>,
        options: DenseCrf,
        [height, width]: [usize; 2],
        colours: [f64; 2],
    ) -> Result<[Self; 2]> {
        let DenseCrf { theta_alpha, theta_beta, theta_gamma, .. } = options;
        let theta_beta = if theta_alpha > ISOLATING_THETA { theta_beta } else { f64::INFINITY };
        let largest = colours[1].max(-colours[0]);
        if largest / theta_beta > MAX_COLOUR {
            return Err(call.too_large(format!(
                "image has a value of size {:?}, and theta_beta is {theta_beta:?}, but their ratio \
                 must be at most 2^28; use colours from 0 to 255, or a larger theta_beta",
                largest as f32
            )));
        }
        let place = |theta: f64| {
            [width, height].map(|side| (theta.max(ISOLATING_THETA), [0.0, side as f64]))
        };
        let bilateral = [&place(theta_alpha)[..], &[(theta_beta, colours); 3]].concat();
        Ok([Self::new(&place(theta_gamma)), Self::new(&bilateral)])
    }

    /// From each feature's theta and range.
    fn new(features: &[(f64, [f64; 2])]) -> Self {
        let inverse_std_dev = (features.len() + 1) as f64 * (2.0f64 / 3.0).sqrt();
        let feature = |(i, &(theta, range)): (usize, &(f64, [f64; 2]))| {
            let factor = inverse_std_dev / (((i + 1) * (i + 2)) as f64).sqrt();
            Feature { scale: factor / theta, range: range.map(|end| end / theta * factor) }
        };
        Self(features.iter().enumerate().map(feature).collect())
    }

    /// The corners of a simplex, which are also the axes of the blur.
    pub fn corners(&self) -> usize {
        self.0.len() + 1
    }

    /// The least and the greatest quotient of a coordinate, in any vertex or missing neighbour.
    fn quotients(&self, coordinate: usize) -> [i64; 2] {
        let quotient = |end: usize| {
            let later: f64 = self.0[coordinate..].iter().map(|feature| feature.range[end]).sum();
            let own = coordinate as f64 * self.0[coordinate - 1].range[1 - end];
            (later - own) / self.corners() as f64
        };
        [quotient(0).floor() as i64 - REACH, quotient(1).ceil() as i64 + REACH]
    }

    /// The fields of a key, most significant first.
    ///
    /// The vertices are numbered by row and column before colour. Those that are worked on together
    /// then share pixels, which stay in the cache however large the image is.
    fn fields(&self, images: Span) -> Vec<KeyField> {
        // With q₀ = −remainder − Σq, the colours cancel in q₀ − q₁ and in q₀ + q₁ − 2q₂.
        let place = |multiples, feature: usize, factor: f64, quotients: i64| {
            let greatest = factor * self.0[feature].range[1] / self.corners() as f64;
            let margin = quotients * (REACH + 1);
            KeyField { multiples, range: [-margin, greatest.ceil() as i64 + margin] }
        };
        let mut fields = vec![
            KeyField::of_term(IMAGE, [images.start as i64, images.end as i64 - 1]),
            place([-1, 0, -3, -1, -1, -1, 0], 1, 6.0, 4),
            place([-1, -2, -1, -1, -1, -1, 0], 0, 2.0, 2),
        ];
        let colours = (3..self.corners()).rev();
        fields.extend(colours.map(|term| KeyField::of_term(term, self.quotients(term))));
        fields.push(KeyField::of_term(REMAINDER, [0, 7]));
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
        image: &Tensor,
        slab: Slab,
        packing: &Packing,
        weights: Option<&Storage>,
    ) -> Result<Storage> {
        let ([height, width], corners) = (slab.size, Span::all(self.corners()));
        let keys = call.scratch(slab.pixels() * corners.len())?;
        let scales: [[u32; 4]; 5] =
            from_fn(|i| self.0.get(i).map_or([0; 4], |feature| mantissa_and_power(feature.scale)));
        let axes = [("images", slab.images), ("rows", height.into()), ("columns", width.into())];
        let dims = [slab.images, height.into(), width.into(), corners];
        let of_pixels = |[images, rows, columns]: [Span; 3]| [images, rows, columns, corners];
        let colours = (self.0.len() > 2).then(|| image.storage());
        call.job(kernel(self.0.len()), axes.map(|(name, span)| Axis::parallel(name, span)))
            .param("scales", scales)
            .param("units", packing.units)
            .param("origin", packing.origin)
            .param("writes_weights", weights.is_some())
            .read("image", colours, [slab.batch, 3, height, width], |[images, rows, columns]| {
                [images, Span::all(3), rows, columns]
            })
            .write("keys", &keys, dims, of_pixels)
            .write("weights", weights, dims, of_pixels)
            .run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 64, 7))?;
        Ok(keys)
    }
}

impl Packing {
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

/// A scale as `shaders/crf/embed.wgsl` takes it. Zero becomes 2⁻¹⁰²³, which does as well.
fn mantissa_and_power(scale: f64) -> [u32; 4] {
    let mantissa = scale.to_bits() << 11 | 1 << 63;
    let power = (scale.to_bits() >> 52) as i32 - 1023;
    [mantissa as u32, (mantissa >> 32) as u32, power as u32, 0]
}
