//! A fault that the device finds reaches every result that depends on it, and no other.

use inbounds::ops::{self, Conv2d};
use inbounds::{Error, Result, Tensor};

use crate::catalogue::{Results, SMALL, Size, faulty, samples};
use crate::support::{assert_refused, gpu, gpus};

fn is_faulty<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::InvalidData { op: "roi_align_backward", .. }))
}

#[test]
fn a_fault_in_any_input_of_any_operator_is_reported_even_for_an_empty_batch() {
    for sample in [2, 0].into_iter().flat_map(|images| samples(1, Size { images, ..SMALL })) {
        let sound = sample.upload(gpu()).unwrap();
        for index in 0..sound.len() {
            let (mut inputs, what) = (sound.clone(), format!("input {index} of {}", sample.name));
            inputs[index] = faulty(gpu(), sound[index].shape()).unwrap();
            let results = match sample.call(gpu(), &inputs) {
                // An operator that waits reports it at once.
                Err(error) if is_faulty(Err::<(), _>(error.clone())) => continue,
                results => results.unwrap(),
            };
            let found: Vec<_> = results.chunks(1).map(Results::read).map(is_faulty).collect();
            let is_upstream = sample.tracked > 0 && index == sound.len() - 1;
            match sample.tracked {
                0 => assert!(found.contains(&true), "{what}"),
                _ => assert!(found[0] != is_upstream && !found[1..].contains(&false), "{what}"),
            }
        }
        sample.check(Results::read(&sample.call(gpu(), &sound).unwrap()));
    }
}

#[test]
fn a_sum_of_nothing_still_reports_a_fault() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let faulty = |shape: &[usize]| faulty(gpu(), shape).unwrap();
    let (image, weight) = ([1, 0, 3, 3], [2, 0, 1, 1]);
    for result in [
        ops::conv2d(&faulty(&image), &zeros(&weight), None, Conv2d::new()),
        ops::conv2d(&zeros(&image), &faulty(&weight), None, Conv2d::new()),
        ops::conv2d_backward_bias(&faulty(&[2, 3, 0, 4])),
        ops::linear(&faulty(&[2, 0]), &zeros(&[3, 0]), None),
    ] {
        let result = result.unwrap();
        assert!(!result.is_empty() && is_faulty(result.to_vec::<f32>()), "{result:?}");
    }
}

#[test]
fn every_way_to_read_or_move_a_tensor_reports_its_fault() {
    let [here, there] = gpus();
    for len in [0, 1, 3000] {
        let tensor = faulty(here, &[len]).unwrap().reshape([1, len]).unwrap();
        assert_refused!(tensor.start_read::<f32>().unwrap().wait(), InvalidData, ["row 0"]);
        assert!(is_faulty(tensor.is_ready()) && is_faulty(tensor.to_gpu(there)));
        assert!(is_faulty(tensor.tracked().detached().to_vec::<f32>()));
        assert!(len != 1 || is_faulty(tensor.to_scalar::<f32>()));
    }
    here.synchronize().unwrap();
}

#[test]
fn packed_weights_keep_their_weight_s_fault_and_take_on_no_other() {
    let (image, weight) = ([1, 3, 5, 5], [4, 3, 3, 3]);
    let sound = [image, weight].map(|shape| Tensor::full(gpu(), shape, 1.0f32).unwrap());
    let bad = [image, weight].map(|shape| faulty(gpu(), &shape).unwrap());
    let conv = |image, weight| ops::conv2d(image, weight, None, Conv2d::new())?.to_vec::<f32>();
    for _first_and_cached in 0..2 {
        assert!(is_faulty(conv(&sound[0], &bad[1])) && is_faulty(conv(&bad[0], &sound[1])));
        assert_eq!(conv(&sound[0], &sound[1]).unwrap(), [27.0; 36]);
    }
}
