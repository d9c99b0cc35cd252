//! The dense CRF. Its lattices take room and launches for every pixel, so the images are narrow.

use inbounds::Tensor;
use inbounds::ops::{self, CrfNormalization, MeanField, RefineMask, RoughMask};

use super::{Sample, Size};
use crate::operators::crf::definition::{Crf, General, Term, inputs_for, photo};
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

/// `MeanField::infer`, or else its `messages`.
pub fn mean_field(infers: bool, random: &mut Random, size: Size) -> Sample {
    let [images, _, height, width] = strip(random, size).dims();
    let features = random.array([images, 1, height, width]);
    let inputs = [random.array([images, 3, height, width]), random.array([3, 3]), features.clone()];
    let normalization = CrfNormalization::Symmetric;
    let term = Term {
        place: None,
        features,
        thetas: vec![0.4],
        normalization,
        weight: None,
        like_pydensecrf: false,
    };
    let crf = General { terms: vec![term.clone()], iterations: 1 };
    let forward = move |t: &[Tensor]| {
        let kernel = term.kernel(&t[2]).compatibility(&t[1]);
        let built = MeanField::new(t[0].gpu(), t[0].shape(), &[kernel])?;
        if infers { built.infer(&t[0], 1) } else { built.messages(&t[0]) }
    };
    let define = move |a: &[Array]| [if infers { crf.define(a) } else { crf.define_messages(a) }];
    Sample::new(inputs, 0, forward, define)
}
