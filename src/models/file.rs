//! A model's file: a checkpoint, its weights alone, or a state dict from PyTorch.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::config::Description;
use super::{Architecture, ModelConfig, Trunk};
use crate::nn::{Checkpoint, Parameters, Weights};
use crate::{Error, Result, Tensor};

/// Of the description and of a run's entries. `Checkpoint` versions the file itself.
const VERSION: u64 = 2;
const TRUNK_SCOPES: [&str; 2] = ["backbone.body.", "trunk."];

/// The text that a model's file holds.
pub type Entries = BTreeMap<String, String>;

/// The entries that say what model a file holds.
pub fn entries_of(description: &Description) -> Entries {
    let model = json!(description).to_string();
    Entries::from([("version".into(), VERSION.to_string()), ("model".into(), model)])
}

/// Whether a file is named or starts as safetensors, which ONNX never does.
pub fn is_safetensors(path: &Path) -> bool {
    let mut start = [0; 9];
    let is_named = |ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
    // PyTorch's pickles are refused there, with the way to convert them.
    ["safetensors", "pt", "pth"].into_iter().any(is_named)
        || path.is_file()
            && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start[4..] == *b"\0\0\0\0{"
}

pub struct ModelFile {
    op: &'static str,
    pub path: PathBuf,
    weights: Weights,
    /// If it can be resumed.
    pub checkpoint: Option<Checkpoint>,
    /// The file's name for each weight, by ours.
    names: BTreeMap<String, String>,
}

/// What [`ModelFile::load_layers`] did with a model's layers.
#[derive(Default)]
pub struct LoadedLayers {
    pub loaded: usize,
    pub new: BTreeSet<String>,
}

impl ModelFile {
    pub fn open(op: &'static str, path: &Path) -> Result<Self> {
        let weights = Weights::open(path)?;
        let is_checkpoint = weights.metadata().contains_key("inbounds.version");
        let checkpoint = is_checkpoint.then(|| Checkpoint::open(path)).transpose()?;
        let is_weight =
            |name: &&str| !name.starts_with("optimizer.") && !name.ends_with("num_batches_tracked");
        let names = weights.names().filter(is_weight).map(|name| (canonical(name), name.into()));
        Ok(Self { op, path: path.into(), names: names.collect(), checkpoint, weights })
    }

    pub fn entries(&self) -> &Entries {
        self.weights.metadata()
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::File { op: self.op, path: self.path.clone(), message: message.into() }
    }

    /// That of the entries, if this library wrote them.
    pub fn version(&self) -> Option<&str> {
        let entries = self.entries();
        entries.get("version").filter(|_| entries.contains_key("model")).map(String::as_str)
    }

    /// As [`own_description`](Self::own_description), which it must have.
    pub fn description(&self) -> Result<Description> {
        self.own_description()?.ok_or_else(|| {
            self.error(
                "is neither from `inbounds train` nor a state dict of `fasterrcnn_resnet50_fpn`; \
                 export other models to ONNX",
            )
        })
    }

    /// What the entries say, or else what the weights' names and shapes do.
    pub fn own_description(&self) -> Result<Option<Description>> {
        let damaged = |cause: &dyn std::fmt::Display| {
            self.error(format!("has no valid entry \"model\": {cause}"))
        };
        let model = || self.entries()["model"].parse::<Value>().map_err(|error| damaged(&error));
        let model = match self.version() {
            Some("1") if self.entries().contains_key("example") => self.migrated(model()?),
            Some("2") => model()?,
            Some(other)
                if self.checkpoint.is_some() || self.entries()["model"].starts_with('{') =>
            {
                return Err(self.error(format!(
                    "has version {other:?}, and this release reads up to version {VERSION}; use a \
                     newer release of inbounds"
                )));
            }
            _ => return Ok(self.torchvisions()),
        };
        let description: Description = serde_json::from_value(model).map_err(|e| damaged(&e))?;
        description.check().map_err(|error| damaged(&error))?;
        Ok(Some(description))
    }

    /// Version 1 named the architecture in an entry of its own, and a segmenter's classes not at
    /// all.
    fn migrated(&self, mut model: Value) -> Value {
        let Some(fields) = model.as_object_mut() else { return model };
        let example = self.entries()["example"].replace('_', "-");
        if let Some(most_pixels) = fields.remove("most_pixels") {
            let labels = fields.get("labels").and_then(Value::as_array).into_iter().flatten();
            fields.insert("classes".into(), labels.map(Value::to_string).collect());
            fields.insert("framing".into(), json!({ "area": { "most_pixels": most_pixels } }));
        }
        fields.insert("has_twin".into(), (example == "crf-rnn").into());
        fields.insert("architecture".into(), example.into());
        model
    }

    fn torchvisions(&self) -> Option<Description> {
        let labels = *self.shape("roi_heads.box_predictor.cls_score.weight")?.first()?;
        let classes = (1..labels.min(1 << 16)).map(|label| label.to_string());
        // Any other trunk may have had any anchors.
        let trunk = self.trunk().filter(|&trunk| trunk == Trunk::ResNet50)?;
        Some(ModelConfig::new(Architecture::FasterRcnn, trunk, classes).0)
    }

    fn shape(&self, name: &str) -> Option<&[usize]> {
        self.weights.shape(self.names.get(name)?)
    }

    /// Which ResNet it holds, alone or in a model.
    pub fn trunk(&self) -> Option<Trunk> {
        let has =
            |layer: &str| self.names.contains_key(&format!("{}{layer}.weight", TRUNK_SCOPES[0]));
        match ["layer1.0.conv1", "layer1.0.conv3", "layer1.2.conv1", "layer3.6.conv1"].map(has) {
            [true, false, false, false] => Some(Trunk::ResNet18),
            [true, false, true, false] => Some(Trunk::ResNet34),
            [true, true, true, false] => Some(Trunk::ResNet50),
            _ => None,
        }
    }

    /// Gives every weight its value. The file may hold no other.
    pub fn load(&self, parameters: &Parameters) -> Result<()> {
        let own: BTreeSet<_> = parameters.all().keys().map(|name| canonical(name)).collect();
        if let Some((_, name)) = self.names.iter().find(|(name, _)| !own.contains(*name)) {
            return Err(self.error(format!("holds {name:?}, which the model lacks")));
        }
        match self.load_layers(parameters, |_| true)?.new.first() {
            Some(layer) => {
                Err(self.error(format!("lacks the layer {layer:?}, or has another shape")))
            }
            None => Ok(()),
        }
    }

    /// Loads the layers that are `wanted`, and that the file has whole.
    ///
    /// Unlike `Parameters::load_matching`, it translates the names, takes a layer whole or not at
    /// all, and refuses values that are not finite.
    pub fn load_layers(
        &self,
        parameters: &Parameters,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<LoadedLayers> {
        let (all, mut layers) = (parameters.all(), LoadedLayers::default());
        let layer = |name: &str| name.rsplit_once('.').map_or(name, |(layer, _)| layer).to_owned();
        for (name, parameter) in &all {
            if !wanted(name) || self.shape(&canonical(name)) != Some(parameter.value().shape()) {
                layers.new.insert(layer(name));
            }
        }
        for (name, parameter) in all.iter().filter(|(name, _)| !layers.new.contains(&layer(name))) {
            let own = &self.names[&canonical(name)];
            let values = self.weights.to_vec::<f32>(own)?;
            if !values.iter().all(|value| value.is_finite()) {
                return Err(self.error(format!("is damaged: {own:?} holds NaN or infinity")));
            }
            parameter.set(&Tensor::from_slice(
                parameters.gpu(),
                parameter.value().shape(),
                &values,
            )?)?;
            layers.loaded += 1;
        }
        Ok(layers)
    }
}

/// One name for a weight, whichever wrapper, trunk or version of torchvision saved it.
fn canonical(name: &str) -> String {
    let name =
        ["module.", "model."].iter().fold(name, |name, wrapper| name.trim_start_matches(wrapper));
    let within = TRUNK_SCOPES.iter().find_map(|scope| name.strip_prefix(scope)).unwrap_or(name);
    match name.split('.').collect::<Vec<_>>()[..] {
        _ if ["conv1.", "bn1.", "layer"].iter().any(|start| within.starts_with(start)) => {
            format!("{}{within}", TRUNK_SCOPES[0])
        }
        ["backbone", "fpn", blocks, level, kind] => {
            format!("backbone.fpn.{blocks}.{level}.0.{kind}")
        }
        ["rpn", "head", "conv", kind] => format!("rpn.head.conv.0.0.{kind}"),
        _ => name.into(),
    }
}
