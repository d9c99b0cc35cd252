//! Choices that are made when a model is loaded.

/// Options of [`Model::open_with`](super::Model::open_with) and
/// [`Model::from_bytes_with`](super::Model::from_bytes_with).
///
/// ```
/// use inbounds::onnx::{Model, ModelOptions};
/// # use testkit::onnx::{FLOAT, Graph};
/// # let gpu = inbounds::Gpu::new()?;
/// # let graph = Graph::new().input("score_threshold", FLOAT, &[]);
/// # let graph = graph.floats("score_threshold", &[], &[0.5]).floats("boxes", &[1, 4], &[0.0; 4]);
/// # let graph = graph.node("scores = Neg score_threshold");
/// # let bytes = graph.output("boxes", FLOAT).output("scores", FLOAT).model();
///
/// let options = ModelOptions::new().outputs(["boxes"]).overridable(["score_threshold"]);
/// let model = Model::from_bytes_with(&gpu, &bytes, &options)?;
/// assert_eq!(model.outputs().len(), 1);
/// # Ok::<(), inbounds::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelOptions {
    pub(super) outputs: Option<Vec<String>>,
    pub(super) overridable: Vec<String>,
}

impl ModelOptions {
    /// All of the model's outputs, and every default as a constant.
    pub fn new() -> Self {
        Self::default()
    }

    /// Computes only these values, in this order. Each is an output of the model, or an inner value
    /// whose type the file declares. Nodes that none of them needs are dropped, even unsupported ones.
    ///
    /// An unknown name, a repeated one or an empty list fails the load.
    pub fn outputs(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { outputs: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Lets a run override the defaults of these inputs. A run that leaves one out gets its default.
    /// Any other name is ignored.
    ///
    /// Otherwise a default is a constant that a run cannot be given, since older exporters list
    /// every weight as an input with a default.
    pub fn overridable(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { overridable: names.into_iter().map(Into::into).collect(), ..self }
    }
}
