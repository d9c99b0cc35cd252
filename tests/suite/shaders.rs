//! Every kernel variant is valid, and translates for all three backends. Needs no adapter.

mod templates;

use std::collections::BTreeSet;
use std::path::Path;

use testkit::translate;

fn check(name: &str, module: &naga::Module, trusted: bool) {
    println!("{name}");
    let files = translate::translate(module, trusted).unwrap_or_else(|e| panic!("{name}: {e:?}"));
    // Cooperative matrices exist only on Vulkan and Metal.
    let on_dx12 = files.iter().any(|&(extension, _)| extension == "dxc.hlsl");
    assert_eq!(on_dx12, !name.contains(" cooperative="));
    // naga writes one such function for a type and another for its alias, which HLSL refuses.
    for (_, text) in files.iter().filter(|(extension, _)| extension.ends_with("hlsl")) {
        let (text, mut defined) = (String::from_utf8_lossy(text), BTreeSet::new());
        for line in
            text.lines().filter(|line| line.contains(" ZeroValue") && line.ends_with("() {"))
        {
            assert!(defined.insert(line), "{name} has `{line}` twice");
        }
    }

    let globals = || module.global_variables.iter().map(|(_, global)| global);
    let storage = globals().filter(|g| matches!(g.space, naga::AddressSpace::Storage { .. }));
    // The checker may declare the status a second time.
    let bindings: BTreeSet<_> =
        storage.map(|g| g.binding.map(|at| (at.group, at.binding))).collect();
    assert!(bindings.len() <= 7, "six operands and the status leave one binding spare");
    for (_, ty) in module.types.iter() {
        if let naga::TypeInner::Array { size: naga::ArraySize::Dynamic, stride, .. } = ty.inner {
            assert!(256 % stride == 0, "no binding can start among elements of {stride} bytes");
        }
    }
    let shared = globals().filter(|global| global.space == naga::AddressSpace::WorkGroup);
    let shared: u32 = shared.map(|g| module.types[g.ty].inner.size(module.to_ctx())).sum();
    assert!(shared <= 16 << 10, "{shared} bytes of workgroup memory");
    assert!(module.entry_points[0].workgroup_size.iter().product::<u32>() <= 256);
}

#[test]
fn every_variant_translates_to_spirv_msl_and_hlsl_within_the_default_limits() {
    for (name, source) in inbounds::internals::kernel_sources().unwrap() {
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));
        check(&name, &module, true);
    }
}

#[test]
fn every_variant_translates_under_the_checker_too() {
    for (name, module) in inbounds::internals::instrumented_kernels().unwrap() {
        check(&name, &module, true);
    }
}

/// Only this test needs an adapter, whose limits a custom kernel is held to.
#[test]
fn custom_kernels_translate_with_and_without_the_checker() {
    use crate::runtime::custom_faults::{ACCESSES, ENDLESS, source};
    for body in ACCESSES.map(|(body, ..)| body).into_iter().chain(ENDLESS) {
        let source = source(body);
        let kernel = inbounds::custom::Kernel::new(crate::support::gpu(), "mine", &source).unwrap();
        for checked in [false, true] {
            let module = inbounds::internals::instrumented_custom(&kernel, checked).unwrap();
            check(body, &module, false);
        }
    }
}

/// Each WGSL file's path from `folder`, without the extension, and its text.
fn shader_files(folder: &Path) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if path.is_dir() {
            let inner = shader_files(&path).into_iter();
            files.extend(inner.map(|(file, text)| (format!("{name}/{file}"), text)));
        } else if path.extension().is_some_and(|extension| extension == "wgsl") {
            files.push((name.to_owned(), std::fs::read_to_string(&path).unwrap()));
        }
    }
    files
}

#[test]
fn every_shader_file_has_a_listed_variant() {
    let files = shader_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders")).into_iter();
    // A kernel has an entry point of its own, or one from `shared/`.
    let entries = ["@compute", "\"shared/each.wgsl", "\"shared/cooperative.wgsl"];
    let has_entry = |text: &str| entries.iter().any(|entry| text.contains(entry));
    let kernels = files.filter(|(name, text)| !name.starts_with("shared/") && has_entry(text));
    let files: BTreeSet<_> = kernels.map(|(name, _)| name).collect();
    let sources = inbounds::internals::kernel_sources().unwrap();
    let listed = sources.iter().map(|(name, _)| name.split(' ').next().unwrap().to_owned());
    assert_eq!(files, listed.collect());
}
