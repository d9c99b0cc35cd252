//! FCN, and CRF-RNN: an FCN, and then a dense CRF that pulls its labels to the photo's edges.

mod fcn;

use self::fcn::{Fcn, Fcn8s};
use super::backbone::Body;
use super::config::Form;
use super::pyramid::size;
use super::{Architecture, ModelConfig, ResNet};
use crate::data::Task;
use crate::nn::{Crf, Parameters, Pass};
use crate::ops::{self, CrossEntropy, DenseCrf, Reduction};
use crate::{Error, Result, Tensor};

/// FCN or CRF-RNN, for a training loop of your own. To use a trained one on photos, open it as a
/// [`Predictor`](crate::vision::Predictor).
///
/// Its `images` are `[N, 3, H, W]`, in RGB from 0 to 255.
#[derive(Debug)]
pub struct Segmenter {
    config: ModelConfig,
    trunk: Option<Body>,
    layers: Layers,
    crf: Option<Crf>,
    /// An FCN comes to rely on its CRF, so it would be unfair to score it without. This twin has
    /// the same start and the same batches, but learns with none. With it goes an untrained CRF.
    twin: Option<(Fcn, Crf)>,
}

#[derive(Debug)]
enum Layers {
    Light(Fcn),
    Published(Box<Fcn8s>),
}

impl Segmenter {
    /// The class of a pixel that the loss leaves out.
    pub const IGNORED: i32 = -1;

    /// Adds its weights to `parameters`. The ResNet's are under `trunk`. They are random, so load
    /// those of [`Trunk::pretrained`](super::Trunk::pretrained) there.
    pub fn new(parameters: &Parameters, config: &ModelConfig) -> Result<Self> {
        let description = &config.0;
        let (architecture, classes) = (description.architecture, description.classes.len());
        if architecture.task() != Task::ClassMaps {
            let message = format!("{architecture} is a `Detector`");
            return Err(Error::InvalidArgument { op: "Segmenter::new", message });
        }
        description.check()?;
        let resnet = |scope| ResNet::with_stages(&parameters.scope(scope), description.trunk, 3);
        let trunk = description.trunk_scope().map(resnet).transpose()?;
        let trunk = trunk.map(|network| Body::ResNet(network.into()));
        let fcn = |name| Fcn::new(&parameters.scope(name), trunk.as_ref(), classes);
        let crf = |scope: &Parameters| Crf::new(scope, classes, DenseCrf::new());
        let layers = match description.form {
            Form::FullSize => {
                Layers::Published(Fcn8s::new(&parameters.scope("fcn"), classes)?.into())
            }
            _ => Layers::Light(fcn("fcn")?),
        };
        let mut twin = None;
        if description.has_twin {
            twin = Some((fcn("plain")?, crf(&Parameters::new(parameters.gpu(), 0))?));
            parameters.scope("plain").copy_from(&parameters.scope("fcn"))?;
        }
        let has_crf = architecture == Architecture::CrfRnn;
        let crf = has_crf.then(|| crf(&parameters.scope("crf"))).transpose()?;
        Ok(Self { config: config.clone(), trunk, layers, crf, twin })
    }

    /// What it was built from.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    /// Logits `[N, classes, H, W]`.
    pub fn forward(&self, images: &Tensor, pass: Pass) -> Result<Tensor> {
        self.logits(images, &self.features("Segmenter::forward", images, pass)?, true, pass)
    }

    /// The mean cross entropy with `truth`, the `i32` classes `[N, H, W]`. An
    /// [ignored](Self::IGNORED) pixel counts as 0, so that a photo weighs the same in any batch.
    pub fn loss(&self, images: &Tensor, truth: &Tensor, pass: Pass) -> Result<Tensor> {
        self.loss_with(images, truth, true, pass)
    }

    pub(crate) fn loss_with(
        &self,
        images: &Tensor,
        truth: &Tensor,
        uses_crf: bool,
        pass: Pass,
    ) -> Result<Tensor> {
        let options = CrossEntropy::new().ignore(Self::IGNORED).reduction(Reduction::Sum);
        let mean = |logits| {
            ops::div(&ops::cross_entropy(&logits, truth, options)?, truth.len().max(1) as f64)
        };
        let features = self.features("Segmenter::loss", images, pass)?;
        let loss = mean(self.logits(images, &features, uses_crf, pass)?)?;
        let Some((twin, _)) = &self.twin else { return Ok(loss) };
        // No gradient flows from the twin to the trunk, so the model learns the same with it as without.
        let maps = Vec::from_iter(features.1.iter().map(Tensor::detached));
        ops::add(&loss, &mean(twin.forward(&features.0, &maps, pass)?)?)
    }

    /// The logits of simpler models, if it has a twin.
    pub(crate) fn baselines(&self, images: &Tensor) -> Result<Vec<(&'static str, Tensor)>> {
        let (Some((twin, untrained)), pass) = (&self.twin, Pass::inference()) else {
            return Ok(Vec::new());
        };
        let (normalised, maps) = self.features("Segmenter::forward", images, pass)?;
        let plain = twin.forward(&normalised, &maps, pass)?;
        let refined = self.refine(untrained, &plain, images, pass)?;
        Ok(vec![("no CRF", plain), ("untrained CRF", refined)])
    }

    /// The normalised images, and the ResNet's maps of them.
    fn features(
        &self,
        op: &'static str,
        images: &Tensor,
        pass: Pass,
    ) -> Result<(Tensor, Vec<Tensor>)> {
        if !matches!(images.shape(), [_, 3, (1..), (1..)]) {
            let message = format!("images must be [N, 3, H, W], but is {:?}", images.shape());
            return Err(Error::Shape { op, message });
        }
        let normalised = self.config.0.normalisation.apply(images)?;
        let maps =
            self.trunk.as_ref().map_or(Ok(Vec::new()), |trunk| trunk.forward(&normalised, pass))?;
        Ok((normalised, maps))
    }

    fn logits(
        &self,
        images: &Tensor,
        (normalised, maps): &(Tensor, Vec<Tensor>),
        uses_crf: bool,
        pass: Pass,
    ) -> Result<Tensor> {
        let logits = match &self.layers {
            Layers::Light(fcn) => fcn.forward(normalised, maps, pass)?,
            Layers::Published(fcn) => fcn.forward(normalised, pass)?,
        };
        match self.crf.as_ref().filter(|_| uses_crf) {
            Some(crf) => self.refine(crf, &logits, images, pass),
            None => Ok(logits),
        }
    }

    /// Runs a CRF whose reach follows the photo's size, or else is as it was published.
    fn refine(&self, crf: &Crf, logits: &Tensor, images: &Tensor, pass: Pass) -> Result<Tensor> {
        let [height, width] = size(images);
        let reach = ((height * width) as f64).sqrt() / 6.0;
        let options = match self.layers {
            Layers::Light(_) => DenseCrf::new().iterations(5).theta_alpha(reach).theta_beta(13),
            Layers::Published(_) => DenseCrf::new(),
        };
        crf.with_options(options).forward(logits, images, pass)
    }
}
