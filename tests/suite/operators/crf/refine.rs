use inbounds::ops::{self, RefineMask, RefinedMask, RoughMask};
use inbounds::{Gpu, Tensor};

use super::definition::Crf;
use super::scene;
use crate::support::{Array, Random, assert_refused, gpu, gpus, indices};

const UNKNOWN: i32 = 255;
const CRF: Crf = Crf { iterations: 2, thetas: [6.0, 20.0, 1.5] };

fn options() -> RefineMask {
    let thetas = RefineMask::new().theta_alpha(6).theta_beta(20).theta_gamma(1.5);
    thetas.iterations(2).spatial_weight(1).bilateral_weight(2)
}

#[track_caller]
fn check(gpu: &Gpu, image: &Array, rough: RoughMask<'_>, logits: &Array) {
    let RefinedMask { labels, probabilities, .. } =
        ops::refine_mask(&image.upload(gpu), rough, options()).unwrap();
    let [want_labels, want_probabilities] = CRF.define_refined(logits, image, [1.0, 2.0]);
    want_probabilities.assert_matches(&probabilities, "probabilities");
    let values = labels.to_vec::<i32>().unwrap().into_iter().map(f64::from).collect();
    assert_eq!(Array::new(labels.shape(), values), want_labels);
}

#[test]
fn every_form_of_mask_matches_the_definition() {
    let (image, mut random) = (scene([2, 5, 7]), Random::new(1));
    for (gpu, count) in [(gpu(), 1), (gpu(), 2), (gpus()[1], 17)] {
        let shape = [2, count, 5, 7];
        let logits = random.array(shape);
        check(gpu, &image, RoughMask::logits(&logits.upload(gpu).tracked()), &logits);

        let shares = logits.map(|value| value.max(0.0));
        let logarithms = shares.map(|share| share.max(1e-5).ln());
        check(gpu, &image, RoughMask::probabilities(&shares.upload(gpu)), &logarithms);

        let label = |pixel| if pixel % 5 == 0 { UNKNOWN } else { random.pick(0..count) as i32 };
        let labels: Vec<_> = (0..70).map(label).collect();
        let chance = |[n, label, y, x]: [usize; 4]| match labels[n * 35 + y * 7 + x] {
            UNKNOWN => 1.0 / count as f64,
            own if own == label as i32 => 0.9,
            _ => 0.1 / (count - 1) as f64,
        };
        let logits = Array::new(shape, indices(shape).map(chance).map(f64::ln).collect());
        let map = Tensor::from_slice(gpu, [2, 5, 7], &labels).unwrap();
        check(
            gpu,
            &image,
            RoughMask::labels(&map, count).unknown(UNKNOWN).confidence(0.9),
            &logits,
        );
    }
}

#[test]
fn the_defaults_move_a_blocky_mask_to_the_edge_in_the_photo() {
    let is_inside = |y: usize, x: usize| i32::from(3 * x + y > 2 * 64);
    let truth: Vec<_> = indices([48, 64]).map(|[y, x]| is_inside(y, x)).collect();
    let blocky: Vec<_> = indices([48, 64]).map(|[y, x]| is_inside(y | 7, x | 7)).collect();
    assert!(truth.iter().zip(&blocky).filter(|(a, b)| a != b).count() > 150);

    let map = Tensor::from_slice(gpu(), [1, 48, 64], &blocky).unwrap();
    let image = scene([1, 48, 64]).upload(gpu());
    let refined = ops::refine_mask(&image, RoughMask::labels(&map, 2), RefineMask::new()).unwrap();
    assert_eq!(refined.labels.to_vec::<i32>().unwrap(), truth);
}

#[test]
fn bad_masks_and_options_are_named() {
    let image = scene([1, 1, 3]).upload(gpu());
    let refine = |rough: RoughMask<'_>, options| {
        ops::refine_mask(&image, rough, options)?.labels.to_vec::<i32>()
    };
    let with = |rough: RoughMask<'_>| refine(rough, options());
    let map = |labels: &[i32]| Tensor::from_slice(gpu(), [1, 1, labels.len()], labels).unwrap();
    let planes = |values: [f32; 3]| Tensor::from_slice(gpu(), [1, 1, 1, 3], &values).unwrap();

    for bad in [2, -1, UNKNOWN] {
        let says = ["refine_mask", "labels at [0, 0, 1]", "0..2", "unknown"];
        assert_refused!(with(RoughMask::labels(&map(&[0, bad, 1]), 2)), InvalidData, says);
    }
    assert!(with(RoughMask::labels(&map(&[0, -1, 1]), 2).unknown(-1)).is_ok());
    let (labels, scores) = (map(&[0, 0, 1]), planes([0.5; 3]));
    let sound = RoughMask::labels(&labels, 2);
    for confidence in [0.5, 1.0, f64::NAN] {
        assert_refused!(with(sound.confidence(confidence)), InvalidArgument, ["confidence", "1/2"]);
    }
    assert_refused!(with(RoughMask::logits(&scores).unknown(0)), InvalidArgument, ["unknown"]);
    assert_refused!(with(RoughMask::labels(&labels, 0)), Shape, ["0 labels"]);
    assert_refused!(with(RoughMask::labels(&labels, usize::MAX)), TooLarge, ["4096"]);
    assert_refused!(with(RoughMask::labels(&map(&[0, 1]), 2)), Shape, ["image", "labels"]);
    assert_refused!(with(RoughMask::labels(&scores, 2)), DType, ["labels", "i32"]);

    let (negative, nan) = (planes([0.0, -0.1, 1.0]), planes([0.0, 0.0, f32::NAN]));
    let says = ["probabilities at [0, 0, 0, 1]", "at least 0"];
    assert_refused!(with(RoughMask::probabilities(&negative)), InvalidData, says);
    assert_refused!(with(RoughMask::probabilities(&nan)), InvalidData, ["probabilities", "finite"]);
    assert_refused!(with(RoughMask::logits(&nan)), InvalidData, ["logits", "finite"]);

    for (options, name) in [
        (options().theta_alpha(0), "theta_alpha"),
        (options().spatial_weight(-1), "spatial_weight"),
        (options().bilateral_weight(f64::NAN), "bilateral_weight"),
    ] {
        assert_refused!(refine(sound, options), InvalidArgument, ["refine_mask", name]);
    }
}
