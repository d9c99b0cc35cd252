//! The dense CRF. Its lattices take room and launches for every pixel, so the images are narrow.

use inbounds::Tensor;
use inbounds::ops::{self, RefineMask, RoughMask};

use super::{Sample, Size};
use crate::operators::crf::definition::{Crf, inputs_for, photo};
use crate::support::{Array, Random};

const CRF: Crf = Crf { iterations: 1, thetas: [20.0, 60.0, 3.0] };

fn strip(random: &mut Random, Size { images, side }: Size) -> Array {
    let width = side / 2 + random.pick(0..3);
    photo(random, [images, 2, width])
}

pub fn dense_crf(random: &mut Random, size: Size) -> Sample {
    let image = strip(random, size);
    Sample::new(inputs_for(random, image, 3), 4, |t| CRF.apply(t), |a| CRF.define(a))
}

pub fn refine_mask(random: &mut Random, size: Size) -> Sample {
    let image = strip(random, size);
    let forward = |_: &_, t: &[Tensor]| {
        let options = RefineMask::new().iterations(1).theta_alpha(20).theta_beta(60);
        let options = options.spatial_weight(1).bilateral_weight(2);
        let refined = ops::refine_mask(&t[1], RoughMask::logits(&t[0]), options)?;
        Ok(vec![refined.labels, refined.probabilities])
    };
    let define = |a: &[Array]| CRF.define_refined(&a[0], &a[1], [1.0, 2.0]);
    Sample::of_any_results([random.array(&image.shape), image], forward, define)
}
