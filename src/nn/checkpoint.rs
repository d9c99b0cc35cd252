//! A training run's whole state in one safetensors file.

use std::collections::BTreeMap;
use std::path::Path;

use super::optimizer::{WeightState, is_non_negative};
use super::save::{RESERVED, check_keys, save};
use super::{Optimizer, Parameter, Parameters, Weights};
use crate::files::{CHECKSUM, Checksum, Metadata, Reader};
use crate::gpu::Call;
use crate::{Error, Result, Tensor};

const FORMAT_VERSION: u64 = 1;
const VERSION: &str = "inbounds.version";
const STEP: &str = "inbounds.step";
const METHOD: &str = "inbounds.optimizer";
const LEARNING_RATE: &str = "inbounds.learning_rate";
/// A JSON object: how often each weight has been updated.
const UPDATES: &str = "inbounds.updates";
/// The start of the names of the optimiser's tensors.
const STATE: &str = "optimizer.";

const OPEN: &str = "Checkpoint::open";

/// A training run's whole state in one file: the weights and buffers, the optimiser's state, the
/// step, and text of your own.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use inbounds::nn::{Checkpoint, Linear, Optimizer, Parameters, Sgd};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("checkpoint.safetensors");
/// # let parameters = Parameters::new(&inbounds::Gpu::new()?, 7);
/// # Linear::builder(4, 2).build(&parameters.scope("fc"))?;
/// let mut optimizer = Optimizer::sgd(&parameters, Sgd::new(0.1))?;
/// Checkpoint::save(&path, &optimizer, 100, &BTreeMap::new())?;
///
/// let checkpoint = Checkpoint::open(&path)?;
/// checkpoint.resume(&mut optimizer)?;
/// assert_eq!(checkpoint.step(), 100);
/// # Ok::<(), inbounds::Error>(())
/// ```
///
/// A resumed run continues [bit for bit](crate::Gpu#repeatable-results), if its batches and seeds
/// follow from the step's number. A newer version, a damaged file, or another model or optimiser is
/// an [`Error::File`], and changes nothing.
///
/// # The format, version 1
///
/// A checkpoint is a safetensors file.
///
/// | Entry | Holds |
/// |---|---|
/// | Tensor `NAME` | A weight or a buffer |
/// | Tensor `optimizer.NAME.momentum_buffer` | SGD's velocity |
/// | Tensors `optimizer.NAME.exp_avg`, `optimizer.NAME.exp_avg_sq` | AdamW's moments |
/// | Metadata `inbounds.version`, `inbounds.step`, `inbounds.learning_rate` | Numbers |
/// | Metadata `inbounds.optimizer` | `sgd`, `sgd with momentum` or `adamw` |
/// | Metadata `inbounds.updates` | A JSON object: how often each weight has been updated |
/// | Metadata `inbounds.checksum` | A CRC-32 of the other metadata and all tensors |
/// | Other metadata | Yours |
///
/// PyTorch reads it:
///
/// ```python
/// tensors = safetensors.torch.load_file("checkpoint.safetensors")
/// model.load_state_dict({k: v for k, v in tensors.items() if not k.startswith("optimizer.")})
/// ```
///
/// A checkpoint whose tensors were changed elsewhere fails its checksum. Read it with
/// [`Weights::open`] and [`Parameters::load`].
#[derive(Debug)]
pub struct Checkpoint {
    weights: Weights,
    step: u64,
    method: String,
    learning_rate: f64,
    updates: BTreeMap<String, u64>,
    metadata: Metadata,
}

fn state_name(weight: &str, kind: &str) -> String {
    format!("{STATE}{weight}.{kind}")
}

impl Checkpoint {
    /// Saves `optimizer` with the parameters that it was given. `step` is yours to count, and
    /// `metadata` yours to fill, with keys that do not start with `inbounds.`. The same state gives
    /// the same bytes.
    ///
    /// The file is written under a hidden name beside `path`, synced, and renamed. A process that
    /// is killed leaves the old file whole, and the next save to that path removes the unfinished
    /// one. If two processes save to one path at once, the last to finish wins.
    pub fn save(
        path: impl AsRef<Path>,
        optimizer: &Optimizer,
        step: u64,
        metadata: &BTreeMap<String, String>,
    ) -> Result<()> {
        let call = Call::new("Checkpoint::save", optimizer.parameters.gpu());
        let parameters = optimizer.parameters.all();
        if let Some(name) = parameters.keys().find(|name| name.starts_with(STATE)) {
            return Err(call.bad_argument(format!(
                "the weight {name:?} has a name that is kept for the optimiser; rename its scope"
            )));
        }
        let weights = parameters.into_iter().map(|(name, parameter)| (name, parameter.value()));
        let moments = optimizer.states.iter().flat_map(|(name, state)| {
            let names = optimizer.state_names().iter().map(|kind| state_name(name, kind));
            names.zip(state.tensors.iter().cloned())
        });
        let updates = optimizer.states.iter().map(|(name, state)| (name, state.updates));
        let own = [
            (VERSION, FORMAT_VERSION.to_string()),
            (STEP, step.to_string()),
            (METHOD, optimizer.method_name().to_owned()),
            (LEARNING_RATE, format!("{:?}", optimizer.learning_rate())),
            (UPDATES, serde_json::Value::from_iter(updates).to_string()),
            (CHECKSUM, String::new()),
        ];
        check_keys(call.op, metadata)?;
        let mut metadata = metadata.clone();
        metadata.extend(own.map(|(key, value)| (key.to_owned(), value)));
        save(call.op, path.as_ref(), weights.chain(moments), metadata)
    }

    /// Opens a checkpoint, and reads it through to check that it is whole. This needs no device.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = Reader::open(OPEN, path.as_ref())?;
        if !file.metadata().contains_key(VERSION) {
            let message = "is not a checkpoint; read plain weights with `Weights::open`";
            return Err(file.error(OPEN, message.into()));
        }
        let version = entry(&file, VERSION, |text| text.parse::<u64>().ok().filter(|&v| v > 0))?;
        if version > FORMAT_VERSION {
            return Err(file.error(
                OPEN,
                format!(
                    "is a checkpoint of version {version}, and this release reads up to version \
                 {FORMAT_VERSION}; use a newer release of inbounds"
                ),
            ));
        }
        verify(&file)?;
        let mut metadata = file.metadata().clone();
        metadata.retain(|key, _| !key.starts_with(RESERVED));
        let rate = |text: &str| text.parse().ok().filter(|&rate| is_non_negative(rate));
        Ok(Self {
            step: entry(&file, STEP, |text| text.parse().ok())?,
            method: entry(&file, METHOD, |text| Some(text.to_owned()))?,
            learning_rate: entry(&file, LEARNING_RATE, rate)?,
            updates: entry(&file, UPDATES, |text| serde_json::from_str(text).ok())?,
            metadata,
            weights: Weights { file },
        })
    }

    /// The step that it was saved with.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The text that it was saved with.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Gives `parameters` the saved weights and buffers. Both must have the same names and shapes.
    /// After an error nothing has changed.
    pub fn load(&self, parameters: &Parameters) -> Result<()> {
        let values = self.values(Call::new("Checkpoint::load", parameters.gpu()), parameters)?;
        values.iter().for_each(|(parameter, value)| parameter.replace(value));
        Ok(())
    }

    /// As [`load`](Self::load) for the optimiser's parameters, and also restores its state and its
    /// learning rate. Its other settings, and what is frozen, stay as your program set them.
    pub fn resume(&self, optimizer: &mut Optimizer) -> Result<()> {
        let parameters = optimizer.parameters.clone();
        let call = Call::new("Checkpoint::resume", parameters.gpu());
        let (saved, given) = (&self.method, optimizer.method_name());
        if saved != given {
            return Err(self.weights.file.error(call.op, format!(
                "was trained by {saved:?}, not by {given:?}; use the same optimiser, or take only \
                 the weights with `load`"
            )));
        }
        let values = self.values(call, &parameters)?;
        let mut states = BTreeMap::new();
        for (name, &updates) in &self.updates {
            let weight = parameters.get(name).ok_or_else(|| self.unknown(call, name))?.value();
            let read = |kind: &&str| {
                let name = state_name(name, kind);
                self.weights.check_compatible(call.op, &name, &weight)?;
                self.weights.upload(call, &name)
            };
            let tensors = optimizer.state_names().iter().map(read).collect::<Result<_>>()?;
            states.insert(name.clone(), WeightState { updates, tensors });
        }
        optimizer.set_learning_rate(self.learning_rate)?;
        optimizer.states = states;
        values.iter().for_each(|(parameter, value)| parameter.replace(value));
        Ok(())
    }

    fn values(&self, call: Call<'_>, parameters: &Parameters) -> Result<Vec<(Parameter, Tensor)>> {
        let is_known = |name: &&str| name.starts_with(STATE) || parameters.get(name).is_some();
        match self.weights.names().find(|name| !is_known(name)) {
            Some(name) => Err(self.unknown(call, name)),
            None => parameters.read(call, &self.weights),
        }
    }

    fn unknown(&self, call: Call<'_>, name: &str) -> Error {
        let message =
            format!("holds {name:?}, which the model lacks; build the model that was saved");
        self.weights.file.error(call.op, message)
    }
}

fn entry<T>(file: &Reader, key: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
    let value = file.metadata().get(key).and_then(|text| parse(text));
    value.ok_or_else(|| file.error(OPEN, format!("is damaged: {key} is missing or unreadable")))
}

fn verify(file: &Reader) -> Result<()> {
    let mut checksum = Checksum::of_metadata(file.metadata());
    for (name, info) in file.tensors() {
        checksum.add_tensor(name, info.dtype, &info.shape, &file.read(OPEN, name)?);
    }
    if file.metadata().get(CHECKSUM) != Some(&checksum.finish()) {
        let message = "is damaged or was edited: its contents do not match its checksum; use \
                       another copy, or read what it holds with `Weights::open`";
        return Err(file.error(OPEN, message.into()));
    }
    Ok(())
}
