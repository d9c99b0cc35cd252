//! A shader file and the constants that make one variant of it.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::source::Source;
use crate::{Error, Result};

/// What `{{ name }}` stands for in a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constant {
    /// A size, or a switch as 0 or 1.
    Number(usize),
    /// One of the alternatives that the shader names, as in `{% if function == "max" %}`.
    Name(&'static str),
    /// The cases of a switch on a parameter. The shader numbers them by their positions here.
    Cases(&'static [&'static str]),
}

impl From<usize> for Constant {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Constant {
    fn from(switch: bool) -> Self {
        Self::Number(switch.into())
    }
}

impl From<&'static str> for Constant {
    fn from(name: &'static str) -> Self {
        Self::Name(name)
    }
}

impl From<&'static [&'static str]> for Constant {
    fn from(cases: &'static [&'static str]) -> Self {
        Self::Cases(cases)
    }
}

/// One variant of a shader. Constants are tile sizes and switches; never an image's size, or
/// every new size would compile a pipeline.
///
/// It is the key of its pipeline, since it holds all that its source depends on.
#[derive(Clone, Debug, Eq)]
pub(crate) struct Kernel {
    pub name: &'static str,
    /// Its text, if it is no file of `shaders/`.
    pub(super) text: Option<&'static str>,
    pub(super) constants: SmallVec<[(&'static str, Constant); 4]>,
    /// Sets it apart for the host. The shader does not see it.
    pub label: Option<&'static str>,
}

// Every launch looks its kernel up, so these two read as little text as they can.
impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        let same = |a: &str, b: &str| std::ptr::eq(a, b) || a == b;
        let same_constant = |(a, b): (&(&str, Constant), &(&str, Constant))| match (a.1, b.1) {
            _ if !same(a.0, b.0) => false,
            (Constant::Cases(a), Constant::Cases(b)) if std::ptr::eq(a, b) => true,
            (a, b) => a == b,
        };
        same(self.name, other.name)
            && (self.text, self.label) == (other.text, other.label)
            && self.constants.len() == other.constants.len()
            && self.constants.iter().zip(&other.constants).all(same_constant)
    }
}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
        for (_, constant) in &self.constants {
            match *constant {
                Constant::Number(number) => number.hash(state),
                Constant::Name(name) => name.hash(state),
                Constant::Cases(cases) => cases.first().hash(state),
            }
        }
    }
}

impl Kernel {
    /// The kernel in `shaders/NAME.wgsl`.
    pub fn new(name: &'static str) -> Self {
        Self { name, text: None, constants: SmallVec::new(), label: None }
    }

    /// Sets a constant, which the shader must use.
    pub fn with(mut self, name: &'static str, value: impl Into<Constant>) -> Self {
        // A kernel with many constants is named at every call, and should allocate only once.
        if self.constants.len() == self.constants.inline_size() {
            self.constants.reserve_exact(8);
        }
        self.constants.push((name, value.into()));
        self
    }

    pub fn labelled(self, label: &'static str) -> Self {
        Self { label: Some(label), ..self }
    }

    /// The value of the constant `name`, if it is set to a number.
    pub fn number(&self, name: &str) -> Option<usize> {
        self.constants.iter().find_map(|&constant| match constant {
            (own, Constant::Number(number)) if own == name => Some(number),
            _ => None,
        })
    }

    /// The plain WGSL of this variant.
    pub fn source(&self) -> Result<Source> {
        Source::of(self).map_err(|message| self.failed(message))
    }

    pub(super) fn failed(&self, message: String) -> Error {
        Error::Shader { kernel: self.to_string(), message }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.constants.iter().try_for_each(|(name, value)| match value {
            Constant::Number(number) => write!(f, " {name}={number}"),
            Constant::Name(choice) => write!(f, " {name}={choice}"),
            Constant::Cases([only]) => write!(f, " {name}={only}"),
            Constant::Cases(_) => Ok(()),
        })?;
        self.label.map_or(Ok(()), |label| write!(f, " {label}"))
    }
}
