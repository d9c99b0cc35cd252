use inbounds::{Gpu, GpuOptions};

use crate::operators::crf::definition::{Crf, Inputs, diagonal, inputs_for, photo};
use crate::operators::crf::{USUAL, check, flat, noise, run};
use crate::support::{Array, Random, gpu, gpus, open, tiny_limits};

const CRF_RNN: Crf = Crf { iterations: 10, thetas: [160.0, 3.0, 3.0] };
const SIZE: [usize; 3] = [1, 500, 500];

fn within(mebibytes: u64) -> Gpu {
    open(GpuOptions::new().memory_budget(mebibytes << 20))
}

/// Two planes as 21, where the last 20 are each `share` of the second.
fn spread(pair: &Array, share: impl Fn(f64) -> f64) -> Array {
    let (first, second) = pair.values.split_at(pair.values.len() / 2);
    let second: Vec<_> = second.iter().copied().map(share).collect();
    Array::new([1, 21, 500, 500], [first, &second.repeat(20)].concat())
}

fn spread_logits(pair: &Array) -> Array {
    spread(pair, |logit| logit - 20f64.ln())
}

fn spread_gradient(pair: &Array) -> Array {
    spread(pair, |gradient| gradient / 20.0)
}

/// A problem of two labels, and the same one with the second label split into 20 equal ones. The
/// definition would take minutes on that.
fn two_and_twenty_one_labels(image: Array) -> [Inputs; 2] {
    let [logits, .., image, upstream] = inputs_for(&mut Random::new(1), image, 2);
    let inputs = |logits: Array, upstream: Array| {
        let labels = logits.shape[1];
        let mut compatibility = diagonal(labels, 1.0 - labels as f64);
        compatibility[[0, 0]] = -1.0;
        let [spatial, bilateral] = [0.5, 1.0].map(|weight| diagonal(labels, weight));
        [logits, spatial, bilateral, compatibility, image.clone(), upstream]
    };
    let many = inputs(spread_logits(&logits), spread_gradient(&upstream));
    [inputs(logits, upstream), many]
}

/// Noise has the most vertices that an image can have.
#[test]
#[ignore = "slow"]
fn crf_rnn_s_size_runs_forward_within_512_mib() {
    let ([few, many], gpu) = (two_and_twenty_one_labels(noise(SIZE)), within(512));
    let tensors: Vec<_> = many[..5].iter().map(|input| input.upload(&gpu)).collect();
    let output = CRF_RNN.apply(&tensors).unwrap();
    spread_logits(&CRF_RNN.define(&few[..5])[0]).assert_matches(&output, "output");
    println!("forward: peak of {} MiB", gpu.memory().peak >> 20);
}

#[test]
#[ignore = "slow"]
fn crf_rnn_s_size_trains_within_768_mib() {
    let [few, many] = two_and_twenty_one_labels(photo(&mut Random::new(2), SIZE));
    let gpu = within(768);
    let (want, got) = (CRF_RNN.define(&few), run(&gpu, CRF_RNN, &many));
    spread_logits(&want[0]).assert_matches(&got[0], "output");
    spread_gradient(&want[1]).assert_matches(&got[1], "grad_logits");
    for (want, got) in want.iter().zip(&got).skip(2) {
        // Only how the first label acts on itself is the same in both problems.
        let first = f64::from(got.to_vec::<f32>().unwrap()[0]);
        let mut corner = want.clone();
        corner.values[0] = first;
        want.assert_close(&corner, "a matrix's gradient");
    }
    println!("training: peak of {} MiB", gpu.memory().peak >> 20);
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
