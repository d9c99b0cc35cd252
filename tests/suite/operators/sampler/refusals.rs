use inbounds::Tensor;
use inbounds::ops::{self, DeformConv2d, GridSample, PsRoiPool};

use crate::support::{assert_refused, gpu};

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::zeros(gpu(), shape).unwrap()
}

#[test]
fn a_grid_must_match_its_input() {
    let sample = |input: &[usize], grid: &[usize]| {
        ops::grid_sample(&zeros(input), &zeros(grid), GridSample::new())
    };
    assert_refused!(sample(&[2, 1, 4, 4], &[1, 3, 3, 2]), Shape, ["grid", "[2, 3, 3, 2]"]);
    assert_refused!(sample(&[1, 1, 4, 4], &[1, 3, 3, 3]), Shape, ["an x and a y"]);
    assert_refused!(sample(&[1, 0, 1, 1 << 25], &[1, 1, 1, 2]), TooLarge, ["16777216 a side"]);
}

#[test]
fn levels_must_match_the_value_and_the_locations() {
    let (value, locations) = (zeros(&[1, 10, 2, 4]), zeros(&[1, 3, 2, 2, 4, 2]));
    let attend = |levels: &[[usize; 2]], weights: &[usize]| {
        ops::deformable_attention(&value, levels, &locations, &zeros(weights))
    };
    let weights = [1, 3, 2, 2, 4];
    assert_refused!(attend(&[[2, 3], [2, 3]], &weights), Shape, ["12 cells", "has 10"]);
    assert_refused!(attend(&[[2, 5]], &weights), Shape, ["locations", "level_sizes"]);
    assert_refused!(attend(&[[2, 3], [2, 2]], &[1, 3, 2, 8]), Shape, ["weights"]);
    assert_refused!(attend(&[[usize::MAX, 3], [2, 2]], &weights), TooLarge, ["a level"]);
}

#[test]
fn offsets_and_masks_must_match_the_convolution() {
    let (input, plain) = (zeros(&[1, 4, 5, 5]), DeformConv2d::new());
    let convolve = |offset: &[usize], weight: &[usize], options| {
        ops::deform_conv2d(&input, &zeros(offset), &zeros(weight), None, options)
    };
    let (offset, weight, mask) = ([1, 18, 3, 3], [2, 4, 3, 3], zeros(&[1, 18, 3, 3]));
    assert_refused!(convolve(&[1, 9, 3, 3], &weight, plain), Shape, ["9 taps"]);
    assert_refused!(convolve(&[1, 54, 3, 3], &weight, plain), Shape, ["divides the 4 channels"]);
    assert_refused!(convolve(&[1, 18, 5, 5], &weight, plain), Shape, ["offset", "[1, 18, 3, 3]"]);
    assert_refused!(convolve(&offset, &[2, 3, 3, 3], plain), Shape, ["expects 3 input channels"]);
    assert_refused!(convolve(&offset, &weight, plain.mask(&mask)), Shape, ["mask", "[1, 9, 3, 3]"]);
    assert_refused!(convolve(&offset, &weight, plain.stride(0)), InvalidArgument, ["stride"]);
}

#[test]
fn every_bin_needs_as_many_channels() {
    let pooled = ops::ps_roi_pool(&zeros(&[1, 10, 4, 4]), &zeros(&[1, 5]), PsRoiPool::new([2, 3]));
    assert_refused!(pooled, Shape, ["[1, 10, 4, 4]", "2×3 bins"]);
}
