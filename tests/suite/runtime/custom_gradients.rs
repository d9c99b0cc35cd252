//! Gradient rules for users' own kernels.

use inbounds::custom::{Kernel, with_gradient};
use inbounds::{Result, Tensor};

use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus};

const PRODUCT: &str = "
    @group(0) @binding(0) var<storage, read> a: array<f32>;
    @group(0) @binding(1) var<storage, read> b: array<f32>;
    @group(0) @binding(2) var<storage, read_write> output: array<f32>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x < arrayLength(&output) {
            output[id.x] = a[id.x] * b[id.x];
        }
    }
";

fn product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let kernel = Kernel::new(a.gpu(), "product", PRODUCT)?;
    let multiply = move |a: &Tensor, b: &Tensor| {
        let launch = kernel.launch(a.len().div_ceil(64)).input("a", a).input("b", b);
        launch.output("output", a.shape()).run().map(|[output]| output)
    };
    let saved = [a.detached(), b.detached()];
    with_gradient(multiply(a, b)?, [a, b], move |gradient, [of_a, of_b]| {
        Ok([
            of_a.then(|| multiply(gradient, &saved[1])).transpose()?,
            of_b.then(|| multiply(gradient, &saved[0])).transpose()?,
        ])
    })
}

#[test]
fn gradients_flow_through_a_kernel_with_a_rule() {
    let inputs = [1, 2].map(|seed| Random::new(seed).array([3, 25]));
    let define = |x: &[Array]| x[0].zip(&x[1], |a, b| a * b);
    check_gradients("product", &inputs, define, |x| product(&x[0], &x[1]));
}

#[test]
fn what_a_rule_returns_is_checked() -> Result<()> {
    let (constant, x) = (Tensor::zeros(gpu(), [1])?, Tensor::zeros(gpu(), [2])?.tracked());
    let backward = |share: Option<Tensor>| {
        let output = with_gradient(constant.clone(), [&constant, &x], |_, wanted| {
            assert_eq!(wanted, [false, true]);
            Ok([None, share])
        });
        output?.backward()
    };
    assert!(!backward(Some(x.clone()))?.get(&x).unwrap().is_tracked());
    assert_refused!(backward(None), InvalidArgument, ["no gradient for input 1"]);
    assert_refused!(backward(Some(constant.clone())), Shape, ["[1]", "[2]", "input 1"]);
    assert_refused!(backward(Some(Tensor::full(gpu(), [2], 1)?)), DType, ["i32"]);
    assert_refused!(backward(Some(Tensor::zeros(gpus()[1], [2])?)), WrongDevice, ["device"]);
    assert!(!with_gradient(x.clone(), [&constant], |_, _| unreachable!())?.is_tracked());
    Ok(())
}

#[test]
fn a_rule_can_return_an_error_of_its_own() {
    #[derive(Debug, PartialEq, thiserror::Error)]
    #[error("the slope at {0} is not defined")]
    struct Kink(i32);

    let x = Tensor::full(gpu(), [1], 2.0f32).unwrap().tracked();
    let rule = |_: &Tensor, _| Err(inbounds::Error::custom(Kink(2)));
    let error =
        inbounds::custom::with_gradient(x.detached(), [&x], rule).unwrap().backward().unwrap_err();
    assert_eq!(error.to_string(), "the slope at 2 is not defined");
    assert!(error == error.clone() && error != inbounds::Error::custom(Kink(2)));
    let inbounds::Error::Custom { error, .. } = error else { panic!("{error:?}") };
    assert_eq!(error.downcast_ref(), Some(&Kink(2)));
    assert_eq!(x.backward().unwrap().get(&x).unwrap().to_scalar::<f32>().unwrap(), 1.0);
}
