//! Translating a kernel with the options that wgpu-hal 31 gives naga.

use anyhow::{Result, anyhow};
use naga::back::{hlsl, msl, pipeline_constants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Module, ResourceBinding, ShaderStage, StorageAccess};

/// What DX12 lacks when it has only FXC.
const NEEDS_DXC: Capabilities =
    Capabilities::SUBGROUP.union(Capabilities::SHADER_INT64).union(Capabilities::SHADER_FLOAT16);

/// A file's extension and contents for each form in which a driver can be given `module`.
/// `trusted` is for the library's own kernels, which get no loop guards and no zeroed memory.
pub fn translate(module: &Module, trusted: bool) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let validate = |allowed| Validator::new(ValidationFlags::all(), allowed).validate(module);
    let info = validate(NEEDS_DXC | Capabilities::COOPERATIVE_MATRIX).map_err(|e| anyhow!(e))?;
    let entry = Some((ShaderStage::Compute, module.entry_points[0].name.as_str()));
    let (module, info) =
        pipeline_constants::process_overrides(module, &info, entry, &Default::default())?;
    let kernel = Kernel { module: &module, info: &info, trusted };

    let mut files = vec![
        // A driver with robustBufferAccess2 guards buffers itself.
        ("spv", kernel.spirv(BoundsCheckPolicy::Unchecked)?),
        ("clamped.spv", kernel.spirv(BoundsCheckPolicy::Restrict)?),
        ("metal", kernel.msl()?),
    ];
    if validate(NEEDS_DXC).is_ok() {
        files.push(("dxc.hlsl", kernel.hlsl(hlsl::ShaderModel::V6_5)?));
    }
    if validate(Capabilities::empty()).is_ok() {
        files.push(("fxc.hlsl", kernel.hlsl(hlsl::ShaderModel::V5_1)?));
    }
    Ok(files)
}

struct Kernel<'a> {
    module: &'a Module,
    info: &'a ModuleInfo,
    trusted: bool,
}

fn policies(buffer: BoundsCheckPolicy) -> BoundsCheckPolicies {
    BoundsCheckPolicies { index: BoundsCheckPolicy::Restrict, buffer, ..Default::default() }
}

impl Kernel<'_> {
    fn buffers(&self) -> impl Iterator<Item = (ResourceBinding, AddressSpace)> {
        self.module.global_variables.iter().filter_map(|(_, g)| Some((g.binding?, g.space)))
    }

    fn spirv(&self, buffers: BoundsCheckPolicy) -> Result<Vec<u8>> {
        let options = spv::Options {
            lang_version: (1, 6),
            // Names, for the validator's messages.
            flags: spv::WriterFlags::DEBUG,
            bounds_check_policies: policies(buffers),
            zero_initialize_workgroup_memory: match self.trusted {
                true => spv::ZeroInitializeWorkgroupMemoryMode::None,
                false => spv::ZeroInitializeWorkgroupMemoryMode::Polyfill,
            },
            force_loop_bounding: !self.trusted,
            ..Default::default()
        };
        let words = spv::write_vec(self.module, self.info, &options, None)?;
        Ok(words.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    fn msl(&self) -> Result<Vec<u8>> {
        let mut entry = msl::EntryPointResources { sizes_buffer: Some(30), ..Default::default() };
        for (slot, (binding, space)) in (0..).zip(self.buffers()) {
            let mutable = space.access().contains(StorageAccess::STORE);
            let target = msl::BindTarget { buffer: Some(slot), mutable, ..Default::default() };
            entry.resources.insert(binding, target);
        }
        let options = msl::Options {
            lang_version: (3, 1),
            per_entry_point_map: [(self.module.entry_points[0].name.clone(), entry)].into(),
            fake_missing_bindings: false,
            bounds_check_policies: policies(BoundsCheckPolicy::Restrict),
            zero_initialize_workgroup_memory: !self.trusted,
            force_loop_bounding: !self.trusted,
            ..Default::default()
        };
        let (text, written) =
            msl::write_string(self.module, self.info, &options, &Default::default())?;
        written.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(text.into())
    }

    fn hlsl(&self, shader_model: hlsl::ShaderModel) -> Result<Vec<u8>> {
        let mut options = hlsl::Options {
            shader_model,
            fake_missing_bindings: false,
            zero_initialize_workgroup_memory: !self.trusted,
            force_loop_bounding: !self.trusted,
            special_constants_binding: Some(hlsl::BindTarget {
                register: 20,
                ..Default::default()
            }),
            ..Default::default()
        };
        // The status words, at binding 7, have a dynamic offset.
        let offsets = hlsl::OffsetsBindTarget { space: 0, register: 21, size: 1 };
        options.dynamic_storage_buffer_offsets_targets.insert(0, offsets);
        for (register, (binding, space)) in (0..).zip(self.buffers()) {
            let is_uniform = space == AddressSpace::Uniform;
            let is_status = binding.binding == 7;
            let target = hlsl::BindTarget {
                register,
                dynamic_storage_buffer_offsets_index: is_status.then_some(0),
                restrict_indexing: is_uniform,
                ..Default::default()
            };
            options.binding_map.insert(binding, target);
        }
        let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
        let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(
            self.module,
            self.info,
            None,
        )?;
        written.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(text.into())
    }
}
