//! Gradients through many parts of one tensor are added in place.

use inbounds::{Gpu, GpuOptions, KernelTime, Result, Tensor, ops};

use super::index::{define_concat, define_gather, define_slice, upload_indices};
use crate::support::{Array, Random, bits, check_gradients, gpu, open, tiny_limits};

type Cut = fn(&Tensor, usize) -> Result<Tensor>;

/// The kernels and their launches in the backward pass through one part for each of `rows` rows.
fn launches(gpu: &Gpu, rows: usize, cut: Cut) -> Vec<(&'static str, KernelTime)> {
    let x = Tensor::zeros(gpu, [rows, 1024]).unwrap().tracked();
    let sums = (0..rows).map(|row| ops::sum_all(&cut(&x, row).unwrap()).unwrap());
    let loss = sums.reduce(|a, b| ops::add(&a, &b).unwrap()).unwrap();
    let (gradients, profile) = gpu.profile(|| loss.backward().unwrap());
    assert!(gradients.get(&x).unwrap().to_vec::<f32>().unwrap() == vec![1.0; x.len()]);
    let calls = profile.calls().iter();
    calls.flat_map(|call| call.kernels.iter().map(|kernel| (call.op, kernel.clone()))).collect()
}

const SLICE: Cut = |x, row| ops::slice(x, 0, row..=row);

#[test]
fn twice_the_slices_take_twice_the_work() {
    // A binding holds one row, so launches count the rows that kernels pass over.
    let gpu = open(GpuOptions::new().limits(tiny_limits()));
    let [few, many] = [20, 40].map(|rows| {
        launches(&gpu, rows, SLICE).iter().map(|(_, kernel)| kernel.launches).sum::<usize>()
    });
    assert!(few >= 20 && many <= 2 * few, "{few} launches for 20 slices, and {many} for 40");
}

#[test]
fn only_one_kernel_passes_over_the_whole_tensor() {
    let gpu = open(GpuOptions::new().check(false));
    let crop: Cut = |x, row| ops::crop(x, [row, 0], [1, 1024]);
    let gather: Cut = |x, row| ops::gather(x, 0, &upload_indices(x, &[row])?);
    for cut in [SLICE, crop, gather] {
        // The pass itself fills the loss's gradient, and would add or copy whole tensors.
        let whole = launches(&gpu, 30, cut)
            .into_iter()
            .filter(|(op, kernel)| *op == "Tensor::backward" || kernel.name == "runtime/fill");
        let whole: Vec<_> = whole.map(|(_, kernel)| (kernel.name, kernel.launches)).collect();
        assert_eq!(whole, vec![("runtime/fill".to_owned(), 1); 2]);
    }
}

/// The rows that each use takes. Slices overlap, and come before, between and after whole uses.
const USES: [std::ops::Range<usize>; 7] = [0..9, 2..7, 1..3, 0..9, 2..8, 4..4, 6..9];

fn uses(x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let mut parts: Vec<_> = order.iter().map(|&at| ops::slice(x, 1, USES[at].clone())).collect();
    parts.extend([ops::gather(x, 1, &upload_indices(x, &[3, 3])?), ops::slice_step(x, 1, .., 4)]);
    ops::concat(parts.into_iter().collect::<Result<Vec<_>>>()?, 1)
}

#[test]
fn overlapping_parts_and_whole_uses_add_up() {
    let input = [Random::new(1).array([3, 9, 61])];
    for order in [&[0, 1, 2, 3, 4, 5, 6][..], &[6, 4, 0], &[5]] {
        let define = |a: &[Array]| {
            let mut parts: Vec<_> =
                order.iter().map(|&at| define_slice(&a[0], 1, USES[at].clone())).collect();
            parts.push(define_gather(&a[0], 1, &[3, 3, 0, 4, 8]));
            define_concat(&parts, 1)
        };
        check_gradients("uses", &input, define, |t| uses(&t[0], order));
    }
    let run = || {
        let x = input[0].upload(gpu()).tracked();
        let output = uses(&x, &[0, 1, 2, 4, 6]).unwrap();
        let upstream = Random::new(2).array(output.shape()).upload(gpu());
        bits(output.backward_with(&upstream).unwrap().get(&x).unwrap())
    };
    assert!(run() == run());
}

#[test]
fn a_gradient_that_others_hold_is_never_changed() {
    let line = |values: [f32; 2]| Tensor::from_slice(gpu(), [2], &values).unwrap();
    let (x, y, upstream) = (line([0.0; 2]).tracked(), line([0.0; 2]).tracked(), line([1.0, 10.0]));
    // Both additions hand `upstream` itself to their inputs, before the slice is reached.
    let first = ops::slice(&x, 0, ..1).unwrap();
    let output = ops::add(&ops::add(&x, &y).unwrap(), &first).unwrap();
    let gradients = output.backward_with(&upstream).unwrap();
    let read = |tensor: &Tensor| tensor.to_vec::<f32>().unwrap();
    assert_eq!(read(gradients.get(&x).unwrap()), [12.0, 10.0]);
    assert_eq!([read(gradients.get(&y).unwrap()), read(&upstream)], [[1.0, 10.0]; 2]);
}
