//! Every kernel variant is valid, and translates for all three backends. Needs no adapter.

use std::collections::BTreeSet;
use std::path::Path;

use naga::back::{hlsl, msl, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};

const CLAMPED: BoundsCheckPolicies = BoundsCheckPolicies {
    index: BoundsCheckPolicy::Restrict,
    buffer: BoundsCheckPolicy::Restrict,
    image_load: BoundsCheckPolicy::Restrict,
    binding_array: BoundsCheckPolicy::Restrict,
};

/// What some variants use, on adapters that have it.
const OPTIONAL: Capabilities = (Capabilities::SUBGROUP.union(Capabilities::SHADER_INT64))
    .union(Capabilities::SHADER_FLOAT16.union(Capabilities::COOPERATIVE_MATRIX));

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn translate(source: &str) -> Outcome {
    let module = naga::front::wgsl::parse_str(source).map_err(|e| e.emit_to_string(source))?;
    translate_module(module, source)
}

fn translate_module(module: naga::Module, source: &str) -> Outcome {
    let mut validator = Validator::new(ValidationFlags::all(), OPTIONAL);
    let info = validator.validate(&module).map_err(|e| e.emit_to_string(source))?;

    let options = spv::Options { bounds_check_policies: CLAMPED, ..Default::default() };
    spv::write_vec(&module, &info, &options, None)?;
    let options =
        msl::Options { lang_version: (2, 3), bounds_check_policies: CLAMPED, ..Default::default() };
    let (_, translated) = msl::write_string(&module, &info, &options, &Default::default())?;
    translated.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
    // FXC's shader model, and DXC's. Cooperative matrices exist only on Vulkan and Metal.
    let models = [hlsl::ShaderModel::V5_1, hlsl::ShaderModel::V6_2];
    let on_dx12 = !source.contains("enable wgpu_cooperative_matrix");
    for shader_model in models.into_iter().filter(|_| on_dx12) {
        let options = hlsl::Options { shader_model, ..Default::default() };
        let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
        let translated =
            hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None)?;
        translated.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
    }

    let globals = || module.global_variables.iter().map(|(_, global)| global);
    let storage = globals().filter(|g| matches!(g.space, naga::AddressSpace::Storage { .. }));
    assert!(storage.count() <= 7, "six operands and the status leave one binding spare");
    for (_, ty) in module.types.iter() {
        if let naga::TypeInner::Array { size: naga::ArraySize::Dynamic, stride, .. } = ty.inner {
            assert!(256 % stride == 0, "no binding can start among elements of {stride} bytes");
        }
    }
    let shared = globals().filter(|global| global.space == naga::AddressSpace::WorkGroup);
    let shared: u32 = shared.map(|g| module.types[g.ty].inner.size(module.to_ctx())).sum();
    assert!(shared <= 16 << 10, "{shared} bytes of workgroup memory");
    assert!(module.entry_points[0].workgroup_size.iter().product::<u32>() <= 256);
    Ok(())
}

#[test]
fn every_variant_translates_to_spirv_msl_and_hlsl_within_the_default_limits() {
    for (name, source) in inbounds::internals::kernel_sources().unwrap() {
        println!("{name}");
        translate(&source).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn every_variant_translates_under_the_checker_too() {
    let sources = inbounds::internals::kernel_sources().unwrap();
    let modules = inbounds::internals::instrumented_kernels().unwrap();
    for ((name, module), (_, source)) in modules.into_iter().zip(sources) {
        translate_module(module, &source).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

/// Only this test needs an adapter, whose limits a custom kernel is held to.
#[test]
fn custom_kernels_translate_with_and_without_the_checker() {
    use crate::runtime::custom_faults::{ACCESSES, ENDLESS, source};
    for body in ACCESSES.map(|(body, ..)| body).into_iter().chain(ENDLESS) {
        let source = source(body);
        let kernel = inbounds::custom::Kernel::new(crate::support::gpu(), "mine", &source).unwrap();
        for check in [false, true] {
            let module = inbounds::internals::instrumented_custom(&kernel, check).unwrap();
            translate_module(module, &source).unwrap_or_else(|error| panic!("{body}: {error}"));
        }
    }
}

fn kernel_files(folder: &Path, prefix: &str, names: &mut BTreeSet<String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = format!("{prefix}{}", path.file_stem().unwrap().to_str().unwrap());
        if path.is_dir() {
            kernel_files(&path, &format!("{name}/"), names);
            continue;
        }
        // A kernel has an entry point of its own, or the function that `shared/each` calls.
        let source = std::fs::read_to_string(&path).unwrap();
        if name != "shared/each" && (source.contains("@compute") || source.contains("fn visit(")) {
            names.insert(name);
        }
    }
}

#[test]
fn every_shader_file_has_a_listed_variant() {
    let mut files = BTreeSet::new();
    kernel_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders"), "", &mut files);
    let sources = inbounds::internals::kernel_sources().unwrap();
    let listed = sources.iter().map(|(name, _)| name.split(' ').next().unwrap().to_owned());
    assert_eq!(files, listed.collect());
}
