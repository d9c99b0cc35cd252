//! The store of a model's named weights.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::{Init, Parameter};
use crate::gpu::Call;
use crate::ops::random::Key;
use crate::sync::lock;
use crate::{DType, Gpu, Result, Tensor};

/// The named weights of a model, on one device. Clones share them.
///
/// A [scope](Self::scope) is a `Parameters` too. Every method acts on what is under its scope,
/// and takes and gives names relative to it.
#[derive(Clone)]
pub struct Parameters {
    store: Arc<Store>,
    /// Empty, or ends with a dot.
    prefix: String,
}

struct Store {
    entries: Mutex<BTreeMap<String, Parameter>>,
    gpu: Gpu,
    seed: u64,
}

/// A weight or a buffer that is yet to be added.
#[derive(Clone, Copy)]
pub(super) struct Initial<'a> {
    name: &'a str,
    value: &'a Tensor,
    is_buffer: bool,
}

impl<'a> Initial<'a> {
    pub fn weight(name: &'a str, value: &'a Tensor) -> Self {
        Self { name, value, is_buffer: false }
    }

    pub fn buffer(name: &'a str, value: &'a Tensor) -> Self {
        Self { name, value, is_buffer: true }
    }
}

impl Parameters {
    /// An empty store.
    ///
    /// A weight's initial values are drawn on the device, from `seed` and its full name alone. So
    /// adding a layer does not change the others. Another adapter may round them differently.
    pub fn new(gpu: &Gpu, seed: u64) -> Self {
        let store = Store { entries: Mutex::default(), gpu: gpu.clone(), seed };
        Self { store: Arc::new(store), prefix: String::new() }
    }

    /// The device that holds the weights.
    pub fn gpu(&self) -> &Gpu {
        &self.store.gpu
    }

    /// The part of the store whose names start with `name` and a dot.
    ///
    /// So `scope("layer1").scope(0)` holds the names that start with `layer1.0.`.
    #[must_use]
    pub fn scope(&self, name: impl fmt::Display) -> Self {
        let name = name.to_string();
        let dot = if name.is_empty() || name.ends_with('.') { "" } else { "." };
        Self { store: Arc::clone(&self.store), prefix: format!("{}{name}{dot}", self.prefix) }
    }

    /// Adds a weight that starts as `init` says, for a layer of your own. Compute with
    /// [`Parameter::tensor`].
    pub fn weight(&self, name: &str, shape: impl AsRef<[usize]>, init: Init) -> Result<Parameter> {
        let (call, shape) = (Call::new("Parameters::weight", self.gpu()), shape.as_ref());
        let value = init.tensor(call, shape, shape, self.key(name))?;
        self.add(call, [Initial::weight(name, &value)]).map(|[weight]| weight)
    }

    /// Adds a weight that starts as `value`.
    pub fn weight_from(&self, name: &str, value: &Tensor) -> Result<Parameter> {
        let call = Call::new("Parameters::weight_from", self.gpu());
        call.expect(name, value, DType::F32)?;
        self.add(call, [Initial::weight(name, value)]).map(|[weight]| weight)
    }

    /// Adds a tensor of either type that is saved and copied with the weights, but not trained.
    pub fn buffer(&self, name: &str, value: &Tensor) -> Result<Parameter> {
        let call = Call::new("Parameters::buffer", self.gpu());
        call.expect(name, value, value.dtype())?;
        self.add(call, [Initial::buffer(name, value)]).map(|[buffer]| buffer)
    }

    /// The weight or buffer of this name.
    pub fn get(&self, name: &str) -> Option<Parameter> {
        lock(&self.store.entries).get(&self.full_name(name)).cloned()
    }

    /// Every weight and buffer, by name.
    pub fn all(&self) -> BTreeMap<String, Parameter> {
        let entries = lock(&self.store.entries);
        let own = entries.iter().filter_map(|(name, parameter)| {
            Some((name.strip_prefix(&self.prefix)?.to_owned(), parameter.clone()))
        });
        own.collect()
    }

    /// Stops training the weight or the scope named `prefix`, or everything if it is empty.
    /// `layer1` does not match `layer10`, and no match is an error. This marks what exists now, so
    /// build the layers first.
    ///
    /// Frozen layers at the start of a model cost no backward work, and keep no activations. A
    /// frozen layer after a trained one computes only its input's gradient. A frozen
    /// [`BatchNorm`](super::BatchNorm) uses its running statistics.
    pub fn freeze(&self, prefix: &str) -> Result<()> {
        self.set_frozen(Call::new("Parameters::freeze", self.gpu()), prefix, true)
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn unfreeze(&self, prefix: &str) -> Result<()> {
        self.set_frozen(Call::new("Parameters::unfreeze", self.gpu()), prefix, false)
    }

    /// Takes the values and the frozen flags of `source`, the same model on any device. Only what
    /// has changed since the last copy is moved. After an error nothing has changed.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        let call = Call::new("Parameters::copy_from", self.gpu());
        let (own, originals) = (self.all(), source.all());
        let is_in_both = |name: &&String| own.contains_key(*name) && originals.contains_key(*name);
        if let Some(name) = own.keys().chain(originals.keys()).find(|name| !is_in_both(name)) {
            return Err(call.bad_argument(format!(
                "only one of the two stores has {name:?}; build the same model on both"
            )));
        }
        let mut copies = Vec::new();
        for (parameter, original) in own.values().zip(originals.values()) {
            let state = original.state();
            let is_stale = parameter.state().version != state.version;
            let copy = is_stale.then(|| state.leaf.detached().to_gpu(self.gpu())).transpose()?;
            if let Some(copy) = &copy {
                parameter.check_compatible(call.op, "the source's", copy)?;
            }
            copies.push((parameter, copy, state));
        }
        for (parameter, copy, state) in copies {
            if let Some(copy) = copy {
                parameter.replace_as(&copy, state.version);
            }
            parameter.set_frozen(state.is_frozen);
        }
        Ok(())
    }

    /// Adds all of these, or none.
    pub(super) fn add<const N: usize>(
        &self,
        call: Call<'_>,
        new: [Initial<'_>; N],
    ) -> Result<[Parameter; N]> {
        let mut entries = lock(&self.store.entries);
        for Initial { name, .. } in new {
            let whole = self.full_name(name);
            if name.is_empty() || entries.contains_key(&whole) {
                return Err(call.bad_argument(format!(
                    "the name {whole:?} is taken or incomplete; give each layer a `scope` of its \
                     own, and clone a layer to share its weights"
                )));
            }
        }
        Ok(new.map(|Initial { name, value, is_buffer }| {
            let parameter = Parameter::new(self.full_name(name), value, is_buffer);
            entries.insert(parameter.name().to_owned(), parameter.clone());
            parameter
        }))
    }

    pub(super) fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The random key that initialises the weight `name`.
    pub(super) fn key(&self, name: &str) -> Key {
        Key(self.store.seed).named(&self.full_name(name))
    }

    fn set_frozen(&self, call: Call<'_>, prefix: &str, is_frozen: bool) -> Result<()> {
        let selected: Vec<_> =
            self.scope(prefix).all().into_values().chain(self.get(prefix)).collect();
        if selected.is_empty() {
            return Err(self.no_weights_error(call, prefix));
        }
        selected.iter().for_each(|parameter| parameter.set_frozen(is_frozen));
        Ok(())
    }

    pub(super) fn no_weights_error(&self, call: Call<'_>, prefix: &str) -> crate::Error {
        call.bad_argument(format!(
            "there is no weight under {:?}; build the layers first, and see `all` for their names",
            self.full_name(prefix)
        ))
    }
}

impl fmt::Debug for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Parameters({:?}, {} tensors)", self.prefix, self.all().len())
    }
}
