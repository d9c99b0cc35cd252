//! A two-stage detector: the trunk and both stages, with their losses and their detections.

mod faster_rcnn;
mod heads;
mod mscnn;
mod rrpn;
mod system;

pub use heads::AnchorGrid;
pub use system::{Recipe, System};

use self::system::Stages;
use super::backbone::{Body, Neck, Vgg16};
use super::config::Form;
use super::pyramid::size;
use super::resnet::Kind;
use super::{Architecture, FeaturePyramid, ModelConfig, ResNet, Trunk};
use crate::detection::{
    self, Anchors, BoxCoder, BoxFormat, Detections, Matcher, Sampler, Selection, Targets, Truth,
};
use crate::nn::{Parameters, Pass};
use crate::ops::{self, BinaryCrossEntropy, CrossEntropy, PadMode, Reduction, SmoothL1};
use crate::train::order::derive_seed;
use crate::{Error, Result, Tensor};

/// Faster R-CNN, MS-CNN or RRPN, for a training loop of your own. To use a trained one on photos,
/// open it as a [`Predictor`](crate::vision::Predictor).
///
/// Its `images` are `[1, 3, H, W]` each, of any sizes, in RGB from 0 to 255. It normalises and pads
/// them, but does not resize them.
#[derive(Debug)]
pub struct Detector {
    config: ModelConfig,
    body: Body,
    /// How many of the body's finest maps the neck leaves out.
    skipped: usize,
    neck: Neck,
    stages: Box<dyn Stages>,
    format: BoxFormat,
    pub(crate) recipe: Recipe,
}

/// What the network makes of a batch of B images, with N anchors each.
struct FirstStage {
    maps: Vec<Tensor>,
    sizes: Vec<[usize; 2]>,
    /// `[N, D]`, and how many each grid has.
    anchors: Tensor,
    counts: Vec<usize>,
    /// `[B, N, 1]`
    objectness: Tensor,
    /// `[B, N, D]`
    deltas: Tensor,
}

impl Detector {
    /// Adds its weights to `parameters`. The ResNet's are under `backbone.body`. They are random,
    /// so load those of [`Trunk::pretrained`] there.
    pub fn new(parameters: &Parameters, config: &ModelConfig) -> Result<Self> {
        let description = &config.0;
        let (architecture, trunk) = (description.architecture, description.trunk);
        let system = System::of(architecture).ok_or_else(|| Error::InvalidArgument {
            op: "Detector::new",
            message: format!("{architecture} is a `Segmenter`"),
        })?;
        description.check()?;
        let scope = parameters.scope(description.trunk_scope().unwrap_or("trunk"));
        let resnet = |network: ResNet| Body::ResNet(network.into());
        let (body, width) = match description.form {
            Form::Small => (Body::small(&scope)?, 32),
            Form::Pretrained => (resnet(ResNet::with_stages(&scope, trunk, 3)?), 64),
            Form::Pyramid => (
                resnet(ResNet::new(&scope, trunk)?),
                if trunk == Trunk::ResNet50 { 256 } else { 64 },
            ),
            Form::FullSize if architecture == Architecture::Rrpn => {
                (resnet(ResNet::of_blocks(&scope, Kind::Bottleneck, &[3, 4, 23])?), 0)
            }
            Form::FullSize => (Body::Vgg(Vgg16::new(&scope, 1)?), 0),
        };
        let skipped = usize::from(!description.has_torchvisions_layers());
        let inputs = &body.channels()[skipped..];
        let neck = match description.form {
            Form::Small | Form::Pretrained => Neck::pair(&parameters.scope("neck"), inputs, width)?,
            Form::Pyramid => Neck::Pyramid(FeaturePyramid::new(
                &parameters.scope("backbone.fpn"),
                inputs,
                width,
            )?),
            Form::FullSize => Neck::None,
        };
        let channels =
            if matches!(neck, Neck::None) { inputs.into() } else { vec![width; inputs.len()] };
        let stages = (system.build)(parameters, description, &channels)?;
        let (format, recipe) = (system.format, (system.recipe)(description));
        Ok(Self { config: config.clone(), body, skipped, neck, stages, format, recipe })
    }

    /// What it was built from.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    /// That of its boxes, and of their [`Truth`]. RRPN's angles are in degrees, clockwise.
    pub fn box_format(&self) -> BoxFormat {
        self.format
    }

    /// The sum of both stages' losses. The pass's seed decides which boxes are sampled.
    pub fn loss(&self, images: &[Tensor], truth: &Truth, pass: Pass) -> Result<Tensor> {
        let Recipe { anchor_overlaps: [low, high], anchors, regions, .. } = self.recipe;
        let seed = |purpose| derive_seed(pass.seed().unwrap_or(0), purpose);
        let first = self.first_stage("Detector::loss", images, pass)?;

        let mut sampler = Sampler::new(anchors, 0.5, seed(0));
        if fastrand::Rng::with_seed(seed(2)).f64() < self.recipe.hard_negatives {
            sampler = sampler.hard_negatives(&first.objectness);
        }
        let matcher = Matcher::new(low, high).best_per_truth(true);
        let targets = detection::anchor_targets(
            &first.anchors,
            truth,
            matcher,
            sampler,
            self.anchor_coder(),
        )?;
        let logits = targets.sampled(&first.objectness)?;
        let objectness =
            ops::binary_cross_entropy(&logits, &targets.weights, BinaryCrossEntropy::new())?;
        let proposing =
            ops::add(&objectness, &self.box_loss(&targets.sampled(&first.deltas)?, &targets)?)?;

        let proposals = self.proposals(&first, pass)?;
        let (matcher, sampler) = (Matcher::new(0.5, 0.5), Sampler::new(regions, 0.25, seed(1)));
        let targets =
            detection::roi_targets(&proposals, truth, matcher, sampler, self.region_coder())?;
        let [logits, deltas] = self.stages.classify(&first.maps, &targets.rois, pass)?;
        let classes = ops::cross_entropy(&logits, &targets.labels, CrossEntropy::new())?;
        let classifying =
            ops::add(&classes, &self.box_loss(&targets.of_class(&deltas)?, &targets)?)?;
        ops::add(&proposing, &classifying)
    }

    /// The objects that `selection` keeps, in the images' pixels. This call waits for the device.
    pub fn detect(&self, images: &[Tensor], selection: Selection<'_>) -> Result<Detections> {
        let pass = Pass::inference();
        let first = self.first_stage("Detector::detect", images, pass)?;
        let rois = self.proposals(&first, pass)?;
        let [logits, deltas] = self.stages.classify(&first.maps, &rois, pass)?;
        let scores = ops::softmax(&logits, 1)?;
        detection::detections(&rois, &scores, &deltas, &first.sizes, self.region_coder(), selection)
    }

    /// The shortest side that a proposal keeps, and a detection.
    pub(crate) fn least_sides(&self) -> [f64; 2] {
        if self.config.0.has_torchvisions_layers() { [1e-3, 1e-2] } else { [1.0; 2] }
    }

    fn first_stage(&self, op: &'static str, images: &[Tensor], pass: Pass) -> Result<FirstStage> {
        let description = &self.config.0;
        if images.is_empty()
            || !images.iter().all(|image| matches!(image.shape(), [1, 3, (1..), (1..)]))
        {
            let shapes = Vec::from_iter(images.iter().map(Tensor::shape));
            let message = format!("it takes one or more images [1, 3, H, W], not {shapes:?}");
            return Err(Error::Shape { op, message });
        }
        let sizes = Vec::from_iter(images.iter().map(size));
        let cell = if description.form == Form::Pyramid { 32 } else { 16 };
        let padded = [0, 1].map(|axis| {
            sizes.iter().map(|size| size[axis]).max().unwrap_or(1).next_multiple_of(cell)
        });
        let inputs = images.iter().zip(&sizes).map(|(image, size)| {
            let amounts = [0, 1].map(|axis| [0, padded[axis] - size[axis]]);
            ops::pad(&description.normalisation.apply(image)?, amounts, PadMode::Constant(0.0))
        });
        let inputs = ops::concat(inputs.collect::<Result<Vec<_>>>()?, 0)?;
        let maps = self.neck.forward(&self.body.forward(&inputs, pass)?[self.skipped..], pass)?;

        let (mut anchors, mut rows) = (Vec::new(), Vec::new());
        for (grid, outputs) in description.anchors.iter().zip(self.stages.propose(&maps, pass)?) {
            let options = match description.has_torchvisions_layers() {
                true => {
                    let stride = [0, 1].map(|axis| padded[axis] / outputs.cells[axis]);
                    Anchors::new(stride, &grid.sizes, &grid.ratios).offset(0).rounded()
                }
                false => grid.anchors(self.format),
            };
            anchors.push(detection::anchors(inputs.gpu(), outputs.cells, &options)?);
            rows.push(outputs.rows);
        }
        let rows = ops::concat(rows, 1)?;
        Ok(FirstStage {
            counts: anchors.iter().map(|grid| grid.shape()[0]).collect(),
            anchors: ops::concat(anchors, 0)?,
            objectness: ops::slice(&rows, 2, ..1)?,
            deltas: ops::slice(&rows, 2, 1..)?,
            maps,
            sizes,
        })
    }

    /// The best boxes of the first stage, as regions `[K, 1 + D]`.
    fn proposals(&self, first: &FirstStage, pass: Pass) -> Result<Tensor> {
        let Recipe { candidates, proposal_overlap, proposals, .. } = self.recipe;
        let FirstStage { anchors, objectness, deltas, sizes, counts, .. } = first;
        let is_pyramid = self.config.0.form == Form::Pyramid;
        let times = if is_pyramid && pass.is_training() { 2 } else { 1 };
        let selection = Selection::new(proposal_overlap, times * proposals)
            .candidates(times * candidates)
            .min_size(self.least_sides()[0]);
        let selection = if is_pyramid { selection.levels(counts) } else { selection };
        Ok(detection::proposals(
            anchors,
            objectness,
            deltas,
            sizes,
            self.anchor_coder(),
            selection,
        )?
        .rois)
    }

    fn box_loss(&self, deltas: &Tensor, targets: &Targets) -> Result<Tensor> {
        let options = SmoothL1::new().beta(1.0 / 9.0).weights(&targets.weights);
        if self.config.0.form != Form::Pyramid {
            return ops::smooth_l1(deltas, &targets.deltas, options);
        }
        let sum = ops::smooth_l1(deltas, &targets.deltas, options.reduction(Reduction::Sum))?;
        ops::div(&sum, targets.len().max(1) as f64)
    }

    fn anchor_coder(&self) -> BoxCoder {
        BoxCoder::new(self.format).swap_sides(true).own_axes(true)
    }

    /// Proposals need smaller corrections than anchors, so these are scaled up.
    fn region_coder(&self) -> BoxCoder {
        self.anchor_coder().weights([10.0, 10.0, 5.0, 5.0]).angle_weight(5.0)
    }
}
