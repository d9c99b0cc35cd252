//! Choices that are made when a model is loaded.

/// Options of [`Model::open_with`](super::Model::open_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelOptions {
    pub(super) outputs: Option<Vec<String>>,
    pub(super) overridden: Vec<String>,
}

impl ModelOptions {
    /// All of the model's outputs, and every default as a constant.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives only these values, in this order. Each is an output of the model, or an inner value
    /// whose type the file declares. Nodes that none of them needs are dropped, even unsupported ones.
    pub fn outputs(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { outputs: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Lets a run override the defaults of these inputs. A run that leaves one out gets its default.
    /// The name of any other input changes nothing.
    ///
    /// Defaults are otherwise constants, since older exporters list every weight as such an input.
    pub fn overridable(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { overridden: names.into_iter().map(Into::into).collect(), ..self }
    }
}
