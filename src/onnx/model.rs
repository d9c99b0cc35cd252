//! A loaded model.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use prost::bytes::Bytes;

use super::compile::Compiler;
use super::errors::{invalid, within};
use super::file::{self, Folder, ModelDef};
use super::graph::{Graph, Run};
use super::ledger::Ledger;
use super::plans::Plans;
use super::port::listed;
use super::{Header, ModelOptions, Port, Value, support};
use crate::gpu::Call;
use crate::{Error, Gpu, Precision, Result};

/// An ONNX model of opset 7 or later, with its weights on a device.
///
/// Any number of threads may run one model at once, each with its own input sizes. The
/// [module](super) has an example, and the limits.
pub struct Model {
    graph: Graph,
    plans: Plans,
    /// What its constants take on the host.
    ledger: Ledger,
    inputs: Vec<Port>,
    /// The inputs that have defaults. The value is `None` where a run may not override it.
    defaults: HashMap<String, Option<Value>>,
    outputs: Vec<Port>,
    header: Header,
    metadata: BTreeMap<String, String>,
    /// Exporters name weights after their layers, which tells architectures apart.
    #[cfg(feature = "vision")]
    pub(crate) weight_names: Vec<String>,
    gpu: Gpu,
    precision: Option<Precision>,
}

/// The results of one run, by the model's own names.
#[derive(Clone, Debug)]
pub struct Outputs(Vec<(String, Value)>);

impl Model {
    /// Reads and checks a model, folds its constants and uploads its weights.
    ///
    /// Calls of the file's local functions are inlined. Nodes and weights that no output needs are
    /// dropped first, so they may be unsupported. Nodes with only constant inputs are computed once,
    /// in `f32`, and then the graph is [fused](super#fusion). Most nodes that only a `Shape` reads are
    /// dropped too. A fault in those is reported only if it keeps their shape from being worked out.
    ///
    /// External data must lie in the model's folder or below it. If `path` is a symbolic link, the
    /// data may also link to a file beside the real model, as in Hugging Face's cache. Checksums of
    /// external data are not verified.
    ///
    /// # Errors
    ///
    /// | Fault | Error |
    /// |---|---|
    /// | Unsupported operators or types, in any subgraph, or an opset before 7 | [`Error::Unsupported`], which lists them all, before any weight is loaded |
    /// | onnxruntime's own operators, its `.ort` format, or sparse weights | [`Error::Unsupported`] |
    /// | An attribute that the operator does not read | [`Error::Unsupported`] |
    /// | A checkpoint of this library, other safetensors, a PyTorch file or a Git LFS pointer | [`Error::Model`], which says what the file is |
    /// | A truncated or damaged file, a cycle, or a name that nothing makes | [`Error::Model`] |
    /// | An input or an output with no declared type | [`Error::Model`] |
    /// | External data outside the model's folder, by its path or through a link | [`Error::Model`] |
    /// | A file that is missing or unreadable, or external data that is cut short | [`Error::File`] |
    pub fn open(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(gpu, path, &ModelOptions::new())
    }

    /// Like [`open`](Self::open), with [options](ModelOptions) that choose the outputs, or the inputs
    /// whose defaults a run may override.
    pub fn open_with(gpu: &Gpu, path: impl AsRef<Path>, options: &ModelOptions) -> Result<Self> {
        let (call, path) = (Call::new("Model::open", gpu), path.as_ref());
        let unreadable = |message| Error::File { op: call.op, path: path.into(), message };
        let bytes = file::read(path).map_err(unreadable)?;
        Self::load(call, bytes.into(), Some(&Folder::of(path)), options)
            .map_err(|error| within(path.display(), error))
    }

    /// Like [`open`](Self::open), for a model in memory, which can have no external data.
    pub fn from_bytes(gpu: &Gpu, bytes: &[u8]) -> Result<Self> {
        Self::from_bytes_with(gpu, bytes, &ModelOptions::new())
    }

    /// Like [`open_with`](Self::open_with), for a model in memory.
    pub fn from_bytes_with(gpu: &Gpu, bytes: &[u8], options: &ModelOptions) -> Result<Self> {
        Self::load(
            Call::new("Model::from_bytes", gpu),
            Bytes::copy_from_slice(bytes),
            None,
            options,
        )
    }

    fn load(
        call: Call<'_>,
        bytes: Bytes,
        folder: Option<&Folder>,
        options: &ModelOptions,
    ) -> Result<Self> {
        let ModelDef { graph, header, metadata } = ModelDef::parse(bytes, options)?;
        support::check(&graph)?;
        let inputs = graph.inputs.iter().map(|input| input.port()).collect::<Result<_>>()?;
        let outputs = graph.outputs.iter().map(|output| output.port()).collect::<Result<_>>()?;
        let mut defaults: HashMap<_, _> =
            graph.fixed_inputs.iter().map(|name| (name.clone(), None)).collect();
        for tensor in
            graph.initializers.iter().filter(|tensor| options.overridable.contains(&tensor.name))
        {
            if graph.inputs.iter().any(|input| input.name == tensor.name) {
                defaults.insert(tensor.name.clone(), Some(tensor.load(call, folder)?));
            }
        }
        #[cfg(feature = "vision")]
        let weight_names = graph.initializers.iter().map(|tensor| tensor.name.clone()).collect();
        // What is folded now serves runs of any precision.
        let run = &Run { is_exact: true, ..Run::new(call.gpu) };
        let compile = || Compiler { call, run, folder, is_main: true }.compile(&graph, &[]);
        let graph = Precision::F32.scope(compile)?;
        let (plans, ledger, gpu) = (Plans::default(), run.ledger.fork(), call.gpu.clone());
        Ok(Self {
            graph,
            plans,
            ledger,
            inputs,
            defaults,
            outputs,
            header,
            metadata,
            #[cfg(feature = "vision")]
            weight_names,
            gpu,
            precision: None,
        })
    }

    /// Makes every run use this precision, whatever the device's or the calling thread's is.
    ///
    /// Any model may use [`Precision::F16`] in its products, not only one of float16.
    #[must_use]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// What [`run`](Self::run) takes, in the model's order. An input that has a default is listed only
    /// if it is [overridable](ModelOptions::overridable).
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What [`run`](Self::run) gives, in the model's order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Not part of the stable API. It serves the Python package.
    #[doc(hidden)]
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The model's free-form text entries, such as the class names of a YOLO export.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The device that it runs on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Runs the model on a [`Value`] or a [`Tensor`](crate::Tensor) for each of its inputs.
    ///
    /// An `f32` tensor serves for any float input, and an `i32` tensor for any integer or bool input
    /// that its elements fit. No gradient flows through a model.
    ///
    /// The first run compiles kernels and packs weights. Launches are recorded as by a
    /// [`Plan`](crate::Plan), and replayed for the last eight sets of input shapes. Nodes that wait, or
    /// that read the elements of a small input on the host, are not replayed and run as usual. Each
    /// buffer is reused after its last use.
    ///
    /// # Waiting
    ///
    /// Shapes, and arithmetic on host values of up to 1,024 elements, stay on the host. A run waits
    /// for the device only:
    ///
    /// - after `NonZero` and `NonMaxSuppression`, whose sizes depend on data;
    /// - where an `If`, a `Loop` or a shape reads a value that the device computed;
    /// - for a `Pow` of integers to floats;
    /// - for [integers that have or may have passed 32 bits](super#integers-past-32-bits).
    ///
    /// Reading an output waits for the rest.
    ///
    /// # Errors
    ///
    /// An input that is missing, unknown or given twice is [`Error::InvalidArgument`]. One of the wrong
    /// type is [`Error::DType`], and one of the wrong shape is [`Error::Shape`]. Each lists the names,
    /// types and shapes that the model expects.
    ///
    /// Values that a node cannot use give that operator's error, which names the node. A fault that
    /// the device finds, such as an index out of range, does not name the node. It is reported when
    /// an output that depends on it is read.
    pub fn run(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
    ) -> Result<Outputs> {
        let given = inputs.into_iter().map(|(name, value)| (name.as_ref().into(), value.into()));
        let arguments = self.arguments(given.collect()).map_err(|error| {
            within(format_args!("the model's inputs are {}", listed(&self.inputs)), error)
        })?;
        let precision = self.precision.unwrap_or_else(|| self.gpu.precision());
        let values = precision.scope(|| self.compute(&arguments))?;
        let named =
            self.outputs.iter().zip(values).map(|(port, value)| match value.element_type() {
                element if element == port.element => {
                    Ok((port.name.clone(), value.without_upload()))
                }
                element => Err(invalid(format!("output {port} came out as {element}"))),
            });
        named.collect::<Result<_>>().map(Outputs)
    }

    /// Runs the graph, and again with the host's integers if those of the device overflowed.
    fn compute(&self, arguments: &[Value]) -> Result<Vec<Value>> {
        let call = Call::new("Model::run", &self.gpu);
        let placed = || {
            arguments.iter().map(|value| value.clone().placed_for_run(call)).collect::<Result<_>>()
        };
        let run = Run::with_ledger(&self.gpu, self.ledger.fork());
        let first = self.plans.run(&self.graph, &run, placed()?);
        if !run.may_overflow.get() {
            return first;
        }
        let outputs = first.as_ref().map_err(Error::clone);
        let outcome = outputs.and_then(|all| {
            all.iter().filter_map(Value::device).try_for_each(|own| own.storage().wait())
        });
        if !matches!(outcome, Err(Error::InvalidData { .. })) {
            return first;
        }
        let exact = Run { is_exact: true, ..Run::with_ledger(&self.gpu, self.ledger.fork()) };
        // A fault of another kind stays with the outputs that it reached.
        self.graph.run(&exact, placed()?).or_else(|error| first.map_err(|_| error))
    }

    /// The given values in the order of the inputs.
    fn arguments(&self, given: Vec<(String, Value)>) -> Result<Vec<Value>> {
        let call = Call::new("Model::run", &self.gpu);
        let mut values: HashMap<_, _> =
            self.inputs.iter().map(|port| (port.name(), None)).collect();
        for (name, value) in given {
            match values.get_mut(name.as_str()) {
                Some(place @ None) => *place = Some(value),
                Some(_) => return Err(call.bad_argument(format!("{name:?} is given twice"))),
                None if self.defaults.contains_key(&name) => {
                    return Err(call.bad_argument(format!(
                        "{name:?} was loaded as a constant; name it in `ModelOptions::overridable`"
                    )));
                }
                None => return Err(call.bad_argument(format!("{name:?} is none of them"))),
            }
        }
        let default = |port: &Port| self.defaults.get(port.name())?.clone();
        let argument =
            |port: &Port| match values.remove(port.name()).flatten().or_else(|| default(port)) {
                Some(value) => port.check_input(call, value),
                None => Err(call.bad_argument(format!("{:?} is missing", port.name))),
            };
        self.inputs.iter().map(argument).collect()
    }
}

impl Outputs {
    /// The output of this name. The error lists the names that there are.
    pub fn get(&self, name: &str) -> Result<&Value> {
        self.iter().find(|&(own, _)| own == name).map(|(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = self.iter().map(|(name, _)| name).collect();
            let message = format!("there is no output {name:?}; the outputs are {names:?}");
            Error::InvalidArgument { op: "Outputs::get", message }
        })
    }

    /// All outputs, in the model's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Model({} -> {})", listed(&self.inputs), listed(&self.outputs))
    }
}
