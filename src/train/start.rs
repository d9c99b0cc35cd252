//! A new run's first weights, and its optimiser.

use std::collections::BTreeSet;

use super::event::Listener;
use super::{OP, TrainOptions};
use crate::Result;
use crate::data::{Task, name_key};
use crate::models::config::Description;
use crate::models::file::ModelFile;
use crate::models::network::is_of_classes;
use crate::nn::{AdamW, Optimizer, Parameters};

/// A trained trunk needs smaller steps than the new layers above it.
const TRUNK_RATE: f64 = 0.3;
/// The CRF's matrices hold far larger numbers than the convolutions do, and need larger steps.
const CRF_RATE: f64 = 20.0;

/// Loads what fits of `from`, and a pretrained ResNet where that has none.
pub fn load(
    parameters: &Parameters,
    description: &Description,
    from: Option<&ModelFile>,
    options: &TrainOptions,
    listener: &mut Listener<'_>,
) -> Result<()> {
    let scope = description.trunk_scope();
    let is_of_trunk = |name: &str| scope.is_some_and(|scope| name.starts_with(scope));
    let mut new = BTreeSet::new();
    if let Some(file) = from {
        let keys =
            |own: &Description| Vec::from_iter(own.classes.iter().map(|name| name_key(name)));
        // A state dict does not name its classes, so only their number can tell.
        let own = file.own_description()?.filter(|_| file.version().is_some());
        let has_classes = own.is_none_or(|own| keys(&own) == keys(description));
        let has_trunk = file.trunk() == Some(description.trunk);
        let layers = file.load_layers(parameters, |name| {
            (has_classes || !is_of_classes(name)) && (has_trunk || !is_of_trunk(name))
        })?;
        if layers.loaded == 0 {
            return Err(file.error(format!("has no layer that fits {description}")));
        }
        new = layers.new;
        let fresh = new.iter().filter(|layer| !is_of_trunk(layer)).map(String::as_str);
        let fresh = Some(Vec::from_iter(fresh).join(", ")).filter(|all| !all.is_empty());
        let fresh = fresh.map_or("no layer is made anew".into(), |all| {
            format!("these layers are made anew: {all}")
        });
        listener.note(format_args!(
            "{} tensors come from {}; {fresh}",
            layers.loaded,
            file.path.display()
        ))?;
    }
    let is_wanted = |name: &str| {
        is_of_trunk(name)
            && (from.is_none()
                || name.rsplit_once('.').is_some_and(|(layer, _)| new.contains(layer)))
    };
    let Some(first) = parameters.all().into_keys().find(|name| is_wanted(name)) else {
        return Ok(());
    };
    let trunk = description.trunk;
    let path = match &options.weights {
        Some(path) => path.clone(),
        None => trunk.pretrained(|done, total| {
            listener.progress("downloading", (done >> 20) as usize, (total >> 20) as usize)
        })?,
    };
    let file = ModelFile::open(OP, &path)?;
    let lacking = file.load_layers(parameters, is_wanted)?.new;
    // ResNet-34 has every tensor that ResNet-18 has, and would run and give nonsense.
    if file.trunk() != Some(trunk)
        || lacking.iter().any(|layer| is_wanted(&format!("{layer}.weight")))
    {
        return Err(
            file.error(format!("does not hold all of a {trunk}, or holds a deeper network"))
        );
    }
    match from {
        Some(_) => listener.note(format_args!(
            "the trunk's missing layers, such as {first}, come from {}",
            path.display()
        )),
        None => Ok(()),
    }
}

/// `frozen` are scopes in the ResNet.
pub fn optimizer(
    parameters: &Parameters,
    description: &Description,
    frozen: &[&str],
    rate: f64,
) -> Result<Optimizer> {
    // A segmenter's does not clip, so that a twin's gradients cannot change the model's steps.
    let options = match description.architecture.task() {
        Task::ClassMaps => AdamW::new(rate).betas(0.9, 0.99),
        _ => AdamW::new(rate).clip_norm(10.0),
    };
    let mut optimizer = Optimizer::adamw(parameters, options)?;
    if let Some(scope) = description.trunk_scope() {
        frozen.iter().try_for_each(|stage| parameters.scope(scope).freeze(stage))?;
        optimizer.scale_learning_rate(|name: &str| name.starts_with(scope), TRUNK_RATE)?;
    }
    if parameters.get("crf.compatibility").is_some() {
        let is_of_crf = |name: &str| name.starts_with("crf.");
        optimizer.scale_learning_rate(is_of_crf, CRF_RATE)?;
        optimizer.scale_weight_decay(is_of_crf, 0)?;
    }
    Ok(optimizer)
}
