//! Printing tensors.

use inbounds::{Gpu, GpuOptions, Result, Tensor, internals};

use crate::catalogue::faulty;
use crate::support::{gpu, gpus, open};

/// The integers from 0, so that each element shows where it came from.
fn counting(gpu: &Gpu, shape: &[usize]) -> Tensor {
    Tensor::from_slice(gpu, shape, &Vec::from_iter(0..shape.iter().product::<usize>() as i32))
        .unwrap()
}

#[test]
fn small_tensors_show_every_value() -> Result<()> {
    assert_eq!(counting(gpu(), &[]).to_string(), "0");
    assert_eq!(counting(gpu(), &[2, 2, 1]).to_string(), "[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
    assert_eq!(counting(gpu(), &[1000]).to_string().matches(',').count(), 999);
    assert_eq!(counting(gpu(), &[3, 0]).to_string(), "[] Tensor([3, 0], i32)");
    let floats = Tensor::from_slice(gpu(), [4], &[0.126, f32::NAN, f32::NEG_INFINITY, 1e-9])?;
    assert_eq!(floats.tracked().to_string(), "[0.126,   NaN,  -inf,  1e-9]");
    assert_eq!(format!("{floats:5.2}"), "[ 0.13,   NaN,  -inf,  0.00]");
    assert!(format!("{floats:.65535}").starts_with("[0.1260"));
    Ok(())
}

#[test]
fn large_tensors_show_the_ends_of_each_axis() {
    for gpu in gpus() {
        assert_eq!(
            counting(gpu, &[2, 4000]).to_string(),
            "[[   0,    1,    2, ..., 3997, 3998, 3999],\n \
              [4000, 4001, 4002, ..., 7997, 7998, 7999]]\n\
             Tensor([2, 4000], i32)"
        );
    }
    assert_eq!(
        counting(gpu(), &[1001, 1]).to_string().split_whitespace().collect::<String>(),
        "[[0],[1],[2],...,[998],[999],[1000]]Tensor([1001,1],i32)"
    );
    let text = counting(gpu(), &[4; 8]).to_string();
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|word| !word.is_empty());
    assert_eq!(numbers.take_while(|&number| number != "65535").count(), 255);
}

#[test]
fn only_what_is_shown_is_read_back() -> Result<()> {
    let gpu = open(GpuOptions::new());
    let large = Tensor::full(&gpu, [1 << 20], 1.0f32)?;
    gpu.synchronize()?;
    let before = gpu.memory().peak;
    assert!(large.to_string().starts_with("[1.0, 1.0, 1.0, ..., 1.0"));
    assert!(gpu.memory().peak - before < 1 << 20, "{before} and then {:?}", gpu.memory());
    Ok(())
}

#[test]
fn a_fault_is_shown_in_place_of_the_values() -> Result<()> {
    for len in [2, 2000] {
        let text = faulty(gpu(), &[len])?.to_string();
        assert!(text.starts_with(&format!("Tensor([{len}], f32) cannot be read: roi")), "{text}");
    }
    let gpu = open(GpuOptions::new());
    let tensors = [2, 2000].map(|len| counting(&gpu, &[len]));
    internals::lose_device(&gpu);
    for text in tensors.map(|tensor| tensor.to_string()) {
        assert!(text.contains("the device was lost"), "{text}");
    }
    Ok(())
}
