//! Sampling at the sizes of real networks.

use inbounds::GpuOptions;

use crate::operators::sampler::definition::{Attention, DCN, Deformable};
use crate::operators::sampler::{check, passes};
use crate::support::{Array, Random, open};

#[test]
#[ignore = "slow"]
fn deformable_detrs_encoder_fits_512_mib() {
    let gpu = open(GpuOptions::new().memory_budget(512 << 20));
    let attention = Attention(vec![[100, 167], [50, 84], [25, 42], [13, 21]]);
    let mut data = attention.data(&mut Random::new(1), [1, 22_223, 8, 4, 32]);
    // In f32 these are exact on every level, so that no sample falls on the other side of a kink.
    data[1] = data[1].map(|location| (location * 4096.0).round() / 4096.0);
    check(&[&gpu], &data, &attention.define(&data), |t| attention.forward(t));
}

#[test]
#[ignore = "slow"]
fn a_convolution_at_a_pyramids_finest_level_takes_less_memory_than_its_columns() {
    let (layer, map) = (Deformable { filters: 256, ..DCN }, [2, 256, 100, 168]);
    let gpu = open(GpuOptions::new().memory_budget(4 * 9 * map.iter().product::<usize>() as u64));
    let mut data = layer.data(&mut Random::new(2), map);
    // One filter has a gradient, so that the definition needs no other.
    let (pixels, terms) = (100 * 168, 256 * 9);
    let is_first = |at: usize| (at / pixels).is_multiple_of(256);
    (data[5].values.iter_mut().enumerate()).for_each(|(at, own)| *own *= f64::from(is_first(at)));
    let got = passes(&gpu, &data, |t| layer.forward(t));

    let first_planes = |whole: &Array| {
        let kept = whole.values.iter().enumerate().filter(|&(at, _)| is_first(at));
        Array::new([2, 1, 100, 168], kept.map(|(_, &own)| own).collect())
    };
    let first_filter = |whole: &Array| Array::new([1, 256, 3, 3], whole.values[..terms].to_vec());
    (data[2], data[5]) = (first_filter(&data[2]), first_planes(&data[5]));
    data[4] = Array::new([1], data[4].values[..1].to_vec());
    let want = Deformable { filters: 1, ..layer }.define(&data);
    want[0].assert_close(&first_planes(&Array::read(&got[0])), "the output");
    want[3].assert_close(&first_filter(&Array::read(&got[3])), "the weight's gradient");
    [1, 2, 4].into_iter().for_each(|at| want[at].assert_matches(&got[at], &format!("result {at}")));
}
