//! For tests: a pass over naga's IR that takes the liberties with `f32` that WGSL and Metal's
//! fast-math allow, and that software drivers do not take. `docs/arithmetic.md` lists them.

mod copy;
mod liberties;

use std::collections::HashSet;

use copy::Copier;
use naga::Module;
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::gpu::source::Source;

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
        let own_info = info.get_entry_point(index);
        new.entry_points[index].function =
            Copier::run(old, &info, &entry.function, own_info, None, &mut computed)?;
    }
    for (handle, function) in old.functions.iter().rev().filter(|(_, f)| !copy::is_inlined(old, f))
    {
        new.functions[handle] =
            Copier::run(old, &info, function, &info[handle], Some(handle), &mut computed)?;
    }
    Ok(new)
}
