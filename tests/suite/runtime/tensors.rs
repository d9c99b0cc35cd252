use inbounds::{Gpu, GpuOptions, Tensor, internals, ops};

use crate::support::{assert_refused, gpu, gpus, open};

#[test]
fn handles_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync + Clone>(value: T) -> T {
        std::thread::scope(|scope| scope.spawn(|| value.clone()).join().unwrap())
    }
    assert_eq!(&shareable::<Gpu>(gpu().clone()), gpu());
    let tensor = shareable(Tensor::full(gpu(), [], 7).unwrap());
    assert_eq!(tensor.to_scalar::<i32>().unwrap(), 7);
}

#[test]
fn every_bit_survives_a_round_trip_across_buffers() {
    for len in [0, 1, 2559, 2560, 2561, 10_007] {
        let values: Vec<i32> = (0..len).map(|i: i32| i.wrapping_mul(-1_640_531_527)).collect();
        for gpu in gpus() {
            let tensor = Tensor::from_slice(gpu, [values.len()], &values).unwrap();
            assert_eq!(tensor.to_vec::<i32>().unwrap(), values);
            assert_eq!(tensor.start_read::<i32>().unwrap().wait().unwrap(), values);
            assert!(tensor.is_ready().unwrap());
        }
    }
}

#[test]
fn bad_shapes_and_types_are_refused() {
    assert_refused!(Tensor::from_slice(gpu(), [2, 3], &[0f32; 5]), Shape, ["[2, 3]", "6", "5"]);
    assert_refused!(Tensor::zeros(gpu(), [usize::MAX, 2]), TooLarge, ["limit"]);
    assert_refused!(Tensor::zeros(gpu(), [0, 1 << 20, 1 << 20]), TooLarge, ["limit"]);
    assert_refused!(Tensor::zeros(gpu(), [1; 9]), TooLarge, ["9 dimensions"]);
    let tensor = Tensor::zeros(gpu(), [2, 3]).unwrap();
    assert_refused!(tensor.reshape([4]), Shape, ["[2, 3]", "[4]"]);
    assert_refused!(tensor.to_vec::<i32>(), DType, ["f32", "i32"]);
    assert_refused!(tensor.to_scalar::<f32>(), Shape, ["to_vec"]);
    assert_eq!(tensor.to_vec::<f32>().unwrap(), [0.0; 6]);
}

#[test]
fn an_upload_into_a_recycled_buffer_does_not_overtake_its_last_reader() {
    let gpu = open(GpuOptions::new());
    let doubled = |value: f32| {
        let input = Tensor::from_slice(&gpu, [100], &[value; 100]).unwrap();
        ops::add(&input, &input).unwrap()
    };
    let results = [1.0, 2.0, 3.0].map(doubled);
    assert_eq!(results.map(|sum| sum.to_vec::<f32>().unwrap()[99]), [2.0, 4.0, 6.0]);
}

#[test]
fn buffers_are_pooled_and_submissions_batched() {
    let gpu = open(GpuOptions::new().check(false));
    let one = Tensor::full(&gpu, [1024], 1.0f32).unwrap();
    let sum = (0..200).fold(one.clone(), |sum, _| ops::add(&sum, &one).unwrap());
    let memory = gpu.memory();
    assert_eq!((memory.in_use, memory.pooled, memory.peak), (2 * 4096, 4096, 3 * 4096));
    assert_eq!(sum.to_vec::<f32>().unwrap(), [201.0; 1024]);
    assert!(internals::submissions(&gpu) <= 5);
}
