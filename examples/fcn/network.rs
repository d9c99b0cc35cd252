//! FCN in its small forms, and as it was published. Both score the classes at three scales, and
//! add each scale's scores, enlarged, to those of the next finer one.

use anyhow::Result;
use inbounds::Tensor;
use inbounds::nn::{Conv, ConvTranspose, Dropout, Init, Parameters, Pass};
use inbounds::ops::{self, Activation, Conv2d, ConvTranspose2d, Pool2d};

use crate::segmentation::Input;
use crate::training::trunk::vgg::{self, Vgg16};
use crate::training::trunk::{Architecture, Form, Trunk, conv_relu};

/// Scores at strides 16, 8 and 4.
pub struct Fcn {
    /// Only the small form trains a trunk of its own.
    trunk: Option<Trunk>,
    /// From coarse to fine.
    scales: Vec<Scale>,
}

struct Scale {
    hidden: Conv,
    score: Conv,
    enlarge: ConvTranspose,
    factor: usize,
}

impl Fcn {
    pub fn new(scope: &Parameters, form: Form, classes: usize) -> Result<Self> {
        let small = || Trunk::new(&scope.scope("trunk"), Architecture::Small);
        let trunk = (form == Form::Small).then(small).transpose()?;
        // A frozen trunk leaves all the learning to the hidden layers, so they are wider there.
        let (channels, widths) = match &trunk {
            Some(trunk) => (trunk.stage_channels(), [32, 32, 16]),
            None => (&[64, 128, 256][..], [128, 64, 32]),
        };
        let mut scales = Vec::new();
        for (index, (&inputs, width)) in channels.iter().rev().zip(widths).enumerate() {
            let (scope, factor) = (scope.scope(index), [2, 2, 4][index]);
            scales.push(Scale {
                hidden: conv_relu(&scope.scope("hidden"), [inputs, width], 3, 1)?,
                score: score(&scope.scope("score"), width, classes)?,
                enlarge: enlarge(&scope.scope("enlarge"), classes, factor)?,
                factor,
            });
        }
        Ok(Self { trunk, scales })
    }

    /// Logits `[N, classes, H, W]`, for photos of any size.
    pub fn forward(&self, input: &Input, pass: Pass) -> Result<Tensor> {
        let maps = match &self.trunk {
            Some(trunk) => trunk.stages(&input.features[0], pass)?.split_off(1),
            None => input.features.clone(),
        };
        let finer_sizes = [size(&maps[1]), size(&maps[0]), input.size()];
        let mut coarser: Option<Tensor> = None;
        for ((scale, map), finer) in self.scales.iter().zip(maps.iter().rev()).zip(finer_sizes) {
            let hidden = scale.hidden.forward(map, pass)?;
            let scores = match &coarser {
                Some(coarser) => scale.score.forward_with_residual(&hidden, coarser, pass)?,
                None => scale.score.forward(&hidden, pass)?,
            };
            let enlarged = scale.enlarge.forward(&scores, pass)?;
            coarser = Some(ops::crop(&enlarged, [scale.factor / 2; 2], finer)?);
        }
        Ok(coarser.expect("there are three scales"))
    }
}

/// FCN-8s over VGG16: scores at strides 32, 16 and 8.
pub struct Fcn8s {
    vgg: Vgg16,
    /// VGG's `fc6` and `fc7`, as convolutions.
    connected: [(Conv, Dropout); 2],
    /// From coarse to fine.
    scores: [Conv; 3],
    enlarge: [ConvTranspose; 3],
}

impl Fcn8s {
    /// Those of Pascal VOC, with the background.
    pub const CLASSES: usize = 21;

    pub fn new(scope: &Parameters) -> Result<Self> {
        let connected = |name: &str, inputs, kernel| -> Result<_> {
            let (scope, relu) = (scope.scope(name), Conv2d::new().activation(Activation::Relu));
            let layer = Conv::builder(inputs, 4096, kernel).options(relu).init(Init::He);
            Ok((layer.build(&scope)?, Dropout::new(&scope, 0.5)?))
        };
        let score = |name, inputs| score(&scope.scope(name), inputs, Self::CLASSES);
        let enlarge = |name, factor| enlarge(&scope.scope(name), Self::CLASSES, factor);
        let [_, _, pool3, pool4, pool5] = vgg::CHANNELS;
        Ok(Self {
            vgg: Vgg16::new(scope, 100)?,
            connected: [connected("fc6", pool5, 7)?, connected("fc7", 4096, 1)?],
            scores: [score("score7", 4096)?, score("score4", pool4)?, score("score3", pool3)?],
            enlarge: [enlarge("to16", 2)?, enlarge("to8", 2)?, enlarge("to1", 8)?],
        })
    }

    /// The crops take off what the first convolution's padding of 100 has added.
    pub fn forward(&self, input: &Input, pass: Pass) -> Result<Tensor> {
        let (mut map, mut pools) = (input.features[0].clone(), Vec::new());
        for stage in 0..5 {
            let pooling = Pool2d::new(2).ceil_mode(true);
            map = ops::max_pool2d(&self.vgg.stage(stage, &map, pass)?, pooling)?;
            pools.push(map.clone());
        }
        for (layer, dropout) in &self.connected {
            map = dropout.forward(&layer.forward(&map, pass)?, pass)?;
        }
        let mut scores = self.scores[0].forward(&map, pass)?;
        for (index, pool, offset) in [(1, &pools[3], 5), (2, &pools[2], 9)] {
            let coarser = self.enlarge[index - 1].forward(&scores, pass)?;
            let finer = self.scores[index].forward(pool, pass)?;
            scores = ops::add(&coarser, &ops::crop(&finer, [offset; 2], size(&coarser))?)?;
        }
        Ok(ops::crop(&self.enlarge[2].forward(&scores, pass)?, [31; 2], input.size())?)
    }
}

fn score(scope: &Parameters, inputs: usize, classes: usize) -> Result<Conv> {
    Ok(Conv::builder(inputs, classes, 1).init(Init::Normal(0.01)).build(scope)?)
}

/// Starts as bilinear interpolation. The last and largest one keeps the classes apart.
fn enlarge(scope: &Parameters, classes: usize, factor: usize) -> Result<ConvTranspose> {
    let options =
        ConvTranspose2d::new().stride(factor).groups(if factor > 2 { classes } else { 1 });
    let layer = ConvTranspose::builder(classes, classes, 2 * factor).options(options);
    Ok(layer.bilinear().no_bias().build(scope)?)
}

fn size(map: &Tensor) -> [usize; 2] {
    [2, 3].map(|axis| map.shape()[axis])
}
