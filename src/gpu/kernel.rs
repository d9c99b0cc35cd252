//! A shader file and the constants that make one variant of it.

use std::fmt;

use crate::{Error, Result};

/// The kernel in `shaders/NAME.wgsl`, after the helper files that follow its name.
macro_rules! kernel {
    ($name:literal $(, $helper:literal)*) => {
        $crate::gpu::Kernel::new($name, concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/shared/launch.wgsl")),
            $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $helper, ".wgsl")),)*
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl")),
        ))
    };
}
pub(crate) use kernel;

/// One variant of a shader. Constants are tile sizes and switches; never an image's size, or
/// every new size would compile a pipeline.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub name: &'static str,
    pub(super) template: &'static str,
    pub constants: Vec<(&'static str, usize)>,
}

impl Kernel {
    pub fn new(name: &'static str, template: &'static str) -> Self {
        Self { name, template, constants: Vec::new() }
    }

    /// Sets what `{{ name }}` stands for in the shader.
    pub fn with(mut self, name: &'static str, value: usize) -> Self {
        self.constants.push((name, value));
        self
    }

    /// The plain WGSL of this variant.
    pub fn source(&self) -> Result<String> {
        let mut environment = minijinja::Environment::new();
        environment.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
        let constants = minijinja::Value::from_pairs(self.constants.iter().copied());
        environment
            .render_str(self.template, constants)
            .map_err(|error| Error::Shader { kernel: self.to_string(), message: error.to_string() })
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.constants.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}
