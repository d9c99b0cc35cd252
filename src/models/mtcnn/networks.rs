//! P-Net, R-Net and O-Net.

use std::path::Path;

use self::Step::{Conv, Dense, Pool};
use super::caffe::Model;
use crate::ops::{self, Conv2d, Pool2d};
use crate::{Error, Gpu, Result, Tensor};

/// The networks expect each value of a pixel as `(value - MEAN) / DEVIATION`.
const MEAN: f32 = 127.5;
const DEVIATION: f32 = 128.0;

/// A hidden layer. Those with weights end in a PReLU.
#[derive(Clone, Copy)]
pub enum Step {
    /// Output channels, and the kernel's side.
    Conv(usize, usize),
    /// Outputs, and the side of the planes that are flattened for it.
    Dense(usize, usize),
    /// The window's side. The stride is 2.
    Pool(usize),
}

pub struct Design {
    pub file: &'static str,
    pub steps: &'static [Step],
    /// The outputs of each head: the two classes, the box's offsets, and perhaps the landmarks.
    pub heads: &'static [usize],
}

pub const P_NET: Design = Design {
    file: "det1.caffemodel",
    steps: &[Conv(10, 3), Pool(2), Conv(16, 3), Conv(32, 3)],
    heads: &[2, 4],
};

pub const R_NET: Design = Design {
    file: "det2.caffemodel",
    steps: &[Conv(28, 3), Pool(3), Conv(48, 3), Pool(3), Conv(64, 2), Dense(128, 3)],
    heads: &[2, 4],
};

pub const O_NET: Design = Design {
    file: "det3.caffemodel",
    steps: &[
        Conv(32, 3),
        Pool(3),
        Conv(64, 3),
        Pool(3),
        Conv(64, 3),
        Pool(2),
        Conv(128, 2),
        Dense(256, 3),
    ],
    heads: &[2, 4, 10],
};

/// A convolution, or a linear layer if its weight has two dimensions.
struct Affine {
    weight: Tensor,
    bias: Tensor,
}

enum Layer {
    Hidden { affine: Affine, slopes: Tensor },
    Pool(Pool2d),
}

pub struct Network {
    layers: Vec<Layer>,
    heads: Vec<Affine>,
}

impl Affine {
    /// Loads a layer over `inputs` planes of `side` by `side`.
    fn load(
        gpu: &Gpu,
        model: &Model,
        name: &str,
        [outputs, inputs, side]: [usize; 3],
        is_dense: bool,
    ) -> anyhow::Result<Self> {
        let area = side * side;
        let shape =
            if is_dense { vec![outputs, inputs * area] } else { vec![outputs, inputs, side, side] };
        let stored = model.blob(name, 0, &shape)?;
        let mut bias = model.blob(name, 1, &[outputs])?.to_vec();
        // They were trained on transposed images. Transposing the weights spares us that.
        let mirrored = |at: usize| at / area * area + at % side * side + at % area / side;
        let mut weight: Vec<_> = (0..stored.len()).map(|at| stored[mirrored(at)]).collect();
        // The first layer takes on the normalisation, so that the zeros around a crop are black.
        if name == "conv1" {
            weight.iter_mut().for_each(|value| *value /= DEVIATION);
            for (bias, filter) in bias.iter_mut().zip(weight.chunks(inputs * area)) {
                *bias -= MEAN * filter.iter().sum::<f32>();
            }
        }
        let weight = Tensor::from_slice(gpu, shape, &weight)?;
        Ok(Self { weight, bias: Tensor::from_slice(gpu, [outputs], &bias)? })
    }

    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (weight, bias) = (&self.weight, Some(&self.bias));
        match *weight.shape() {
            [_, inputs] => ops::linear(&input.reshape([input.shape()[0], inputs])?, weight, bias),
            _ => ops::conv2d(input, weight, bias, Conv2d::new()),
        }
    }
}

impl Network {
    pub fn open(gpu: &Gpu, folder: &Path, design: &Design) -> Result<Self> {
        let path = folder.join(design.file);
        let network = Model::open(&path).and_then(|model| Self::new(gpu, &model, design));
        network.map_err(|error| {
            error.downcast().unwrap_or_else(|error| Error::File {
                op: "Mtcnn::open",
                path,
                message: format!("{error:#}"),
            })
        })
    }

    fn new(gpu: &Gpu, model: &Model, design: &Design) -> anyhow::Result<Self> {
        let (mut layers, mut number, mut inputs, mut is_dense) = (Vec::new(), 1, 3, false);
        for &step in design.steps {
            match step {
                Pool(side) => layers.push(Layer::Pool(Pool2d::new(side).stride(2).ceil_mode(true))),
                Conv(outputs, side) | Dense(outputs, side) => {
                    is_dense = matches!(step, Dense(..));
                    let (name, sizes) = (format!("conv{number}"), [outputs, inputs, side]);
                    let affine = Affine::load(gpu, model, &name, sizes, is_dense)?;
                    let slopes = model.blob(&format!("prelu{number}"), 0, &[outputs])?;
                    let slopes = Tensor::from_slice(gpu, [outputs], slopes)?;
                    layers.push(Layer::Hidden { affine, slopes });
                    (number, inputs) = (number + 1, outputs);
                }
            }
        }
        let heads = design.heads.iter().zip(1..).map(|(&outputs, head)| {
            Affine::load(
                gpu,
                model,
                &format!("conv{number}-{head}"),
                [outputs, inputs, 1],
                is_dense,
            )
        });
        Ok(Self { layers, heads: heads.collect::<anyhow::Result<_>>()? })
    }

    /// The heads' outputs for RGB `images` in 0..=255. The first is the probabilities of the
    /// background and of a face.
    pub fn forward(&self, images: Tensor) -> Result<Vec<Tensor>> {
        let features = self.layers.iter().try_fold(images, |input, layer| match layer {
            Layer::Hidden { affine, slopes } => ops::prelu(&affine.forward(&input)?, slopes),
            Layer::Pool(options) => ops::max_pool2d(&input, *options),
        })?;
        let heads = self.heads.iter().map(|head| head.forward(&features));
        let mut outputs = heads.collect::<Result<Vec<_>>>()?;
        outputs[0] = ops::softmax(&outputs[0], 1)?;
        Ok(outputs)
    }
}
