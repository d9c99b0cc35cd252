//! Gradients by central differences of a definition in f64.

use inbounds::{Gpu, Result, Tensor};

use super::{Array, Random, gpus};

/// Small enough that random data seldom has a kink within it, and large enough for f64.
const STEP: f64 = 1e-7;
/// Of a larger input, only this many random elements are checked.
const MOST_CHECKED: usize = 256;

type Definition<'a> = &'a dyn Fn(&[Array]) -> Array;

/// The slope of `define(inputs) · upstream` in one element of one input.
fn slope(inputs: &mut [Array], at: [usize; 2], upstream: &Array, define: Definition<'_>) -> f64 {
    let [input, element] = at;
    let centre = inputs[input].values[element];
    let [above, below] = [STEP, -STEP].map(|step| {
        inputs[input].values[element] = centre + step;
        define(inputs)
    });
    inputs[input].values[element] = centre;
    let changes =
        above.zip(&below, |above, below| if above == below { 0.0 } else { above - below });
    changes.zip(upstream, |change, weight| change * weight).values.iter().sum::<f64>()
        / (2.0 * STEP)
}

/// Asserts on each device that `forward` matches `define`, and that under a random upstream
/// gradient, the gradient of every input matches the central differences of `define`.
#[track_caller]
pub fn check_gradients(
    what: &str,
    inputs: &[Array],
    define: impl Fn(&[Array]) -> Array,
    forward: impl Fn(&[Tensor]) -> Result<Tensor>,
) {
    check_slopes(what, inputs, define, |gpu| {
        let tensors: Vec<_> = inputs.iter().map(|input| input.upload(gpu).tracked()).collect();
        Ok((forward(&tensors)?, tensors))
    });
}

/// As [`check_gradients`], where `forward` gives its result and the tensors that it made of
/// `inputs`. Those that are not tracked are left out.
#[track_caller]
pub fn check_slopes(
    what: &str,
    inputs: &[Array],
    define: impl Fn(&[Array]) -> Array,
    forward: impl Fn(&Gpu) -> Result<(Tensor, Vec<Tensor>)>,
) {
    let (output, mut random, mut moved) = (define(inputs), Random::new(0xd1ff), inputs.to_vec());
    let upstream = random.array(&output.shape);
    let slopes_of = |(index, input): (usize, &Array)| {
        let len = input.values.len();
        let pick = |at| if len <= MOST_CHECKED { at } else { random.pick(0..len) };
        let elements: Vec<_> = (0..len.min(MOST_CHECKED)).map(pick).collect();
        let slopes = elements.iter().map(|&at| slope(&mut moved, [index, at], &upstream, &define));
        (Array::new([elements.len()], slopes.collect()), elements)
    };
    let expected: Vec<_> = inputs.iter().enumerate().map(slopes_of).collect();

    for gpu in gpus() {
        let (result, tensors) = forward(gpu).unwrap_or_else(|error| panic!("{what}: {error}"));
        output.assert_matches(&result, what);
        let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
        for (index, (tensor, (slopes, elements))) in tensors.iter().zip(&expected).enumerate() {
            if !tensor.is_tracked() {
                continue;
            }
            let what = format!("{what}: the gradient of input {index}");
            let got =
                Array::read(gradients.get(tensor).unwrap_or_else(|| panic!("{what} is missing")));
            assert_eq!(got.shape, tensor.shape(), "{what}");
            let picked = elements.iter().map(|&at| got.values[at]).collect();
            slopes.assert_close(&Array::new([elements.len()], picked), &what);
        }
    }
}
