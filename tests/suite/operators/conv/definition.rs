//! Convolution and its gradients by the textbook, in f64.

use inbounds::ops::{self, Conv2d, ConvTranspose2d};
use inbounds::{Gpu, Tensor};

use crate::support::{Array, Random, indices};

/// A convolution's sizes. Channels are counted per group.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub images: usize,
    pub groups: usize,
    pub channels: usize,
    pub filters: usize,
    pub size: [usize; 2],
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub padding: [usize; 4],
    /// Makes it a transposed convolution.
    pub output_padding: Option<[usize; 2]>,
}

pub const LAYER: Layer = Layer {
    images: 1,
    groups: 1,
    channels: 1,
    filters: 1,
    size: [1, 1],
    kernel: [1, 1],
    stride: [1, 1],
    dilation: [1, 1],
    padding: [0; 4],
    output_padding: None,
};

/// A layer with random data, and the right results.
pub struct Case {
    pub layer: Layer,
    /// The input, the weight and the bias.
    pub inputs: [Array; 3],
    pub upstream: Array,
    pub output: Array,
    pub gradients: [Array; 3],
}

impl Layer {
    /// `None` if the sizes leave no output.
    pub fn output_size(&self) -> Option<[usize; 2]> {
        let along = |axis: usize| {
            let reach = (self.kernel[axis] - 1) * self.dilation[axis] + 1;
            let padding = self.padding[axis] + self.padding[axis + 2];
            match self.output_padding {
                None => {
                    Some((self.size[axis] + padding).checked_sub(reach)? / self.stride[axis] + 1)
                }
                Some(extra) => {
                    let whole = (self.size[axis] - 1) * self.stride[axis] + reach + extra[axis];
                    whole.checked_sub(padding).filter(|&cells| cells > 0)
                }
            }
        };
        Some([along(0)?, along(1)?])
    }

    pub fn options(&self) -> Conv2d<'static> {
        Conv2d::new()
            .stride(self.stride)
            .dilation(self.dilation)
            .padding(self.padding)
            .groups(self.groups)
    }

    pub fn transposed_options(&self) -> Option<ConvTranspose2d> {
        let options = ConvTranspose2d::new().stride(self.stride).dilation(self.dilation);
        Some(options.padding(self.padding).groups(self.groups).output_padding(self.output_padding?))
    }

    pub fn apply(&self, [input, weight, bias]: &[Tensor; 3]) -> inbounds::Result<Tensor> {
        match self.transposed_options() {
            None => ops::conv2d(input, weight, Some(bias), self.options()),
            Some(options) => ops::conv_transpose2d(input, weight, Some(bias), options),
        }
    }

    /// A random input, weight, bias and upstream gradient.
    pub fn data(self, seed: u64) -> [Array; 4] {
        let Self { images, groups, channels, filters, size, kernel, .. } = self;
        let (mut random, out) = (Random::new(seed), self.output_size().unwrap());
        let transposed = self.output_padding.is_some();
        let [a, b] = if transposed { [channels, filters] } else { [filters, channels] };
        [
            random.array([images, groups * channels, size[0], size[1]]),
            random.array([groups * a, b, kernel[0], kernel[1]]),
            random.array([groups * filters]),
            random.array([images, groups * filters, out[0], out[1]]),
        ]
    }

    pub fn with_data(self, seed: u64) -> Case {
        self.with(self.data(seed))
    }

    pub fn with(self, [input, weight, bias, upstream]: [Array; 4]) -> Case {
        let Self { images, groups, channels, filters, size, kernel, .. } = self;
        let (transposed, out) = (self.output_padding.is_some(), self.output_size().unwrap());

        let mut output = Array::zeros(&upstream.shape);
        let [mut of_input, mut of_weight, mut of_bias] =
            [&input, &weight, &bias].map(|array| Array::zeros(&array.shape));
        for at in indices(upstream.dims::<4>()) {
            output[at] = bias[[at[1]]];
            of_bias[[at[1]]] += upstream[at];
        }
        // Each tap at each position of the kernel joins one input cell to one output cell.
        let (positions, reached) = if transposed { (size, out) } else { (out, size) };
        for [y, x, r, s] in indices([positions[0], positions[1], kernel[0], kernel[1]]) {
            let cell = |axis: usize, position: usize, tap: usize| {
                let padded = position * self.stride[axis] + tap * self.dilation[axis];
                padded.checked_sub(self.padding[axis]).filter(|&cell| cell < reached[axis])
            };
            let (Some(row), Some(column)) = (cell(0, y, r), cell(1, x, s)) else { continue };
            let [from, to] =
                if transposed { [[y, x], [row, column]] } else { [[row, column], [y, x]] };
            for [n, g, k, c] in indices([images, groups, filters, channels]) {
                let i = ((n * groups + g) * channels + c) * size[0] * size[1]
                    + from[0] * size[1]
                    + from[1];
                let o = ((n * groups + g) * filters + k) * out[0] * out[1] + to[0] * out[1] + to[1];
                let pair = if transposed { c * filters + k } else { k * channels + c };
                let w = ((g * filters * channels + pair) * kernel[0] + r) * kernel[1] + s;
                output.values[o] += weight.values[w] * input.values[i];
                of_input.values[i] += weight.values[w] * upstream.values[o];
                of_weight.values[w] += input.values[i] * upstream.values[o];
            }
        }
        Case {
            layer: self,
            inputs: [input, weight, bias],
            upstream,
            output,
            gradients: [of_input, of_weight, of_bias],
        }
    }
}

impl Case {
    /// Checks the output and all three gradients.
    #[track_caller]
    pub fn check(&self, gpu: &Gpu, method: &str) {
        let what = |name: &str| format!("{name} of {:?} by {method}", self.layer);
        let inputs = self.inputs.each_ref().map(|array| array.upload(gpu).tracked());
        let output =
            self.layer.apply(&inputs).unwrap_or_else(|e| panic!("{}: {e}", what("output")));
        self.output.assert_matches(&output, &what("output"));
        let gradients = output.backward_with(&self.upstream.upload(gpu));
        let gradients = gradients.unwrap_or_else(|e| panic!("{}: {e}", what("gradients")));
        for (index, name) in ["grad_input", "grad_weight", "grad_bias"].into_iter().enumerate() {
            self.gradients[index]
                .assert_matches(gradients.get(&inputs[index]).unwrap(), &what(name));
        }
    }
}
