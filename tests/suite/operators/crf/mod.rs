pub mod definition;
mod general;
mod refine;
mod refusals;

use definition::{Crf, Inputs, inputs_for, photo};
use inbounds::{Gpu, GpuOptions, Tensor};

use crate::support::{Array, Random, bits, gpu, gpus, open, tiny_limits};

pub const USUAL: Crf = Crf { iterations: 2, thetas: [8.0, 13.0, 2.0] };
const RESULTS: [&str; 5] =
    ["output", "grad_logits", "grad_spatial", "grad_bilateral", "grad_compatibility"];

/// The output and the four gradients.
pub fn run(gpu: &Gpu, crf: Crf, inputs: &Inputs) -> Vec<Tensor> {
    let tensors = inputs.each_ref().map(|input| input.upload(gpu).tracked());
    let output = crf.apply(&tensors).unwrap();
    let gradients = output.backward_with(&tensors[5]).unwrap();
    assert!(gradients.get(&tensors[4]).is_none(), "the image has no gradient");
    let learnt = tensors[..4].iter().map(|tensor| gradients.get(tensor).unwrap().clone());
    [output].into_iter().chain(learnt).collect()
}

#[track_caller]
pub fn check(gpus: &[&Gpu], crf: Crf, image: Array, labels: usize) {
    let what = format!("{crf:?} on {:?} with {labels} labels", image.shape);
    let inputs = inputs_for(&mut Random::new(labels as u64), image, labels);
    let expected = crf.define(&inputs);
    for gpu in gpus {
        for ((want, got), name) in expected.iter().zip(run(gpu, crf, &inputs)).zip(RESULTS) {
            want.assert_matches(&got, &format!("{name} of {what}"));
        }
    }
}

fn scene(shape: [usize; 3]) -> Array {
    photo(&mut Random::new(1), shape)
}

pub fn noise([batch, height, width]: [usize; 3]) -> Array {
    let values = Random::new(2).array([batch, 3, height, width]);
    values.map(|value| (128.0 + 127.0 * value).round())
}

pub fn flat([batch, height, width]: [usize; 3], colour: f64) -> Array {
    Array::zeros([batch, 3, height, width]).map(|_| colour)
}

#[test]
fn the_definition_s_gradients_match_finite_differences() {
    const STEP: f64 = 1e-5;
    let crf = Crf { iterations: 3, ..USUAL };
    let inputs = inputs_for(&mut Random::new(3), scene([2, 3, 4]), 3);
    for (which, gradient) in crf.define(&inputs)[1..].iter().enumerate() {
        let loss = |element: usize, step: f64| -> f64 {
            let mut moved = inputs[..5].to_vec();
            moved[which].values[element] += step;
            crf.define(&moved)[0].zip(&inputs[5], |a, b| a * b).values.iter().sum()
        };
        let slope = |element| (loss(element, STEP) - loss(element, -STEP)) / (2.0 * STEP);
        let slopes = Array::new(&gradient.shape, (0..gradient.values.len()).map(slope).collect());
        slopes.assert_close(gradient, RESULTS[1 + which]);
    }
}

#[test]
fn a_batch_of_photos_matches_the_definition() {
    check(&gpus(), USUAL, scene([2, 11, 13]), 5);
    check(&[gpu()], Crf { iterations: 5, thetas: [160.0, 3.0, 3.0] }, scene([3, 19, 23]), 21);
}

#[test]
fn a_single_pixel_row_or_column() {
    for shape in [[1, 1, 1], [3, 1, 1], [1, 1, 17], [1, 17, 1]] {
        check(&gpus(), USUAL, scene(shape), 2);
    }
}

/// All pixels share a few vertices, whose sums go through every level of the splat's tree.
#[test]
fn a_flat_image() {
    let wide = Crf { iterations: 1, thetas: [1e4, 3.0, 1e300] };
    check(&[gpu()], wide, flat([1, 97, 101], 77.0), 2);
    check(&gpus(), wide, flat([1, 17, 19], 255.0), 5);
    // Black pixels tie in four coordinates, so some vertices have no weight.
    check(&[gpu()], USUAL, flat([2, 17, 19], 0.0), 3);
}

#[test]
fn pure_noise() {
    let crf = Crf { thetas: [160.0, 3.0, 3.0], ..USUAL };
    check(&[gpu()], crf, noise([1, 29, 31]), 4);
    check(&gpus(), Crf { iterations: 1, ..crf }, noise([1, 7, 9]), 4);
}

#[test]
fn colours_may_be_negative_or_fractions() {
    let image = scene([1, 9, 10]).map(|colour| f64::from((colour as f32 - 150.0) / 58.0));
    check(&[gpu()], Crf { thetas: [8.0, 0.2, 2.0], ..USUAL }, image, 3);
}

/// Keys take several words, and pixels of one colour still meet.
#[test]
fn a_very_small_theta() {
    let posterised = || scene([2, 7, 9]).map(|colour| (colour / 64.0).floor() * 85.0);
    for thetas in [[8.0, 1e-3, 2.0], [8.0, 1e-6, 0.3], [0.07, 13.0, 0.07], [1e-4, 1e-4, 1e-4]] {
        check(&[gpu()], Crf { thetas, ..USUAL }, posterised(), 3);
    }
    check(&gpus()[1..], Crf { iterations: 1, thetas: [2.0, 1e-5, 0.1] }, posterised(), 2);
}

#[test]
fn the_smallest_thetas_leave_each_pixel_alone() {
    let inputs = inputs_for(&mut Random::new(4), scene([1, 5, 6]), 3);
    let alone = Crf { thetas: [1e-3; 3], ..USUAL }.define(&inputs);
    let results = run(gpu(), Crf { thetas: [5e-324; 3], ..USUAL }, &inputs);
    alone.iter().zip(&results).for_each(|(want, got)| want.assert_matches(got, "a result"));
}

#[test]
fn arrays_that_outgrow_a_binding_are_read_in_bands_or_in_shards() {
    // The tiny device binds 256 quads of labels, which is 51 of these pixels or vertices.
    check(&gpus(), Crf { iterations: 1, thetas: [2.0, 99.0, 1.5] }, scene([1, 41, 3]), 19);
    // Here the vertices reach across the whole image.
    check(&gpus(), Crf { iterations: 1, ..USUAL }, scene([1, 9, 11]), 19);
}

/// The matrices act on vertices, each of which here sums a thousand pixels.
#[test]
fn weights_may_be_as_large_as_their_limit() {
    let crf = Crf { iterations: 1, thetas: [1e4, 3.0, 1e4] };
    let mut inputs = inputs_for(&mut Random::new(7), flat([1, 31, 33], 77.0), 3);
    inputs[3] = inputs[3].map(|value| value * 2f64.powi(97));
    let output = crf.apply(&inputs.each_ref().map(|input| input.upload(gpu()))).unwrap();
    crf.define(&inputs[..5])[0].assert_matches(&output, "output");
}

#[test]
fn one_label_and_150_labels() {
    check(&gpus(), USUAL, scene([1, 6, 7]), 1);
    check(&[gpu()], USUAL, scene([2, 5, 7]), 150);
    check(&gpus()[1..], Crf { iterations: 1, ..USUAL }, scene([1, 3, 4]), 37);
}

#[test]
fn no_iterations_and_no_pixels() {
    check(&[gpu()], Crf { iterations: 0, ..USUAL }, scene([2, 3, 4]), 3);
    for shape in [[0, 3, 4], [2, 0, 4], [2, 3, 0]] {
        check(&[gpu()], USUAL, flat(shape, 0.0), 3);
    }
}

#[test]
fn logits_may_be_as_large_as_f32_allows() {
    let mut inputs = inputs_for(&mut Random::new(5), scene([1, 4, 5]), 6);
    inputs[0] = inputs[0].map(|logit| f64::from((logit / 2.0) as f32 * f32::MAX));
    for (want, got) in USUAL.define(&inputs).iter().zip(run(gpu(), USUAL, &inputs)) {
        want.assert_matches(&got, "a result");
    }
}

#[test]
fn results_repeat_bit_for_bit_whichever_inputs_are_tracked() {
    let inputs = inputs_for(&mut Random::new(6), scene([1, 23, 19]), 5);
    let all = run(gpu(), USUAL, &inputs);
    for which in 0..4 {
        let mut tensors = inputs.each_ref().map(|input| input.upload(gpu()));
        tensors[which] = tensors[which].tracked();
        let output = USUAL.apply(&tensors).unwrap();
        let gradients = output.backward_with(&tensors[5]).unwrap();
        assert_eq!(bits(&output), bits(&all[0]));
        assert_eq!(bits(gradients.get(&tensors[which]).unwrap()), bits(&all[1 + which]));
    }
}

#[test]
fn index_ranges_are_found_in_the_smallest_bindings() {
    let mut limits = tiny_limits();
    limits.binding_bytes = 1024;
    let gpu = open(GpuOptions::new().limits(limits));
    check(&[&gpu], Crf { iterations: 1, ..USUAL }, photo(&mut Random::new(3), [1, 8, 9]), 2);
}
