use inbounds::Tensor;
use inbounds::ops::{self, Resize};

use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, indices};

const METHODS: [Resize; 7] = [
    Resize::Bilinear,
    Resize::BilinearAlignCorners,
    Resize::Nearest,
    Resize::Bicubic,
    Resize::BicubicAlignCorners,
    Resize::BilinearAntialias,
    Resize::BicubicAntialias,
];

/// Keys' cubic convolution kernel.
fn keys(a: f64, x: f64) -> f64 {
    match x.abs() {
        x if x <= 1.0 => (a + 2.0) * x.powi(3) - (a + 3.0) * x.powi(2) + 1.0,
        x if x < 2.0 => a * x.powi(3) - 5.0 * a * x.powi(2) + 8.0 * a * x - 4.0 * a,
        _ => 0.0,
    }
}

/// The inputs of an output, with their weights.
fn neighbours(method: Resize, output: usize, from: usize, to: usize) -> Vec<(usize, f64)> {
    let (i, n, m) = (output as f64, from as f64, to as f64);
    let x = match method {
        Resize::Nearest => (i * n / m).floor(),
        Resize::BilinearAlignCorners | Resize::BicubicAlignCorners if to == 1 => 0.0,
        Resize::BilinearAlignCorners | Resize::BicubicAlignCorners => i * (n - 1.0) / (m - 1.0),
        Resize::Bilinear => ((i + 0.5) * n / m - 0.5).max(0.0),
        _ => (i + 0.5) * n / m - 0.5,
    };
    let smoothed = |kernel: fn(f64) -> f64| {
        let weight = |cell: usize| kernel((cell as f64 - x) / (n / m).max(1.0));
        let total: f64 = (0..from).map(weight).sum();
        (0..from).map(|cell| (cell, weight(cell) / total)).filter(|own| own.1 != 0.0).collect()
    };
    match method {
        Resize::Bicubic | Resize::BicubicAlignCorners => ([-1.0, 0.0, 1.0, 2.0].iter())
            .map(|step| x.floor() + step)
            .map(|cell| (cell.clamp(0.0, n - 1.0) as usize, keys(-0.75, cell - x)))
            .collect(),
        Resize::BilinearAntialias => smoothed(|x| (1.0 - x.abs()).max(0.0)),
        Resize::BicubicAntialias => smoothed(|x| keys(-0.5, x)),
        _ => vec![(x as usize, 1.0 - x.fract()), ((x as usize + 1).min(from - 1), x.fract())],
    }
}

/// The output for planes `[P, H, W]`, in the shape of `upstream`, and the input's gradient.
pub fn define(input: &Array, upstream: &Array, method: Resize) -> [Array; 2] {
    let ([_, height, width], to) = (input.dims(), upstream.dims::<3>());
    let [mut output, mut gradient] = [upstream, input].map(|array| Array::zeros(&array.shape));
    let [rows, columns] = [(height, to[1]), (width, to[2])]
        .map(|(from, to)| Vec::from_iter((0..to).map(|i| neighbours(method, i, from, to))));
    for at @ [plane, row, column] in indices(to) {
        for &(y, down) in &rows[row] {
            for &(x, across) in &columns[column] {
                output[at] += down * across * input[[plane, y, x]];
                gradient[[plane, y, x]] += down * across * upstream[at];
            }
        }
    }
    [output, gradient]
}

#[test]
fn every_method_matches_the_definition() {
    for (shape, size) in [
        ([3, 7, 9], [14, 27]),
        ([9, 13, 5], [6, 11]),
        ([1, 3, 1300], [4, 7]),
        ([1, 1, 2], [3, 1100]),
        ([2, 5, 6], [1, 1]),
        ([2, 5, 6], [5, 6]),
        ([2, 5, 6], [0, 3]),
        ([0, 5, 6], [2, 3]),
    ] {
        let mut random = Random::new(1);
        let (input, upstream) = (random.array(shape), random.array([shape[0], size[0], size[1]]));
        for (method, gpu) in METHODS.into_iter().flat_map(|method| gpus().map(|gpu| (method, gpu)))
        {
            let what = format!("{method:?} of {shape:?} to {size:?}");
            let ([output, gradient], x) =
                (define(&input, &upstream, method), input.upload(gpu).tracked());
            let result = ops::resize(&x, size, method).unwrap();
            output.assert_matches(&result, &what);
            let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
            gradient.assert_matches(gradients.get(&x).unwrap(), &what);
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    for method in METHODS {
        let output = |a: &[Array]| define(&a[0], &Array::zeros([2, 3, 11]), method)[0].clone();
        let forward = |t: &[Tensor]| ops::resize(&t[0], [3, 11], method);
        check_gradients(
            &format!("{method:?}"),
            &[Random::new(2).array([2, 7, 4])],
            output,
            forward,
        );
    }
}

/// `torch.nn.functional.interpolate` gave these.
#[test]
fn a_row_matches_pytorch() {
    let input =
        Tensor::from_slice(gpu(), [1, 7], &[1.0f32, 2.0, 7.0, -3.0, 4.0, 0.0, 5.0]).unwrap();
    // Its first three values as five, and then all of it as three.
    let expected = [
        [1.0, 1.4, 2.0, 5.0, 7.0, 1.666667, -3.0, 1.666667],
        [1.0, 1.5, 2.0, 4.5, 7.0, 1.0, -3.0, 5.0],
        [1.0, 1.0, 2.0, 2.0, 7.0, 1.0, 7.0, 4.0],
        [0.904, 1.028, 2.0, 5.132, 7.48, 1.12963, -3.0, 1.12963],
        [1.0, 1.03125, 2.0, 4.59375, 7.0, 1.0, -3.0, 5.0],
        [1.0, 1.4, 2.0, 5.0, 7.0, 2.714286, 1.470588, 2.642857],
        [0.924528, 1.126866, 2.0, 5.291045, 7.377358, 2.629032, 1.686203, 2.53629],
    ];
    for (method, expected) in METHODS.into_iter().zip(expected) {
        let grown = ops::resize(&ops::slice(&input, 1, ..3).unwrap(), [1, 5], method).unwrap();
        let shrunk = ops::resize(&input, [1, 3], method).unwrap();
        let result = ops::concat([grown, shrunk], 1).unwrap();
        Array::new([1, 8], expected.into()).assert_matches(&result, &format!("{method:?}"));
    }
}

#[test]
fn nearest_keeps_every_bit_of_a_label() {
    let labels = Tensor::from_slice(gpu(), [1, 2], &[i32::MAX, -1]).unwrap();
    for (width, expected) in
        [(3, &[i32::MAX, i32::MAX, -1][..]), (4, &[i32::MAX, i32::MAX, -1, -1])]
    {
        let result = ops::resize(&labels, [1, width], Resize::Nearest).unwrap();
        assert_eq!(result.to_vec::<i32>().unwrap(), expected);
    }
}

#[test]
fn a_nan_reaches_only_the_outputs_that_weigh_it() {
    let input = Tensor::from_slice(gpu(), [1, 3], &[1.0, 3.0, f32::NAN]).unwrap();
    let result = ops::resize(&input, [1, 5], Resize::BilinearAlignCorners).unwrap();
    Array::new([1, 5], vec![1.0, 2.0, 3.0, f64::NAN, f64::NAN]).assert_matches(&result, "output");
}

#[test]
fn the_gradient_of_one_pixel_made_huge_is_accurate() {
    let input = Tensor::zeros(gpu(), [1, 1]).unwrap().tracked();
    let output = ops::resize(&input, [1, 90_000], Resize::Bilinear).unwrap();
    let gradients = output.backward_with(&Tensor::full(gpu(), [1, 90_000], 0.1f32).unwrap());
    let expected = Array::new([1, 1], vec![9000.0]);
    expected.assert_matches(gradients.unwrap().get(&input).unwrap(), "gradient");
}

#[test]
fn resize_names_what_is_wrong() {
    let resize = |shape: &[usize], size: [usize; 2]| {
        ops::resize(&Tensor::zeros(gpu(), shape).unwrap(), size, Resize::Bilinear)
    };
    assert_refused!(resize(&[4], [2, 2]), Shape, ["resize", "[4]", "[.., H, W]"]);
    assert_refused!(resize(&[0, 4], [2, 2]), Shape, ["[0, 4]", "no cells"]);
    assert_refused!(resize(&[2, 2], [1, 1 << 30]), TooLarge, ["16777216"]);
    assert_refused!(resize(&[2, 2], [usize::MAX; 2]), TooLarge, ["elements"]);
    let labels = Tensor::full(gpu(), [2, 2], 1).unwrap();
    assert_refused!(ops::resize(&labels, 4, Resize::Bilinear), DType, ["i32", "f32"]);
}
