use inbounds::ops::{self, RoiAlign};
use inbounds::{Result, Tensor};

use super::definition::{random_rois, rows};
use crate::support::{Array, Random, gpus, indices};

pub const SIZE: [usize; 2] = [2, 3];

pub fn forward(input: &Tensor, rois: &Tensor, ratio: Option<usize>) -> Result<Tensor> {
    let options = RoiAlign::new(SIZE).aligned(true);
    ops::roi_align_max(input, rois, ratio.into_iter().fold(options, RoiAlign::sampling_ratio))
}

/// Both cells of each sample of one bin along one axis, with their weights.
fn taps(low: f64, width: f64, ratio: Option<usize>, size: usize) -> Vec<(usize, f64)> {
    let count = ratio.unwrap_or(width.ceil() as usize);
    let places = (0..count).map(|i| low + (i as f64 + 0.5) * width / count as f64);
    let pair = |place: f64| match size > 0 && (-1.0..=size as f64).contains(&place) {
        true => {
            let place = place.clamp(0.0, (size - 1) as f64);
            [(place as usize, 1.0 - place.fract()), (place as usize + 1, place.fract())]
        }
        false => [(0, 0.0); 2],
    };
    places.flat_map(pair).collect()
}

/// The output and the input's gradient.
pub fn define(input: &Array, rois: &Array, upstream: &Array, ratio: Option<usize>) -> [Array; 2] {
    let [_, _, height, width] = input.dims();
    let [mut output, mut gradient] = [upstream, input].map(|array| Array::zeros(&array.shape));
    for at @ [roi, channel, i, j] in indices(upstream.dims()) {
        let [image, x1, y1, x2, y2] = std::array::from_fn(|value| rois[[roi, value]]);
        let (high, wide) = ((y2 - y1) / SIZE[0] as f64, (x2 - x1) / SIZE[1] as f64);
        let mut terms = Vec::new();
        for (y, down) in taps(y1 - 0.5 + i as f64 * high, high, ratio, height) {
            for (x, across) in taps(x1 - 0.5 + j as f64 * wide, wide, ratio, width) {
                let (weight, cell) = (down * across, [image as usize, channel, y, x]);
                terms.push((if weight > 0.0 { weight * input[cell] } else { 0.0 }, weight, cell));
            }
        }
        let largest = terms.into_iter().max_by(|a, b| a.0.total_cmp(&b.0).then(b.2.cmp(&a.2)));
        if let Some((term, weight, cell)) = largest.filter(|own| own.1 > 0.0) {
            output[at] = term;
            gradient[cell] += weight * upstream[at];
        }
    }
    [output, gradient]
}

fn check(input: &Array, rois: &Array, ratio: Option<usize>) {
    let upstream = Random::new(3).array([rois.shape[0], input.shape[1], SIZE[0], SIZE[1]]);
    let [output, gradient] = define(input, rois, &upstream, ratio);
    for gpu in gpus() {
        let (input, rois) = (input.upload(gpu).tracked(), rois.upload(gpu));
        output.assert_matches(&forward(&input.detached(), &rois, ratio).unwrap(), "untracked");
        let result = forward(&input, &rois, ratio).unwrap();
        output.assert_matches(&result, "tracked");
        let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
        gradient.assert_matches(gradients.get(&input).unwrap(), "gradient");
    }
}

#[test]
fn the_largest_term_and_its_gradient_match_the_definition() {
    for (map, count) in
        [([2, 3, 19, 23], 9), ([1, 0, 4, 5], 2), ([1, 2, 0, 5], 2), ([1, 2, 4, 5], 0)]
    {
        let mut random = Random::new(5);
        let (input, rois) = (random.array(map), random_rois(&mut random, count, map, 1.0));
        [None, Some(2)].into_iter().for_each(|ratio| check(&input, &rois, ratio));
    }
}

#[test]
fn of_equal_terms_the_first_cell_gets_the_gradient() {
    check(&Array::zeros([1, 1, 9, 13]).map(|_| 2.0), &rows(&[[0.0, 0.5, 0.5, 12.5, 8.5]]), None);
}
