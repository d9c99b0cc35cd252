//! A rival for the tuned convolution: a kernel that computes one output per invocation.

use inbounds::{Tensor, internals};

use crate::layers::{Loaded, Pass};

/// The layer that it is written for.
pub const LAYER: &str = "3x3-256";

/// It is compiled exactly as the library's own kernels are.
pub fn run(loaded: &Loaded, pass: Pass) -> inbounds::Result<Tensor> {
    let Loaded { layer, input, weight, upstream } = loaded;
    let (direction, operands, like) = match pass {
        Pass::Forward => ("forward", [input, weight], upstream),
        Pass::InputGradient => ("input_gradient", [upstream, weight], input),
        Pass::WeightGradient => ("weight_gradient", [upstream, input], weight),
    };
    let source = include_str!("baseline.wgsl");
    let params = [
        ("channels", layer.input[1]),
        ("filters", layer.filters),
        ("side", layer.input[2]),
        ("taps", layer.kernel[0]),
    ];
    internals::run_baseline(source, direction, operands, like.shape(), &params)
}
