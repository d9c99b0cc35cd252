//! For tests: a pass over naga's IR that takes the liberties with `f32` that WGSL and Metal's
//! fast-math allow, and that software drivers do not take. `docs/arithmetic.md` lists them.

mod copy;
mod liberties;

use std::collections::HashSet;

use copy::Copier;
use naga::Module;
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::Result;
use crate::gpu::options::setting;
use crate::gpu::source::Source;

pub(super) fn is_chosen() -> Result<bool> {
    let parse = |text: &str| (text == "loose").then_some(());
    Ok(setting(None, "INBOUNDS_TEST_ARITHMETIC", "loose", parse)?.is_some())
}

/// The WGSL that a kernel's source must end with, for [`apply`].
pub(super) fn helpers() -> Result<String, String> {
    Source::helpers("runtime/loose.wgsl", ().into())
}

pub(super) fn apply(old: &Module) -> Result<Module, String> {
    let mut validator = Validator::new(ValidationFlags::empty(), Capabilities::all());
    let info = validator.validate(old).map_err(|error| error.to_string())?;
    let (mut new, mut computed) = (old.clone(), HashSet::new());
    // Callers go first, to find which arguments are computed.
    for (index, entry) in old.entry_points.iter().enumerate() {
        let function = (&entry.function, info.get_entry_point(index));
        new.entry_points[index].function = Copier::run(old, &info, function, None, &mut computed)?;
    }
    for (handle, function) in old.functions.iter().rev().filter(|(_, f)| !copy::is_inlined(old, f))
    {
        let function = (function, &info[handle]);
        new.functions[handle] = Copier::run(old, &info, function, Some(handle), &mut computed)?;
    }
    Ok(new)
}
