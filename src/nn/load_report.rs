//! What a partial load reports.

use std::fmt;

/// What [`Parameters::load_matching`](super::Parameters::load_matching) did. Each list is sorted,
/// and its names are relative to the scope. It prints as a short summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "some weights, or all, may not have been loaded"]
#[non_exhaustive]
pub struct LoadReport {
    /// The weights and buffers that took the file's values.
    pub loaded: Vec<String>,
    /// Those that the file lacks. They keep their values.
    pub missing: Vec<String>,
    /// The file's tensors that the model lacks.
    pub unexpected: Vec<String>,
    /// The names that both have, with other shapes or element types. They keep their values.
    pub mismatched: Vec<Mismatch>,
}

/// A tensor of a file that does not fit the weight of its name. If the two shapes are equal, the
/// element types differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its name.
    pub name: String,
    /// Its shape in the file.
    pub file_shape: Vec<usize>,
    /// Its shape in the model.
    pub model_shape: Vec<usize>,
}

impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} loaded", self.loaded.len())?;
        list(f, "missing", self.missing.iter().map(|name| format!("{name:?}")))?;
        list(f, "unexpected", self.unexpected.iter().map(|name| format!("{name:?}")))?;
        list(f, "mismatched", self.mismatched.iter().map(Mismatch::to_string))
    }
}

fn list(
    f: &mut fmt::Formatter<'_>,
    kind: &str,
    items: impl ExactSizeIterator<Item = String>,
) -> fmt::Result {
    const SHOWN: usize = 5;
    let count = items.len();
    if count == 0 {
        return Ok(());
    }
    let shown = Vec::from_iter(items.take(SHOWN).chain((count > SHOWN).then(|| "...".into())));
    write!(f, "; {count} {kind}: {}", shown.join(", "))
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, file_shape, model_shape } = self;
        match file_shape == model_shape {
            true => write!(f, "{name:?} (another element type in the file)"),
            false => {
                write!(f, "{name:?} ({file_shape:?} in the file, {model_shape:?} in the model)")
            }
        }
    }
}
