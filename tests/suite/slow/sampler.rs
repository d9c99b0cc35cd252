//! Sampling at the sizes of real networks. Most factors are zeros, so that the definition needs
//! only the others.

use inbounds::GpuOptions;

use crate::operators::sampler::definition::{Attention, DCN, Deformable};
use crate::operators::sampler::passes;
use crate::support::{Array, Random, open};

/// Every `step`th index along `axis`.
#[derive(Clone, Copy)]
struct Every {
    axis: usize,
    step: usize,
}

impl Every {
    fn marked(self, whole: &Array) -> impl Iterator<Item = (bool, f64)> {
        let inner: usize = whole.shape[self.axis + 1..].iter().product();
        let is_kept =
            move |at: usize| (at / inner % whole.shape[self.axis]).is_multiple_of(self.step);
        whole.values.iter().enumerate().map(move |(at, &value)| (is_kept(at), value))
    }

    fn of(self, whole: &Array) -> Array {
        let mut shape = whole.shape.clone();
        shape[self.axis] = shape[self.axis].div_ceil(self.step);
        Array::new(shape, self.marked(whole).filter(|own| own.0).map(|own| own.1).collect())
    }

    fn among_zeros(self, whole: &Array) -> Array {
        let values = self.marked(whole).map(|(is_kept, value)| if is_kept { value } else { 0.0 });
        Array::new(&whole.shape, values.collect())
    }
}

/// The first of `all`, each cut down in its own `ways`.
fn thinned(all: &[Array], ways: &[&[Every]]) -> Vec<Array> {
    let one = |(whole, ways): (&Array, &&[Every])| {
        ways.iter().fold(whole.clone(), |so_far, way| way.of(&so_far))
    };
    all.iter().zip(ways).map(one).collect()
}

fn assert_same(want: &[Array], got: &[Array]) {
    assert_eq!(want.len(), got.len());
    for (number, (want, got)) in want.iter().zip(got).enumerate() {
        want.assert_close(got, &format!("result {number}"));
    }
}

#[test]
#[ignore = "slow"]
fn deformable_detrs_encoder_fits_512_mib() {
    let gpu = open(GpuOptions::new().memory_budget(512 << 20));
    let attention = Attention(vec![[100, 167], [50, 84], [25, 42], [13, 21]]);
    let mut data = attention.data(&mut Random::new(1), [1, 22_223, 8, 4, 32]);
    // In f32 these are exact on every level, so that no sample falls on the other side of a kink.
    data[1] = data[1].map(|location| (location * 4096.0).round() / 4096.0);
    let queries = Every { axis: 1, step: 41 };
    data[3] = queries.among_zeros(&data[3]);

    let got = Vec::from_iter(passes(&gpu, &data, |t| attention.forward(t)).iter().map(Array::read));
    let want = attention.define(&thinned(&data, &[&[], &[queries], &[queries], &[queries]]));
    assert_same(&want, &thinned(&got, &[&[queries], &[], &[queries], &[queries]]));
}

#[test]
#[ignore = "slow"]
fn a_convolution_at_a_pyramids_finest_level_takes_less_memory_than_its_columns() {
    let (layer, map) = (Deformable { filters: 256, ..DCN }, [2, 256, 100, 168]);
    let gpu = open(GpuOptions::new().memory_budget(4 * 9 * map.iter().product::<usize>() as u64));
    let mut data = layer.data(&mut Random::new(2), map);
    let [channels, planes, filters] =
        [(1, 85), (1, 255), (0, 255)].map(|(axis, step)| Every { axis, step });
    (data[2], data[5]) = (channels.among_zeros(&data[2]), planes.among_zeros(&data[5]));

    let got = Vec::from_iter(passes(&gpu, &data, |t| layer.forward(t)).iter().map(Array::read));
    let inputs: [&[Every]; 5] = [&[channels], &[], &[channels, filters], &[], &[filters]];
    let output: [&[Every]; 1] = [&[planes]];
    let few = thinned(&data, &[&inputs[..], &output].concat());
    let want = Deformable { filters: 2, ..layer }.define(&few);
    assert_same(&want, &thinned(&got, &[&output[..], &inputs].concat()));
}
