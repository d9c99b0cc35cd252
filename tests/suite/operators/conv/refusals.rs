use inbounds::ops::{self, Activation, Conv2d, ConvTranspose2d};
use inbounds::{Result, Tensor};

use crate::support::{assert_refused, gpu, gpus};

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::zeros(gpu(), shape).unwrap()
}

fn conv(input: &[usize], weight: &[usize], options: Conv2d<'_>) -> Result<Tensor> {
    ops::conv2d(&zeros(input), &zeros(weight), None, options)
}

#[test]
fn conv2d_names_what_is_wrong() {
    let (input, weight, plain) = ([1, 4, 8, 8], [6, 4, 3, 3], Conv2d::new());
    assert_refused!(
        conv(&input, &[6, 32, 3, 3], plain),
        Shape,
        ["conv2d", "[6, 32, 3, 3] expects 32", "has 4"]
    );
    assert_refused!(conv(&[4, 8, 8], &weight, plain), Shape, ["[4, 8, 8]", "[N, C, H, W]"]);
    assert_refused!(conv(&input, &[6, 4, 0, 3], plain), Shape, ["at least one row"]);
    assert_refused!(conv(&input, &weight, plain.dilation(4)), Shape, ["[9, 9]", "more padding"]);
    assert_refused!(conv(&input, &[6, 1, 3, 3], plain.groups(4)), Shape, ["groups 4", "6 filters"]);
    assert_refused!(
        conv(&input, &weight, plain.stride([0, 1])),
        InvalidArgument,
        ["stride", "[0, 1]"]
    );
    assert_refused!(conv(&input, &weight, plain.dilation(0)), InvalidArgument, ["dilation"]);
    assert_refused!(conv(&input, &weight, plain.groups(0)), InvalidArgument, ["groups is 0"]);
    for huge in [1 << 20, (1 << 31) - 1, usize::MAX] {
        assert_refused!(conv(&input, &weight, plain.padding(huge)), TooLarge, ["conv2d", "limit"]);
    }
    assert_refused!(conv(&input, &weight, plain.stride(usize::MAX)), TooLarge, ["stride"]);
    assert_refused!(
        conv(&input, &weight, plain.residual(&zeros(&input))),
        Shape,
        ["residual", "[1, 6, 6, 6]"]
    );

    let (input, weight) = (zeros(&input), zeros(&weight));
    assert_refused!(
        ops::conv2d(&input, &weight, Some(&zeros(&[5])), plain),
        Shape,
        ["bias", "[5]", "[6]"]
    );
    let elsewhere = weight.to_gpu(gpus()[1]).unwrap();
    assert_refused!(
        ops::conv2d(&input, &elsewhere, None, plain),
        WrongDevice,
        ["weight", "to_gpu"]
    );
    let integers = Tensor::full(gpu(), input.shape(), 1).unwrap();
    assert_refused!(ops::conv2d(&integers, &weight, None, plain), DType, ["input", "i32"]);

    let gradient = ops::conv2d(&input, &weight, None, plain).unwrap();
    assert_refused!(
        ops::conv2d_backward_input(&gradient, &weight, [1, 4, 9, 8], plain),
        Shape,
        ["grad_output"]
    );
    let fused = plain.activation(Activation::Relu);
    assert_refused!(
        ops::conv2d_backward_weight(&gradient, &input, weight.shape(), fused),
        InvalidArgument,
        ["activation"]
    );
    assert_eq!(gradient.to_vec::<f32>().unwrap(), [0.0; 216]);
}

#[test]
fn conv_transpose2d_names_what_is_wrong() {
    let transposed = |input: &[usize], options| {
        ops::conv_transpose2d(&zeros(input), &zeros(&[4, 2, 3, 3]), None, options)
    };
    let plain = ConvTranspose2d::new();
    assert_refused!(
        transposed(&[1, 3, 5, 5], plain),
        Shape,
        ["conv_transpose2d", "expects 4", "has 3"]
    );
    assert_refused!(transposed(&[1, 4, 5, 5], plain.groups(3)), Shape, ["groups 3"]);
    assert_refused!(transposed(&[1, 4, 0, 5], plain), Shape, ["at least one row"]);
    assert_refused!(transposed(&[1, 4, 5, 5], plain.padding(4)), Shape, ["crops all"]);
    assert_refused!(transposed(&[1, 4, 5, 5], plain.stride(1 << 30)), TooLarge, ["limit"]);
    assert_refused!(
        transposed(&[1, 4, 5, 5], plain.output_padding(usize::MAX)),
        TooLarge,
        ["limit"]
    );
}
