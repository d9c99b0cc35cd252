//! A loaded model.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use prost::bytes::Bytes;

use super::compile::Compiler;
use super::errors::{invalid, within};
use super::file::{self, Folder, ModelDef};
use super::graph::{Graph, Run};
use super::plans::Plans;
use super::port::listed;
use super::{Port, Value, operators};
use crate::gpu::Call;
use crate::{Error, Gpu, Precision, Result};

/// An ONNX model of opset 11 or later, with its weights on a device. Threads may share it.
pub struct Model {
    graph: Graph,
    plans: Plans,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    metadata: BTreeMap<String, String>,
    gpu: Gpu,
    precision: Option<Precision>,
}

/// The results of one run, by the model's own names.
#[derive(Clone, Debug)]
pub struct Outputs(Vec<(String, Value)>);

impl Model {
    /// Reads and checks a model, folds its constants and uploads its weights. External data must
    /// lie in the model's folder or below it.
    pub fn open(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        let (call, path) = (Call::new("Model::open", gpu), path.as_ref());
        let unreadable = |message| Error::File { op: call.op, path: path.into(), message };
        let bytes = file::read(path).map_err(unreadable)?;
        Self::load(call, bytes.into(), Some(&Folder::of(path)))
            .map_err(|error| within(path.display(), error))
    }

    /// Like [`open`](Self::open), for a model in memory, which can have no external data.
    pub fn from_bytes(gpu: &Gpu, bytes: &[u8]) -> Result<Self> {
        Self::load(Call::new("Model::from_bytes", gpu), Bytes::copy_from_slice(bytes), None)
    }

    fn load(call: Call<'_>, bytes: Bytes, folder: Option<&Folder>) -> Result<Self> {
        let ModelDef { graph, opset, metadata } = ModelDef::parse(bytes)?;
        let opset = operators::check_supported(&graph, opset)?;
        let inputs = graph.inputs.iter().map(|input| input.port()).collect::<Result<_>>()?;
        let outputs = graph.outputs.iter().map(|output| output.port()).collect::<Result<_>>()?;
        // What is folded now serves runs of any precision.
        let compile = || Compiler { call, opset, folder, is_main: true }.compile(&graph, &[]);
        let graph = Precision::F32.scope(compile)?;
        let (plans, gpu) = (Plans::default(), call.gpu.clone());
        Ok(Self { graph, plans, inputs, outputs, metadata, gpu, precision: None })
    }

    /// The same model, which runs in this precision, whatever its device's or its caller's is.
    #[must_use]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// What [`run`](Self::run) needs, in the model's order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What [`run`](Self::run) gives, in the model's order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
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
    /// An `f32` tensor serves for any float input, and an `i32` tensor for any other. This waits
    /// for the device only where a shape or a branch depends on its results. Reading an output
    /// waits for the rest, and reports the faults found on the way.
    ///
    /// Launches are recorded, and replayed for inputs of the same shapes, as by a
    /// [`Plan`](crate::Plan).
    pub fn run(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
    ) -> Result<Outputs> {
        let given = inputs.into_iter().map(|(name, value)| (name.as_ref().into(), value.into()));
        let arguments = self.arguments(given.collect()).map_err(|error| {
            within(format_args!("the model's inputs are {}", listed(&self.inputs)), error)
        })?;
        let precision = self.precision.unwrap_or_else(|| self.gpu.precision());
        let values =
            precision.scope(|| self.plans.run(&self.graph, &Run::new(&self.gpu), arguments))?;
        let named =
            self.outputs.iter().zip(values).map(|(port, value)| match value.element_type() {
                element if element == port.element => {
                    Ok((port.name.clone(), value.without_upload()))
                }
                element => Err(invalid(format!("output {port} came out as {element}"))),
            });
        named.collect::<Result<_>>().map(Outputs)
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
                None => return Err(call.bad_argument(format!("{name:?} is none of them"))),
            }
        }
        let argument = |port: &Port| match values.remove(port.name()).flatten() {
            Some(value) => port.check_input(call, value)?.admitted(call),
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
