//! Many threads on one device.

use inbounds::{Error, Tensor, ops};

use crate::catalogue::{Results, SMALL, Size, entry, faulty, samples};
use crate::support::{assert_refused, gpu, gpus, on_threads};

#[test]
fn sixteen_threads_with_different_shapes_get_the_bits_of_one() {
    let of_thread = |thread: usize| -> Vec<_> {
        let size = Size { images: 1 + thread % 2, side: 4 + thread / 2 };
        let mut samples: Vec<_> = samples(thread as u64, size).collect();
        samples.rotate_left(thread);
        samples
    };
    let all: Vec<_> = (0..16).map(of_thread).collect();
    let run = |thread: usize| -> Vec<_> {
        all[thread].iter().map(|sample| sample.run(gpu()).unwrap()).collect()
    };
    let together = on_threads(16, run);
    for (thread, together) in together.into_iter().enumerate() {
        for ((sample, alone), together) in all[thread].iter().zip(run(thread)).zip(together) {
            assert!(alone == together, "{}", sample.name);
        }
    }
}

#[test]
fn threads_share_weights_while_their_packed_copies_are_evicted() {
    let sample = entry("conv2d").sample(1, Size { images: 2, side: 17 });
    for gpu in gpus() {
        let (alone, inputs) = (sample.check(sample.run(gpu)), sample.upload(gpu).unwrap());
        on_threads(16, |thread| {
            for _ in 0..3 {
                let results = sample.call(gpu, &inputs).unwrap();
                if thread % 4 == 0 {
                    gpu.trim_memory().unwrap();
                }
                assert!(Results::read(&results).unwrap() == alone);
            }
        });
    }
}

#[test]
fn an_error_reaches_only_the_thread_that_caused_it() {
    let sample = entry("conv2d").sample(1, SMALL);
    let (alone, inputs) = (sample.check(sample.run(gpu())), sample.upload(gpu()).unwrap());
    let too_many = (gpu().memory().budget / 4 + 1) as usize;
    on_threads(16, |thread| {
        for _ in 0..10 {
            match thread % 4 {
                0 => assert_refused!(ops::add(&inputs[0], &inputs[1]), Shape, ["add"]),
                1 => {
                    let error = Tensor::zeros(gpu(), [too_many]).unwrap_err();
                    assert!(matches!(error, Error::Budget { .. } | Error::TooLarge { .. }));
                }
                2 => {
                    // The weight, its packed copies and the upstream gradient are everyone's.
                    let mut own = inputs.clone();
                    own[0] = faulty(gpu(), inputs[0].shape()).unwrap();
                    for result in sample.call(gpu(), &own).unwrap() {
                        assert_refused!(result.to_vec::<f32>(), InvalidData, ["row 0"]);
                    }
                }
                _ => gpu().synchronize().unwrap(),
            }
            assert!(Results::read(&sample.call(gpu(), &inputs).unwrap()).unwrap() == alone);
        }
    });
}
