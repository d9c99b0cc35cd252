//! A model's weights, to and from files.

use std::collections::BTreeMap;
use std::path::Path;

use super::save::save;
use super::{LoadReport, Mismatch, Parameter, Parameters, Weights};
use crate::gpu::Call;
use crate::{Result, Tensor};

impl Parameters {
    /// Writes every weight and buffer to a safetensors file, which [`load`](Self::load) and
    /// PyTorch read. A file at `path` is replaced, and only once the new one is whole.
    ///
    /// To resume training, save a [`Checkpoint`](super::Checkpoint) instead.
    ///
    /// ```
    /// use inbounds::Gpu;
    /// use inbounds::nn::{Linear, Parameters, Weights};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// let parameters = Parameters::new(&Gpu::new()?, 7);
    /// Linear::builder(4, 2).build(&parameters.scope("fc"))?;
    /// parameters.save(&path)?;
    /// assert_eq!(Weights::open(&path)?.shape("fc.weight"), Some(&[2, 4][..]));
    /// # Ok::<(), inbounds::Error>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let call = Call::new("Parameters::save", self.gpu());
        let values = self.all_or_error(call)?.into_iter().map(|(name, own)| (name, own.value()));
        save(call.op, path.as_ref(), values, BTreeMap::new())
    }

    /// Takes every value from the tensor of its name in `weights`, which may hold others too.
    /// After an error nothing has changed.
    ///
    /// So `parameters.scope("trunk").load(..)` reads `conv1.weight` into `trunk.conv1.weight`.
    pub fn load(&self, weights: &Weights) -> Result<()> {
        let values = self.read(Call::new("Parameters::load", self.gpu()), weights)?;
        values.iter().for_each(|(parameter, value)| parameter.replace(value));
        Ok(())
    }

    /// Takes the values whose names, shapes and types fit, and reports the rest. This is how a
    /// pretrained model gets a new head. After an error nothing has changed.
    ///
    /// ```
    /// use inbounds::Gpu;
    /// use inbounds::nn::{Linear, Parameters, Weights};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// let gpu = Gpu::new()?;
    /// let model = |classes| -> inbounds::Result<Parameters> {
    ///     let parameters = Parameters::new(&gpu, 7);
    ///     Linear::builder(4, 8).no_bias().build(&parameters.scope("trunk"))?;
    ///     Linear::builder(8, classes).no_bias().build(&parameters.scope("head"))?;
    ///     Ok(parameters)
    /// };
    /// model(1000)?.save(&path)?;
    ///
    /// let report = model(3)?.load_matching(&Weights::open(&path)?)?;
    /// assert_eq!(report.loaded, ["trunk.weight"]);
    /// assert_eq!(report.mismatched[0].name, "head.weight");
    /// # Ok::<(), inbounds::Error>(())
    /// ```
    pub fn load_matching(&self, weights: &Weights) -> Result<LoadReport> {
        let call = Call::new("Parameters::load_matching", self.gpu());
        let all = self.all_or_error(call)?;
        let unexpected = weights.names().filter(|name| !all.contains_key(*name)).map(String::from);
        let mut report = LoadReport { unexpected: unexpected.collect(), ..LoadReport::default() };
        let mut values = Vec::new();
        for (name, parameter) in all {
            let own = parameter.value();
            match weights.shape(&name) {
                None => report.missing.push(name),
                Some(shape)
                    if shape == own.shape() && weights.dtype(&name) == Some(own.dtype()) =>
                {
                    values.push((parameter, weights.upload(call, &name)?));
                    report.loaded.push(name);
                }
                Some(shape) => {
                    let (file_shape, model_shape) = (shape.into(), own.shape().into());
                    report.mismatched.push(Mismatch { name, file_shape, model_shape });
                }
            }
        }
        values.iter().for_each(|(parameter, value)| parameter.replace(value));
        Ok(report)
    }

    /// Each parameter with its value in `weights`, uploaded.
    pub(super) fn read(
        &self,
        call: Call<'_>,
        weights: &Weights,
    ) -> Result<Vec<(Parameter, Tensor)>> {
        let all = self.all_or_error(call)?;
        for (name, parameter) in &all {
            weights.check_compatible(call.op, name, &parameter.value())?;
        }
        let read = |(name, parameter): (String, _)| Ok((parameter, weights.upload(call, &name)?));
        all.into_iter().map(read).collect()
    }

    /// An empty scope is most often a misspelt one.
    fn all_or_error(&self, call: Call<'_>) -> Result<BTreeMap<String, Parameter>> {
        Some(self.all())
            .filter(|all| !all.is_empty())
            .ok_or_else(|| self.no_weights_error(call, ""))
    }
}
