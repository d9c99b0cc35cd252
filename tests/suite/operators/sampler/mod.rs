pub mod definition;
mod refusals;

use definition::{Attention, BILINEAR, DCN, Deformable, Grid};
use inbounds::ops::{SampleMode, SamplePadding};
use inbounds::{Gpu, GpuOptions, Result, Tensor};
use proptest::prelude::*;

use crate::support::{Array, Random, bits, check_gradients, gpu, gpus, open, seeded};

/// The output and every gradient, from `data` that ends with the output's gradient.
pub fn passes(
    gpu: &Gpu,
    data: &[Array],
    forward: impl Fn(&[Tensor]) -> Result<Tensor>,
) -> Vec<Tensor> {
    let (upstream, inputs) = data.split_last().unwrap();
    let inputs: Vec<_> = inputs.iter().map(|input| input.upload(gpu).tracked()).collect();
    let output = forward(&inputs).unwrap();
    let gradients = output.backward_with(&upstream.upload(gpu)).unwrap();
    let of_inputs = inputs.iter().map(|input| gradients.get(input).unwrap().clone());
    [output.detached()].into_iter().chain(of_inputs).collect()
}

#[track_caller]
pub fn check(
    gpus: &[&Gpu],
    data: &[Array],
    want: &[Array],
    forward: impl Fn(&[Tensor]) -> Result<Tensor>,
) {
    for (device, gpu) in gpus.iter().enumerate() {
        for (number, (want, got)) in want.iter().zip(passes(gpu, data, &forward)).enumerate() {
            want.assert_matches(&got, &format!("result {number} on device {device}"));
        }
    }
}

fn grids() -> impl Iterator<Item = Grid> {
    let modes = [SampleMode::Bilinear, SampleMode::Nearest, SampleMode::Bicubic];
    let paddings = [SamplePadding::Zeros, SamplePadding::Border, SamplePadding::Reflection];
    (0..18).map(move |at| Grid {
        mode: modes[at / 6],
        padding: paddings[at / 2 % 3],
        align_corners: at % 2 == 1,
    })
}

#[test]
fn every_kind_of_grid_matches_the_definition_on_maps_down_to_one_cell() {
    let mut random = Random::new(1);
    for grid in grids() {
        for map in [[2, 5, 7, 10], [1, 2, 1, 2], [1, 1, 3, 1]] {
            let data = Grid::data(&mut random, map, [5, 7], 3.5);
            check(&[gpu()], &data, &grid.define(&data), |t| grid.forward(t));
        }
    }
}

#[test]
fn maps_and_samples_past_a_binding_are_split() {
    let mut random = Random::new(2);
    for grid in [BILINEAR, Grid { mode: SampleMode::Bicubic, ..BILINEAR }] {
        let data = Grid::data(&mut random, [2, 1, 29, 41], [9, 31], 1.1);
        check(&gpus(), &data, &grid.define(&data), |t| grid.forward(t));
    }
    let attention = Attention(vec![[13, 17], [5, 3]]);
    let data = attention.data(&mut random, [1, 70, 2, 4, 3]);
    check(&gpus(), &data, &attention.define(&data), |t| attention.forward(t));
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn any_attention_matches_the_definition(
        levels in prop::collection::vec([0..7usize, 1..9usize], 1..4),
        sizes in [1..3usize, 1..12usize, 1..4usize, 1..4usize, 1..21usize],
        seed: u64,
    ) {
        let attention = Attention(levels);
        let data = attention.data(&mut Random::new(seed), sizes);
        check(&gpus(), &data, &attention.define(&data), |t| attention.forward(t));
    }

    #[test]
    fn any_convolution_matches_the_definition(
        (kernel, stride, dilation) in ([1..4usize, 1..4usize], [1..3usize, 1..3usize], [1..3usize, 1..3usize]),
        padding in [0..3usize, 0..3usize, 0..3usize, 0..3usize],
        [groups, offset_groups, filters, each] in [1..3usize, 1..4usize, 1..4usize, 1..3usize],
        [images, height, width] in [1..3usize, 5..8usize, 5..9usize],
        is_modulated: bool,
        seed: u64,
    ) {
        let layer = Deformable { kernel, stride, padding, dilation, groups, offset_groups, filters, is_modulated };
        let data = layer.data(&mut Random::new(seed), [images, groups * offset_groups * each, height, width]);
        check(&gpus(), &data, &layer.define(&data), |t| layer.forward(t));
    }
}

#[test]
fn gradients_are_the_slopes_of_the_results() {
    fn slopes(
        data: &[Array],
        define: impl Fn(&[Array]) -> Vec<Array>,
        forward: impl Fn(&[Tensor]) -> Result<Tensor>,
    ) {
        let (inputs, upstream) = data.split_at(data.len() - 1);
        check_gradients(
            "sampler",
            inputs,
            |a| define(&[a, upstream].concat()).swap_remove(0),
            forward,
        );
    }
    let mut random = Random::new(3);
    for grid in grids().step_by(5) {
        slopes(
            &Grid::data(&mut random, [1, 2, 3, 4], [2, 5], 1.6),
            |a| grid.define(a),
            |t| grid.forward(t),
        );
    }
    let attention = Attention(vec![[3, 4], [2, 1]]);
    slopes(
        &attention.data(&mut random, [1, 3, 2, 2, 2]),
        |a| attention.define(a),
        |t| attention.forward(t),
    );
    let layer = Deformable { kernel: [2, 2], padding: [0; 4], filters: 1, ..DCN };
    slopes(&layer.data(&mut random, [1, 2, 4, 4]), |a| layer.define(a), |t| layer.forward(t));
}

/// Puts one of these in about a third of the elements.
fn diverged(random: &mut Random, positions: &mut Array) {
    let wild = [
        f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::MAX,
        f32::MIN,
        2.2e9,
        -4.3e9,
        1e-42,
        1001.37,
    ];
    for position in &mut positions.values {
        *position = wild.get(random.pick(0..3 * wild.len())).map_or(*position, |&own| own.into());
    }
}

#[test]
fn a_position_may_lie_anywhere_or_nowhere() {
    let mut random = Random::new(4);
    for grid in grids() {
        // The centre, where huge positions are reflected to, lies between no two cells.
        let mut data = Grid::data(&mut random, [1, 2, 5, 7], [6, 9], 1.0);
        diverged(&mut random, &mut data[1]);
        // There the slope has a kink, unless the kernel is smooth.
        let results = if grid.mode == SampleMode::Bilinear { 2 } else { 3 };
        check(&[gpu()], &data, &grid.define(&data)[..results], |t| grid.forward(t));
    }
    let attention = Attention(vec![[5, 6], [3, 2]]);
    let mut data = attention.data(&mut random, [2, 9, 2, 3, 5]);
    diverged(&mut random, &mut data[1]);
    check(&gpus(), &data, &attention.define(&data), |t| attention.forward(t));
    let mut data = DCN.data(&mut random, [1, 2, 5, 6]);
    diverged(&mut random, &mut data[1]);
    check(&gpus(), &data, &DCN.define(&data), |t| DCN.forward(t));
}

#[test]
fn offsets_of_zero_give_the_plain_convolution_and_the_slopes_toward_the_next_cell() {
    let layer = Deformable { is_modulated: false, ..DCN };
    let mut data = layer.data(&mut Random::new(5), [2, 3, 6, 7]);
    data[1] = Array::zeros(&data[1].shape);
    let want = layer.define(&data);
    check(&[gpu()], &data, &want, |t| layer.forward(t));
    let options = inbounds::ops::Conv2d::new().padding(1);
    let plain =
        inbounds::ops::conv2d(&data[0].upload(gpu()), &data[2].upload(gpu()), None, options);
    want[0].assert_matches(&plain.unwrap(), "the plain convolution");
}

#[test]
fn a_nan_reaches_only_the_samples_and_the_cells_that_have_weight() {
    let mut data = Grid::data(&mut Random::new(6), [1, 2, 6, 5], [8, 9], 1.5);
    (data[0][[0, 0, 0, 0]], data[0][[0, 1, 5, 4]]) = (f64::NAN, f64::NAN);
    data[2].values.iter_mut().step_by(29).for_each(|upstream| *upstream = f64::NAN);
    let want = &BILINEAR.define(&data)[..2];
    assert!(want.iter().all(|own| {
        (1..own.values.len() / 2).contains(&own.values.iter().filter(|x| x.is_nan()).count())
    }));
    check(&gpus(), &data, want, |t| BILINEAR.forward(t));
}

#[test]
fn samples_that_crowd_into_one_cell_add_up_accurately_and_repeat() {
    let mut data = Grid::data(&mut Random::new(7), [1, 1, 4, 4], [301, 499], 0.01);
    data[2] = data[2].map(|_| 0.7f32.into());
    check(&[gpu()], &data, &BILINEAR.define(&data), |t| BILINEAR.forward(t));
    let [first, second] = [(); 2].map(|()| passes(gpu(), &data, |t| BILINEAR.forward(t)));
    assert!(first.iter().map(bits).eq(second.iter().map(bits)));

    // Anchors with some whole runs, and other entries before and after those.
    let attention = Attention(vec![[2, 3], [1, 1]]);
    let data = attention.data(&mut Random::new(8), [2, 131, 2, 3, 6]);
    check(&gpus(), &data, &attention.define(&data), |t| attention.forward(t));
}

#[test]
fn a_convolution_needs_no_room_for_all_its_columns() {
    let (layer, map) =
        (Deformable { kernel: [5, 5], padding: [2; 4], filters: 1, ..DCN }, [1, 24, 23, 27]);
    let budget = 1 << 20;
    assert!(4 * 25 * map.iter().product::<usize>() > budget);
    let data = layer.data(&mut Random::new(9), map);
    let gpu = open(GpuOptions::new().memory_budget(budget as u64));
    check(&[&gpu], &data, &layer.define(&data), |t| layer.forward(t));
}

#[test]
fn empty_tensors_work() {
    let mut random = Random::new(10);
    for (map, size) in [([0, 2, 3, 3], 2), ([1, 0, 3, 3], 2), ([1, 2, 0, 3], 2), ([1, 2, 3, 3], 0)]
    {
        let data = Grid::data(&mut random, map, [size, 2], 1.0);
        for grid in grids().step_by(4) {
            check(&gpus(), &data, &grid.define(&data), |t| grid.forward(t));
        }
    }
    for empty in 0..6 {
        let mut sizes = [2; 6];
        sizes[empty] = 0;
        let [sizes @ .., side] = sizes;
        let attention = Attention(vec![[side, 2]]);
        let data = attention.data(&mut random, sizes);
        check(&gpus(), &data, &attention.define(&data), |t| attention.forward(t));
    }
    let padded = Deformable { padding: [2; 4], ..DCN };
    let layers = [(DCN, [0, 2, 3, 3]), (DCN, [1, 0, 3, 3]), (padded, [1, 2, 0, 3])];
    for (layer, map) in layers.into_iter().chain([(Deformable { filters: 0, ..DCN }, [1, 2, 3, 3])])
    {
        let data = layer.data(&mut random, map);
        check(&gpus(), &data, &layer.define(&data), |t| layer.forward(t));
    }
}
