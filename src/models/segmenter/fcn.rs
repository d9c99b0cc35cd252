//! FCN in its small forms, and as it was published. Both score the classes at three scales, and
//! add each scale's scores, enlarged, to those of the next finer one.

use crate::models::backbone::Body;
use crate::models::backbone::{VGG_CHANNELS, Vgg16, conv_relu};
use crate::models::pyramid::size;
use crate::models::resnet::chain;
use crate::nn::{Conv, ConvTranspose, Dropout, Init, Parameters, Pass};
use crate::ops::{self, Activation, Conv2d, ConvTranspose2d, Pool2d};
use crate::{Result, Tensor};

/// Scores at strides 16, 8 and 4.
#[derive(Debug)]
pub struct Fcn {
    /// Only the small form trains a trunk of its own.
    trunk: Option<Body>,
    /// From coarse to fine.
    scales: Vec<Scale>,
}

#[derive(Debug)]
struct Scale {
    hidden: Conv,
    score: Conv,
    enlarge: ConvTranspose,
    factor: usize,
}

impl Fcn {
    /// `shared` is the model's ResNet, if it has one.
    pub fn new(scope: &Parameters, shared: Option<&Body>, classes: usize) -> Result<Self> {
        let trunk = shared.is_none().then(|| Body::small(&scope.scope("trunk"))).transpose()?;
        let channels = shared.or(trunk.as_ref()).map_or(&[][..], Body::channels);
        let widths = if shared.is_some() { [128, 64, 32] } else { [32, 32, 16] };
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

    /// Logits `[N, classes, H, W]`, from normalised `images` and the shared trunk's `maps` of them.
    pub fn forward(&self, images: &Tensor, maps: &[Tensor], pass: Pass) -> Result<Tensor> {
        let maps = self.trunk.as_ref().map_or(Ok(maps.into()), |own| own.forward(images, pass))?;
        let finer_sizes = [size(&maps[1]), size(&maps[0]), size(images)];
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
#[derive(Debug)]
pub struct Fcn8s {
    vgg: Vgg16,
    /// VGG's `fc6` and `fc7`, as convolutions.
    connected: [(Conv, Dropout); 2],
    /// From coarse to fine.
    scores: [Conv; 3],
    enlarge: [ConvTranspose; 3],
}

impl Fcn8s {
    pub fn new(scope: &Parameters, classes: usize) -> Result<Self> {
        let connected = |name: &str, inputs, kernel| -> Result<_> {
            let (scope, relu) = (scope.scope(name), Conv2d::new().activation(Activation::Relu));
            let layer = Conv::builder(inputs, 4096, kernel).options(relu).init(Init::He);
            Ok((layer.build(&scope)?, Dropout::new(&scope, 0.5)?))
        };
        let score = |name, inputs| score(&scope.scope(name), inputs, classes);
        let enlarge = |name, factor| enlarge(&scope.scope(name), classes, factor);
        let [_, _, pool3, pool4, pool5] = VGG_CHANNELS;
        Ok(Self {
            vgg: Vgg16::new(scope, 100)?,
            connected: [connected("fc6", pool5, 7)?, connected("fc7", 4096, 1)?],
            scores: [score("score7", 4096)?, score("score4", pool4)?, score("score3", pool3)?],
            enlarge: [enlarge("to16", 2)?, enlarge("to8", 2)?, enlarge("to1", 8)?],
        })
    }

    /// The crops take off what the first convolution's padding of 100 has added.
    pub fn forward(&self, images: &Tensor, pass: Pass) -> Result<Tensor> {
        let (mut map, mut pools) = (images.clone(), Vec::new());
        for stage in &self.vgg.0 {
            let pooling = Pool2d::new(2).ceil_mode(true);
            map = ops::max_pool2d(&chain(stage, &map, pass)?, pooling)?;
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
        ops::crop(&self.enlarge[2].forward(&scores, pass)?, [31; 2], size(images))
    }
}

fn score(scope: &Parameters, inputs: usize, classes: usize) -> Result<Conv> {
    Conv::builder(inputs, classes, 1).init(Init::Normal(0.01)).build(scope)
}

/// Starts as bilinear interpolation. The last and largest one keeps the classes apart.
fn enlarge(scope: &Parameters, classes: usize, factor: usize) -> Result<ConvTranspose> {
    let options =
        ConvTranspose2d::new().stride(factor).groups(if factor > 2 { classes } else { 1 });
    let layer = ConvTranspose::builder(classes, classes, 2 * factor).options(options);
    layer.bilinear().no_bias().build(scope)
}
