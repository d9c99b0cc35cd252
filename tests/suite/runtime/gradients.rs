use inbounds::{GpuOptions, Tensor, ops};

use crate::support::{assert_refused, gpu, gpus, open};

#[test]
fn gradients_add_up_where_paths_meet_and_cross_devices() {
    let x = Tensor::full(gpu(), [1, 1], 2.0f32).unwrap().tracked();
    let unused = x.tracked();
    let twice = ops::add(&x, &x).unwrap();
    let five = ops::add(&ops::add(&twice, &twice).unwrap(), &x).unwrap();
    let loss = five.reshape([]).unwrap().to_gpu(gpus()[1]).unwrap();
    let gradients = loss.backward().unwrap();
    let gradient = gradients.get(&x).unwrap();
    assert_eq!((gradient.shape(), gradient.gpu()), (x.shape(), gpu()));
    assert_eq!(gradient.to_scalar::<f32>().unwrap(), 5.0);
    assert!(gradients.get(&unused).is_none());
    assert_refused!(loss.backward(), InvalidArgument, ["consumed"]);
    assert_refused!(x.detached().backward(), InvalidArgument, ["tracked"]);
}

#[test]
fn backward_frees_the_activations() {
    let gpu = open(GpuOptions::new());
    let x = Tensor::full(&gpu, [1024], 1.0f32).unwrap().tracked();
    let y = (0..10).fold(x.clone(), |y, _| ops::relu(&y).unwrap());
    assert_eq!(gpu.memory().in_use, 11 * 4096);
    let gradients = y.backward_with(&x).unwrap();
    assert_eq!(gpu.memory().in_use, 3 * 4096);
    assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>().unwrap(), [1.0; 1024]);
}

#[test]
fn a_long_chain_neither_overflows_the_stack_nor_loses_its_gradient() {
    let x = Tensor::full(gpu(), [1], 3.0f32).unwrap().tracked();
    let chain = || (0..100_000).fold(x.clone(), |y, _| y.reshape([1]).unwrap());
    drop(chain());
    let gradients = chain().backward().unwrap();
    assert_eq!(gradients.get(&x).unwrap().to_scalar::<f32>().unwrap(), 1.0);
}
