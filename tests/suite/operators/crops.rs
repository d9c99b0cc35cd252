use inbounds::{Tensor, ops};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

pub fn define(image: &Array, boxes: &[[i32; 4]], size: [usize; 2]) -> Array {
    let [channels, height, width] = image.dims();
    let shape = [boxes.len(), channels, size[0], size[1]];
    let mut want = Array::zeros(shape);
    for at @ [crop, channel, row, column] in indices(shape) {
        let [x1, y1, x2, y2] = boxes[crop].map(f64::from);
        let bin = |low: f64, high: f64, bin: usize, bins: usize| {
            let edge = |bin: usize| bin as f64 * (high - low) / bins as f64;
            [low + edge(bin).floor(), low + edge(bin + 1).ceil()]
        };
        let ([top, bottom], [left, right]) =
            (bin(y1, y2, row, size[0]), bin(x1, x2, column, size[1]));
        for y in top as usize..height.min(bottom as usize) {
            for x in left as usize..width.min(right as usize) {
                want[at] += image[[channel, y, x]] / ((bottom - top) * (right - left));
            }
        }
    }
    want
}

fn check(image: &Array, boxes: &[[i32; 4]], size: [usize; 2]) {
    let want = define(image, boxes, size);
    for gpu in gpus() {
        want.assert_matches(&ops::resized_crops(&image.upload(gpu), boxes, size).unwrap(), "crops");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn crops_inside_across_and_outside_the_image(
        shape in [1..6usize, 0..50usize, 1..50usize],
        boxes in prop::collection::vec([-15..45, -15..45, 1..50, 1..50], 0..5),
        size in [1..14usize, 1..14usize],
        seed: u64,
    ) {
        let boxes: Vec<_> = boxes.into_iter().map(|[x, y, w, h]| [x, y, x + w, y + h]).collect();
        check(&Random::new(seed).array(shape), &boxes, size);
    }
}

/// On a card, several invocations share each bin, of the small boxes too.
#[test]
fn wide_bins_among_narrow_ones() {
    let image = Random::new(3).array([5, 13, 150]);
    let boxes = [[-7, -3, 160, 12], [3, 2, 147, 15], [20, 9, 23, 11]];
    for size in [[1, 1], [2, 3], [3, 11]] {
        check(&image, &boxes, size);
    }
}

#[test]
fn bins_past_the_loop_cap_and_boxes_of_any_size() {
    let image = Random::new(1).array([1, 1, 70_000]).map(|value| value + 3.0);
    check(&image, &[[-9, 0, 70_000, 1]], [1, 1]);
    let image = Random::new(2).array([1, 3, 3]).map(|value| value * 1e20);
    check(
        &image,
        &[[i32::MIN, i32::MIN, i32::MAX, i32::MAX], [i32::MAX - 1, 0, i32::MAX, 1]],
        [3, 2],
    );
}

#[test]
fn crops_refuse_bad_arguments_and_gradients() {
    let image = Tensor::zeros(gpu(), [3, 4, 5]).unwrap();
    let crop = |corners, size: usize| ops::resized_crops(&image.tracked(), &[corners], size);
    assert_refused!(crop([2, 0, 2, 3], 4), InvalidArgument, ["resized_crops", "[2, 0, 2, 3]"]);
    assert_refused!(crop([0, 0, 1, 1], 0), InvalidArgument, ["[0, 0]"]);
    assert_refused!(crop([0, 0, 1, 1], usize::MAX), TooLarge, ["65535"]);
    let crops = crop([0, 0, 1, 1], 2).unwrap();
    assert_refused!(crops.backward_with(&crops.detached()), InvalidArgument, ["no gradient"]);
}
