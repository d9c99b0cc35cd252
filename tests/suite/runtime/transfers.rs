//! Moving data to and from the host.

use inbounds::{DType, GpuOptions, Tensor, internals, ops};

use crate::support::{assert_refused, gpu, gpus, open};

#[test]
fn a_tensor_is_read_into_a_slice_of_its_own_length() {
    let values: Vec<_> = (0..7001).collect();
    for gpu in gpus() {
        let (tensor, mut into) = (Tensor::from_slice(gpu, [7001], &values).unwrap(), vec![0; 7001]);
        tensor.read_into(&mut into).unwrap();
        assert_eq!(into, values);
        into.fill(0);
        tensor.start_read().unwrap().wait_into(&mut into).unwrap();
        assert_eq!(into, values);
    }
    let tensor = Tensor::zeros(gpu(), [3]).unwrap();
    assert_refused!(tensor.read_into(&mut [0.0f32; 4]), Shape, ["3 elements", "holds 4"]);
    assert_refused!(tensor.read_into(&mut [0; 3]), DType, ["holds f32"]);
    assert_refused!(tensor.start_read().unwrap().wait_into(&mut [0.0f32]), Shape, ["holds 1"]);
}

#[test]
fn bytes_of_any_number_are_widened_on_the_device() {
    for (gpu, len) in gpus().into_iter().flat_map(|gpu| [0, 1, 6, 50_003].map(|len| (gpu, len))) {
        let bytes: Vec<_> = (0..len).map(|index| (index * 37 % 256) as u8).collect();
        let tensor = |dtype| Tensor::from_u8(gpu, [len], &bytes, dtype).unwrap();
        let floats = tensor(DType::F32).to_vec::<f32>().unwrap();
        let integers = tensor(DType::I32).to_vec::<i32>().unwrap();
        assert!(floats.into_iter().eq(bytes.iter().map(|&byte| f32::from(byte))));
        assert!(integers.into_iter().eq(bytes.iter().map(|&byte| i32::from(byte))));
    }
    assert_refused!(Tensor::from_u8(gpu(), [2], &[1], DType::F32), Shape, ["needs 2 values"]);
}

#[test]
fn staging_is_reused_and_a_large_read_is_one_submission() {
    let gpu = open(GpuOptions::new().check(false));
    let mut values: Vec<_> = (0..5 << 20).collect();
    let mut counts = Vec::new();
    for round in 0..3 {
        values[round] = -1;
        let tensor = Tensor::from_slice(&gpu, [values.len()], &values).unwrap();
        gpu.synchronize().unwrap();
        let before = internals::submissions(&gpu);
        assert!(tensor.to_vec::<i32>().unwrap() == values);
        assert_eq!(internals::submissions(&gpu), before + 1);
        counts.push(internals::counts(&gpu).buffers);
    }
    assert_eq!(counts, [counts[0]; 3]);
}

#[test]
fn uploads_between_launches_end_a_batch_after_eight_passes() {
    let gpu = open(GpuOptions::new().check(false));
    let number = |value: i32| Tensor::from_slice(&gpu, [1], &[value]).unwrap();
    for (passes, submissions) in [(8, 1), (9, 2), (100, 13)] {
        let (mut sum, before) = (number(0), internals::submissions(&gpu));
        for term in (1..=passes).map(number) {
            sum = ops::add(&ops::add(&sum, &term).unwrap(), &term).unwrap();
        }
        assert_eq!(sum.to_scalar::<i32>().unwrap(), passes * (passes + 1));
        assert_eq!(internals::submissions(&gpu) - before, submissions);
    }
}
