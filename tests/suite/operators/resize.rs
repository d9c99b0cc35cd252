use inbounds::Tensor;
use inbounds::ops::{self, Resize};

use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, indices};

const METHODS: [Resize; 3] = [Resize::Bilinear, Resize::BilinearAlignCorners, Resize::Nearest];

/// The two inputs of an output, with their weights.
fn neighbours(method: Resize, output: usize, from: usize, to: usize) -> [(usize, f64); 2] {
    let (i, n, m) = (output as f64, from as f64, to as f64);
    let x = match method {
        Resize::Nearest => (i * n / m).floor(),
        Resize::BilinearAlignCorners if to == 1 => 0.0,
        Resize::BilinearAlignCorners => i * (n - 1.0) / (m - 1.0),
        _ => ((i + 0.5) * n / m - 0.5).max(0.0),
    };
    [(x as usize, 1.0 - x.fract()), ((x as usize + 1).min(from - 1), x.fract())]
}

/// The output for planes `[P, H, W]`, in the shape of `upstream`, and the input's gradient.
pub fn define(input: &Array, upstream: &Array, method: Resize) -> [Array; 2] {
    let ([_, height, width], to) = (input.dims(), upstream.dims::<3>());
    let [mut output, mut gradient] = [upstream, input].map(|array| Array::zeros(&array.shape));
    for at @ [plane, row, column] in indices(to) {
        for (y, down) in neighbours(method, row, height, to[1]) {
            for (x, across) in neighbours(method, column, width, to[2]) {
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
    let input = Tensor::from_slice(gpu(), [1, 3], &[1.0f32, 2.0, 7.0]).unwrap();
    let expected =
        [[1.0, 1.4, 2.0, 5.0, 7.0], [1.0, 1.5, 2.0, 4.5, 7.0], [1.0, 1.0, 2.0, 2.0, 7.0]];
    for (method, expected) in METHODS.into_iter().zip(expected) {
        let result = ops::resize(&input, [1, 5], method).unwrap();
        Array::new([1, 5], expected.into()).assert_matches(&result, &format!("{method:?}"));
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
