//! Whether tensors and parameters can fill what a user's kernel declares.

use naga::{AddressSpace, GlobalVariable, Handle, Module, Type, TypeInner};

use crate::gpu::interface::{Binding, PARAMS_BYTES, ScalarType, first_scalar, words};

/// WebGPU's eight storage buffers, less the one for the status words.
pub(crate) const MAX_BINDINGS: usize = 7;

/// The most words in one element of a runtime-sized array: an empty tensor's placeholder has them.
const MAX_STRIDE: usize = 64;

pub(super) fn check(module: &Module, source: &str) -> Result<(), String> {
    let globals = || module.global_variables.iter();
    for (index, (handle, global)) in globals().enumerate() {
        let same_space = |other: &GlobalVariable| {
            std::mem::discriminant(&other.space) == std::mem::discriminant(&global.space)
        };
        let earlier = || globals().take(index).filter(|(_, other)| same_space(other)).count();
        check_global(module, global, earlier).map_err(|problem| {
            let line = module.global_variables.get_span(handle).location(source).line_number;
            let text = source.lines().nth(line as usize - 1).unwrap_or_default().trim();
            let name = global.name.as_deref().unwrap_or_default();
            format!("{name} {problem}\n  line {line}: {text}")
        })?;
    }
    if !globals().filter_map(|(_, global)| Binding::of(module, global)).any(|own| own.writable) {
        return Err("it has no output; declare a `var<storage, read_write>`".into());
    }
    Ok(())
}

/// `earlier` counts the variables of the same address space before this one.
fn check_global(
    module: &Module,
    global: &GlobalVariable,
    earlier: impl Fn() -> usize,
) -> Result<(), String> {
    let bytes = 4 * words(module, global.ty);
    match global.space {
        AddressSpace::Private | AddressSpace::WorkGroup => Ok(()),
        AddressSpace::Storage { .. } if earlier() == MAX_BINDINGS => Err(format!(
            "is past the limit of {MAX_BINDINGS} storage bindings; join tensors, or split the kernel"
        )),
        AddressSpace::Storage { .. } => {
            check_dense(module, global.ty)?;
            match Binding::of(module, global).and_then(|binding| binding.stride) {
                Some(stride) if stride > MAX_STRIDE => Err(format!(
                    "has elements of {stride} values, and the limit is {MAX_STRIDE}; use an array \
                     of scalars"
                )),
                _ => Ok(()),
            }
        }
        AddressSpace::Uniform if earlier() > 0 => {
            Err("is a second uniform; gather all parameters in one struct".into())
        }
        AddressSpace::Uniform if bytes > PARAMS_BYTES => Err(format!(
            "has {bytes} bytes, and the limit is {PARAMS_BYTES}; pass a table as a tensor"
        )),
        AddressSpace::Uniform => Ok(()),
        _ => Err("is neither a storage buffer nor a uniform; use a tensor".into()),
    }
}

/// Whether a tensor fills `ty` with no gap.
fn check_dense(module: &Module, ty: Handle<Type>) -> Result<(), String> {
    const GAPS: &str = "has gaps in its layout, as an array of vec3 has, and a tensor has none; \
                        use scalars, vec2 or vec4";
    let parts = match module.types[ty].inner {
        TypeInner::Array { base, stride, .. } if stride as usize == 4 * words(module, base) => {
            vec![base]
        }
        TypeInner::Struct { ref members, .. }
            if members.iter().map(|m| words(module, m.ty)).sum::<usize>() == words(module, ty) =>
        {
            members.iter().map(|member| member.ty).collect()
        }
        TypeInner::Array { .. }
        | TypeInner::Struct { .. }
        | TypeInner::Matrix { rows: naga::VectorSize::Tri, .. } => return Err(GAPS.into()),
        _ => return Ok(()),
    };
    parts.iter().try_for_each(|&part| check_dense(module, part))?;
    let is_float = |ty| first_scalar(module, ty) == ScalarType::F32;
    if parts.iter().any(|&part| is_float(part) != is_float(ty)) {
        return Err(
            "mixes floats and integers, and a tensor holds one type; use two bindings".into()
        );
    }
    Ok(())
}
