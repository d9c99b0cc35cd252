//! One training step of a system as it was published, at its real size.

use std::fmt;
use std::time::Instant;

use super::OP;
use super::scenes::{boxes::SceneKind, maps};
use crate::data::Task;
use crate::data::masks::IGNORED;
use crate::detection::Truth;
use crate::models::config::{Description, Form};
use crate::models::network::Network;
use crate::models::{Architecture, Pooling, Segmenter, Trunk};
use crate::nn::{Init, Optimizer, Parameters, Pass, Sgd};
use crate::vision::trained::resized;
use crate::{Error, Gpu, Result, Tensor, ops};

/// What [`full_size_step`] measured. It prints as four lines.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FullSizeStep {
    /// The system, its input and the adapter.
    pub title: String,
    /// With random weights.
    pub loss: f32,
    /// That of all gradients together.
    pub gradient_norm: f64,
    /// For the forward pass, the backward pass and the update, with the compiling of kernels.
    pub seconds: f64,
    /// The most bytes that the device has held.
    pub peak_memory: u64,
}

/// Times one step of SGD with momentum on a system as it was published, with random weights. It
/// tells whether a device can train at that size. `pooling` replaces Faster R-CNN's ROI pool.
///
/// | System | Input | Network |
/// |---|---|---|
/// | Faster R-CNN | 2×3×600×1000 | VGG16 with no layer frozen, 128 regions, two layers of 4,096 |
/// | MS-CNN | 4×3×768×1024 | VGG16 with `conv1` and `conv2` frozen, eight heads, 128 regions pooled twice |
/// | RRPN | 1×3×800×800 | ResNet-101 with `conv1` and `layer1` frozen, 1,170,000 anchors, `layer4` on 512 regions |
/// | FCN | 1×3×600×1000 | FCN-8s over VGG16, with 134 million weights |
/// | CRF-RNN | 1×3×500×500 | The same, and a CRF of 10 iterations with θα 160, θβ 3 and θγ 3 |
///
/// Under too small a memory budget, it gives [`Error::Budget`].
pub fn full_size_step(
    gpu: &Gpu,
    architecture: Architecture,
    pooling: Option<Pooling>,
) -> Result<FullSizeStep> {
    let (title, frozen, [count, height, width], classes): (_, &[&str], _, usize) =
        match architecture {
            Architecture::FasterRcnn => ("Faster R-CNN over VGG16", &[], [2, 600, 1000], 20),
            Architecture::Mscnn => ("MS-CNN over VGG16", &["conv1", "conv2"], [4, 768, 1024], 2),
            Architecture::Rrpn => ("RRPN over ResNet-101", &["conv1", "layer1"], [1, 800, 800], 15),
            Architecture::Fcn => ("FCN-8s over VGG16", &[], [1, 600, 1000], 21),
            Architecture::CrfRnn => ("CRF-RNN over FCN-8s", &[], [1, 500, 500], 21),
        };
    let mut description =
        Description::new(architecture, Form::FullSize, Trunk::default(), [64.0; 2]);
    description.classes = (0..classes).map(|class| class.to_string()).collect();
    description.labels = (0..classes as u8).collect();
    description.pooling = pooling.unwrap_or(description.pooling);
    let parameters = Parameters::new(gpu, 0);
    let network = Network::new(&parameters, &description)?;
    frozen.iter().try_for_each(|layer| parameters.scope("trunk").freeze(layer))?;
    let mut optimizer =
        Optimizer::sgd(&parameters, Sgd::new(1e-3).momentum(0.9).weight_decay(5e-4))?;
    gpu.synchronize()?;

    let started = Instant::now();
    let loss = loss(gpu, &network, count, [height, width])?;
    let step = optimizer.step(parameters.gradients(&loss.backward()?)?)?;
    gpu.synchronize()?;
    let seconds = started.elapsed().as_secs_f64();
    if let Some(why) = step.skipped {
        return Err(Error::InvalidData { op: OP, message: format!("the step was skipped: {why}") });
    }
    let title = format!("{title}, {count}x3x{height}x{width}, on {}", gpu.adapter().name);
    Ok(FullSizeStep {
        title,
        loss: loss.to_scalar()?,
        gradient_norm: step.gradient_norm,
        seconds,
        peak_memory: gpu.memory().peak,
    })
}

/// On generated labels, spread over all the classes.
fn loss(
    gpu: &Gpu,
    network: &Network,
    count: usize,
    size @ [height, width]: [usize; 2],
) -> Result<Tensor> {
    let description = &network.config().0;
    let classes = description.classes.len() as i32;
    match network {
        Network::Segmenter(segmenter) => {
            let (photo, map) = maps::paint(0, size)?;
            let class = |&label: &u8| {
                if label == IGNORED {
                    Segmenter::IGNORED
                } else {
                    i32::from(label) * (classes - 1) / 3
                }
            };
            let truth = Tensor::from_slice(
                gpu,
                [1, height, width],
                &Vec::from_iter(map.iter().map(class)),
            )?;
            segmenter.loss(&resized(gpu, description, &photo, size)?, &truth, Pass::training(0))
        }
        Network::Detector(detector) => {
            let kind = SceneKind {
                side: height.min(width),
                sizes: 40.0..300.0,
                ..SceneKind::of(description.architecture)
            };
            let objects = (0..count as u64).map(|number| {
                let objects = kind.scene(number).annotations;
                let rows =
                    objects.iter().flat_map(|object| match description.architecture.task() {
                        Task::OrientedBoxes => object.oriented_box().to_vec(),
                        _ => object.bounds().to_vec(),
                    });
                (Vec::from_iter(rows), Vec::from_iter((1..=classes).cycle().take(objects.len())))
            });
            let truth = Truth::new(gpu, detector.box_format(), classes as usize + 1, objects)?;
            let noise = |seed| {
                Parameters::new(gpu, seed).weight(
                    "noise",
                    [1, 3, height, width],
                    Init::Uniform(58.0),
                )
            };
            let images = (1..=count as u64).map(|seed| ops::add(&noise(seed)?.value(), 116));
            detector.loss(&images.collect::<Result<Vec<_>>>()?, &truth, Pass::training(0))
        }
    }
}

impl fmt::Display for FullSizeStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, loss, gradient_norm, seconds, peak_memory } = self;
        writeln!(
            f,
            "{title}\nloss {loss:.3}, gradient norm {gradient_norm:.3}\ntime {seconds:.1} s"
        )?;
        write!(f, "peak memory {} MiB", peak_memory.div_ceil(1 << 20))
    }
}
