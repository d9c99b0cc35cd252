//! Whether a user's kernel fits the device.

use naga::valid::ModuleInfo;
use naga::{AddressSpace, Module};

use crate::gpu::Gpu;

/// Four times what WGSL promises. Drivers crash on far larger variables, and wgpu lets them by.
const PRIVATE_BYTES: u64 = 32 << 10;

/// wgpu rounds each workgroup variable up to this.
const SHARED_ALIGNMENT: u64 = 16;

pub(super) struct Needs {
    pub invocations: u64,
    /// One more workgroup variable fits.
    pub has_spare_memory: bool,
}

pub(super) fn check(
    gpu: &Gpu,
    module: &Module,
    info: &ModuleInfo,
    entry: usize,
) -> Result<Needs, String> {
    // Sizes may come from overrides.
    let name = module.entry_points[entry].name.as_str();
    let chosen = Some((naga::ShaderStage::Compute, name));
    let (module, info) = naga::back::pipeline_constants::process_overrides(
        module,
        info,
        chosen,
        &Default::default(),
    )
    .map_err(|error| format!("{error}; an `override` needs a valid default value"))?;
    let entry = module.entry_points.iter().position(|entry| entry.name == name).unwrap_or(entry);
    let (entry_info, entry) = (info.get_entry_point(entry), &module.entry_points[entry]);

    let (device, size) = (gpu.0.device.limits(), entry.workgroup_size);
    let invocations = size.iter().fold(1u64, |product, &side| product.saturating_mul(side.into()));
    let most = device.max_compute_invocations_per_workgroup;
    let sides = [
        device.max_compute_workgroup_size_x,
        device.max_compute_workgroup_size_y,
        device.max_compute_workgroup_size_z,
    ];
    if invocations > most.into() || size.iter().zip(sides).any(|(&side, most)| side > most) {
        return Err(format!(
            "a workgroup of {size:?} is past the limit of {most} invocations, or of {sides:?} \
             along the axes; use smaller workgroups, and more of them"
        ));
    }

    let bytes = |inner: &naga::TypeInner| u64::from(inner.size(module.to_ctx()));
    let globals = |space: AddressSpace| {
        let used = module.global_variables.iter().filter(|&(h, _)| !entry_info[h].is_empty());
        used.filter(move |(_, g)| g.space == space).map(|(_, g)| bytes(&module.types[g.ty].inner))
    };
    let shared = globals(AddressSpace::WorkGroup);
    let shared: u64 = shared.map(|bytes| bytes.next_multiple_of(SHARED_ALIGNMENT)).sum();
    let most = u64::from(gpu.limits().workgroup_memory_bytes);
    if shared > most {
        return Err(format!(
            "it has {shared} bytes of workgroup memory, and the limit is {most}; use smaller tiles"
        ));
    }

    let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let (mut private, mut largest_value) = (globals(AddressSpace::Private).sum::<u64>(), 0);
    for (function, info) in functions.chain([(&entry.function, entry_info)]) {
        let locals = function.local_variables.iter();
        private += locals.map(|(_, local)| bytes(&module.types[local.ty].inner)).sum::<u64>();
        let values = function.expressions.iter().map(|(h, _)| info[h].ty.inner_with(&module.types));
        largest_value = values.map(bytes).fold(largest_value, u64::max);
    }
    let private = private.max(largest_value);
    if private > PRIVATE_BYTES {
        return Err(format!(
            "one invocation has {private} bytes of variables, and the limit is {PRIVATE_BYTES}; \
             keep large arrays in a tensor"
        ));
    }
    Ok(Needs { invocations, has_spare_memory: shared + SHARED_ALIGNMENT <= most })
}
