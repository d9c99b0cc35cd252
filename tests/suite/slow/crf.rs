use inbounds::{Gpu, GpuOptions};

use crate::operators::crf::definition::{Crf, Inputs, inputs_for, photo};
use crate::operators::crf::{USUAL, check, flat, noise, run};
use crate::support::{Array, Random, gpu, gpus, open, tiny_limits};

const CRF_RNN: Crf = Crf { iterations: 10, thetas: [160.0, 3.0, 3.0] };
const SIZE: [usize; 3] = [1, 500, 500];

fn within(mebibytes: u64) -> Gpu {
    open(GpuOptions::new().memory_budget(mebibytes << 20))
}

/// Inputs of 21 labels, and their results. Those are the same for labels 1 to 20, which lets the
/// definition get by with two: the logit of the second is raised by ln 20 to stand for them all.
fn twenty_one_labels(image: Array) -> (Inputs, Array) {
    let spread = |pair: &Array, shift: f64| {
        let (first, second) = pair.values.split_at(pair.values.len() / 2);
        let second: Vec<_> = second.iter().map(|logit| logit - shift).collect();
        Array::new([1, 21, 500, 500], [first, &second.repeat(20)].concat())
    };
    let mut random = Random::new(1);
    let [logits, ..] = inputs_for(&mut random, image.clone(), 2);
    let diagonal = |labels: usize, first: f64, others: f64| {
        let mut matrix = crate::operators::crf::definition::diagonal(labels, others);
        matrix[[0, 0]] = first;
        matrix
    };
    let matrices = |labels, others| {
        [(1.0, 1.0), (2.0, 2.0), (-1.0, others)].map(|(a, b)| diagonal(labels, a, b))
    };
    let few = [&[logits.clone()][..], &matrices(2, -1.0), std::slice::from_ref(&image)].concat();
    let expected = spread(&CRF_RNN.define(&few)[0], 20f64.ln());
    let [spatial, bilateral, compatibility] = matrices(21, -20.0);
    let upstream = random.array([1, 21, 500, 500]);
    ([spread(&logits, 20f64.ln()), spatial, bilateral, compatibility, image, upstream], expected)
}

/// Noise has the most vertices that an image can have.
#[test]
#[ignore = "slow"]
fn crf_rnn_s_size_runs_forward_within_512_mib() {
    let ((inputs, expected), gpu) = (twenty_one_labels(noise(SIZE)), within(512));
    let tensors: Vec<_> = inputs[..5].iter().map(|input| input.upload(&gpu)).collect();
    expected.assert_matches(&CRF_RNN.apply(&tensors).unwrap(), "output");
    println!("peak: {} MiB", gpu.memory().peak >> 20);
}

#[test]
#[ignore = "slow"]
fn crf_rnn_s_size_trains_within_768_mib() {
    let (mut random, gpu) = (Random::new(2), within(768));
    let image = photo(&mut random, SIZE);
    let inputs = inputs_for(&mut random, image, 21);
    for (want, got) in CRF_RNN.define(&inputs).iter().zip(run(&gpu, CRF_RNN, &inputs)) {
        want.assert_matches(&got, "a result");
    }
    println!("peak: {} MiB", gpu.memory().peak >> 20);
}

/// One vertex has all of 270,000 pixels, and each image is worked on by itself.
#[test]
#[ignore = "slow"]
fn a_batch_of_large_flat_images() {
    check(&[gpu()], Crf { iterations: 1, thetas: [1e5, 3.0, 1e5] }, flat([2, 520, 520], 9.0), 2);
}

#[test]
#[ignore = "slow"]
fn a_batch_of_seventy_thousand_images() {
    check(&[gpu()], Crf { iterations: 1, ..USUAL }, noise([70_000, 2, 2]), 2);
}

#[test]
#[ignore = "slow"]
fn every_array_of_a_lattice_outgrows_a_binding() {
    let crf = Crf { iterations: 1, ..USUAL };
    check(&gpus()[1..], crf, photo(&mut Random::new(3), [1, 35, 37]), 6);
    check(&gpus()[1..], crf, noise([1, 3, 4]), 150);
    let mut limits = tiny_limits();
    (limits.binding_bytes, limits.buffer_bytes) = (1024, 1024);
    let least = open(GpuOptions::new().limits(limits));
    check(&[&least], Crf { thetas: [99.0; 3], ..crf }, noise([2, 12, 13]), 9);
}
