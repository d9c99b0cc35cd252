//! Winograd's error follows the largest magnitudes in a tile, not the terms of each sum.

use inbounds::internals::with_conv_method;
use inbounds::ops;

use super::definition::{Case, LAYER, Layer};
use crate::support::{Array, Random, gpu, indices};

/// The fraction of its scale that `Conv2d::winograd` allows the error of a sum of `terms`.
fn bound(terms: usize) -> f64 {
    2e-6 * (terms + 20) as f64
}

/// The largest magnitude in `side` by `side` cells of a plane, from `back` before a square's corner.
fn largest(array: &Array, [a, b]: [usize; 2], square: [usize; 2], back: usize, side: usize) -> f64 {
    let [.., height, width] = array.dims::<4>();
    let cell = |[r, s]: [usize; 2]| {
        let (y, x) =
            ((4 * square[0] + r).checked_sub(back)?, (4 * square[1] + s).checked_sub(back)?);
        (y < height && x < width).then(|| array[[a, b, y, x]].abs())
    };
    indices([side; 2]).filter_map(cell).fold(0.0, f64::max)
}

/// The errors allowed in the output, the input's gradient and the weight's.
fn allowed(case: &Case) -> [Array; 3] {
    let (Case { inputs: [input, weight, _], upstream, .. }, padding) =
        (case, case.layer.padding[0]);
    let Layer { images, channels, filters, .. } = case.layer;
    let tap = |k, c| largest(weight, [k, c], [0, 0], 0, 3);
    let of_output = indices(upstream.dims()).map(|[n, k, y, x]| {
        (0..channels).map(|c| largest(input, [n, c], [y / 4, x / 4], padding, 6) * tap(k, c)).sum()
    });
    let of_input = indices(input.dims()).map(|[n, c, y, x]| {
        let patch = |k| largest(upstream, [n, k], [y / 4, x / 4], 2 - padding, 6);
        (0..filters).map(|k| patch(k) * tap(k, c)).sum()
    });
    let [rows, columns] = case.layer.output_size().unwrap().map(|side| side.div_ceil(4));
    let of_weight = indices([filters, channels]).flat_map(|[k, c]| {
        let term = |[n, y, x]: [usize; 3]| {
            largest(input, [n, c], [y, x], padding, 6) * largest(upstream, [n, k], [y, x], 0, 4)
        };
        [indices([images, rows, columns]).map(term).sum(); 9]
    });
    [
        Array::new(&upstream.shape, of_output.collect()).map(|scale| bound(channels) * scale),
        Array::new(&input.shape, of_input.collect()).map(|scale| bound(filters) * scale),
        Array::new(&weight.shape, of_weight.collect())
            .map(|scale| bound(images * rows * columns) * scale),
    ]
}

/// Checks the three passes by a Winograd method of each family, and gives the largest error of
/// the weight's gradient.
fn check(layer: Layer, [input, weight, bias, upstream]: [Array; 4]) -> f64 {
    let case = layer.with([input, weight, bias.map(|_| 0.0), upstream]);
    let [input, weight, upstream] =
        [&case.inputs[0], &case.inputs[1], &case.upstream].map(|array| array.upload(gpu()));
    let passes: [(&dyn Fn() -> _, _); 3] = [
        (&|| ops::conv2d(&input, &weight, None, layer.options()), &case.output),
        (
            &|| ops::conv2d_backward_input(&upstream, &weight, input.shape(), layer.options()),
            &case.gradients[0],
        ),
        (
            &|| ops::conv2d_backward_weight(&upstream, &input, weight.shape(), layer.options()),
            &case.gradients[1],
        ),
    ];
    let mut worst = [0.0; 3];
    for (index, ((pass, want), allowed)) in passes.into_iter().zip(allowed(&case)).enumerate() {
        let (_, offered) = with_conv_method("", pass);
        for family in ["winograd-direct", "winograd-tiled"] {
            let method = offered.iter().find(|name| name.starts_with(family)).unwrap();
            let got = Array::read(&with_conv_method(method, pass).0.unwrap());
            let errors = got.zip(want, |got, want| (got - want).abs());
            for (&error, &most) in errors.values.iter().zip(&allowed.values) {
                assert!(error <= most, "pass {index} by {method} errs by {error:e}, past {most:e}");
                worst[index] = error.max(worst[index]);
            }
        }
    }
    worst[2]
}

const BASE: Layer = Layer { channels: 3, filters: 4, size: [34, 34], kernel: [3, 3], ..LAYER };

#[test]
fn the_bound_holds_for_values_of_any_sizes() {
    let (layer, mut random) =
        (Layer { images: 2, size: [13, 18], padding: [1; 4], ..BASE }, Random::new(1));
    check(layer, layer.data(1));
    for layer in [layer, Layer { channels: 1, filters: 1, ..BASE }] {
        let spread = |array: Array| {
            let powers = random.array(&array.shape);
            array.zip(&powers, |value, power| value * (20.0 * power).round().exp2())
        };
        check(layer, layer.data(2).map(spread));
    }
}

#[test]
fn the_bound_holds_for_equal_terms_whose_errors_do_not_cancel() {
    const TERMS: usize = 300;
    let few = Layer { channels: 2, filters: 2, size: [10, 10], ..BASE };
    for layer in [
        few,
        Layer { channels: TERMS, ..few },
        Layer { filters: TERMS, ..few },
        Layer { images: TERMS, size: [6, 6], ..few },
    ] {
        // Nearly the largest magnitude everywhere, and the same all along the long sum.
        let repeated = |array: Array| {
            let once: Vec<_> =
                array.shape.iter().map(|&size| if size == TERMS { 1 } else { size }).collect();
            let values = array.values[..once.iter().product()].iter();
            let values = values.map(|&x| f64::from((x.signum() + x / 64.0) as f32));
            Array::new(&once, values.collect()).broadcast_to(&array.shape)
        };
        check(layer, layer.data(3).map(repeated));
    }
}

#[test]
fn a_spike_reaches_the_weight_gradient_that_it_adds_nothing_to_but_within_the_bound() {
    let [mut input, weight, bias, mut upstream] = BASE.data(4);
    indices([BASE.channels]).for_each(|[c]| input[[0, c, 5, 5]] = 1e5);
    indices([BASE.filters, 3, 3]).for_each(|[k, y, x]| upstream[[0, k, 3 + y, 3 + x]] = 0.0);
    let data = [input, weight, bias, upstream];
    let (case, error) = (BASE.with(data.clone()), check(BASE, data));
    let top = case.gradients[1].values.iter().fold(0.0, |top, value| value.abs().max(top));
    assert!(error > 1e-4 * top, "the usual tolerance holds, so the docs may promise more");

    let [input, upstream] = [&case.inputs[0], &case.upstream].map(|array| array.upload(gpu()));
    let options = BASE.options().winograd(false);
    let plain = ops::conv2d_backward_weight(&upstream, &input, &case.inputs[1].shape, options);
    case.gradients[1].assert_matches(&plain.unwrap(), "without Winograd");
}
