//! What a user's kernel declares: its tensors and its parameters.

use naga::{AddressSpace, ArraySize, Handle, Module, Type, TypeInner};

use crate::DType;
use crate::gpu::pipeline::PARAMS_BYTES;

/// WebGPU's eight storage buffers, less the one for the status words.
pub(crate) const MAX_BINDINGS: usize = 7;

/// The most words in one element of a runtime-sized array: an empty tensor's placeholder has them.
const MAX_STRIDE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScalarType {
    F32,
    I32,
    U32,
}

/// A storage binding.
pub(crate) struct Slot {
    pub name: String,
    pub writable: bool,
    pub dtype: DType,
    /// The words of fixed size, and those in each element of a runtime-sized array after them.
    pub fixed: usize,
    pub stride: Option<usize>,
}

/// A member of the uniform struct, or the uniform itself if it is no struct.
pub(crate) struct Parameter {
    pub name: String,
    /// The word at which each of its numbers lies.
    pub scalars: Vec<(usize, ScalarType)>,
}

#[derive(Default)]
pub(crate) struct Interface {
    pub slots: Vec<Slot>,
    pub params: Vec<Parameter>,
    pub param_words: usize,
}

impl Interface {
    pub(super) fn of(module: &Module, source: &str) -> Result<Self, String> {
        let mut interface = Self::default();
        for (handle, global) in module.global_variables.iter() {
            let name = global.name.clone().unwrap_or_default();
            interface.declare(module, global, &name).map_err(|problem| {
                let line = module.global_variables.get_span(handle).location(source).line_number;
                let text = source.lines().nth(line as usize - 1).unwrap_or_default().trim();
                format!("{name} {problem}\n  line {line}: {text}")
            })?;
        }
        if !interface.slots.iter().any(|slot| slot.writable) {
            return Err("it has no output; declare a `var<storage, read_write>`".into());
        }
        Ok(interface)
    }

    fn declare(
        &mut self,
        module: &Module,
        global: &naga::GlobalVariable,
        name: &str,
    ) -> Result<(), String> {
        match global.space {
            AddressSpace::Private | AddressSpace::WorkGroup => {}
            AddressSpace::Storage { .. } if self.slots.len() == MAX_BINDINGS => {
                return Err(format!(
                    "is past the limit of {MAX_BINDINGS} storage bindings; \
                     join tensors, or split the kernel"
                ));
            }
            AddressSpace::Storage { access } => {
                let writable = access.contains(naga::StorageAccess::STORE);
                self.slots.push(slot(module, global.ty, name, writable)?);
            }
            AddressSpace::Uniform if self.param_words > 0 => {
                return Err("is a second uniform; gather all parameters in one struct".into());
            }
            AddressSpace::Uniform => self.declare_params(module, global.ty, name)?,
            _ => return Err("is neither a storage buffer nor a uniform; use a tensor".into()),
        }
        Ok(())
    }

    fn declare_params(
        &mut self,
        module: &Module,
        ty: Handle<Type>,
        name: &str,
    ) -> Result<(), String> {
        self.param_words = words(module, ty);
        if 4 * self.param_words > PARAMS_BYTES {
            return Err(format!(
                "has {} bytes, and the limit is {PARAMS_BYTES}; pass a table as a tensor",
                4 * self.param_words
            ));
        }
        let parameter = |name: &str, ty, offset: u32| {
            let mut scalars = Vec::new();
            list_scalars(module, ty, offset as usize / 4, &mut scalars);
            Parameter { name: name.to_owned(), scalars }
        };
        self.params = match &module.types[ty].inner {
            TypeInner::Struct { members, .. } => (members.iter())
                .map(|m| parameter(m.name.as_deref().unwrap_or_default(), m.ty, m.offset))
                .collect(),
            _ => vec![parameter(name, ty, 0)],
        };
        Ok(())
    }
}

/// A runtime-sized array counts as one element.
fn words(module: &Module, ty: Handle<Type>) -> usize {
    module.types[ty].inner.size(module.to_ctx()) as usize / 4
}

fn scalar_type(inner: &TypeInner) -> ScalarType {
    match *inner {
        TypeInner::Atomic(scalar) => scalar_type(&TypeInner::Scalar(scalar)),
        _ if inner.scalar_kind() == Some(naga::ScalarKind::Sint) => ScalarType::I32,
        _ if inner.scalar_kind() == Some(naga::ScalarKind::Uint) => ScalarType::U32,
        _ => ScalarType::F32,
    }
}

fn list_scalars(module: &Module, ty: Handle<Type>, at: usize, all: &mut Vec<(usize, ScalarType)>) {
    let inner = &module.types[ty].inner;
    let run = |at: usize, len: usize| (at..at + len).map(|word| (word, scalar_type(inner)));
    match *inner {
        TypeInner::Struct { ref members, .. } => {
            members
                .iter()
                .for_each(|m| list_scalars(module, m.ty, at + m.offset as usize / 4, all));
        }
        TypeInner::Array { base, size: ArraySize::Constant(len), stride } => {
            let starts = (0..len.get()).map(|index| at + (index * stride) as usize / 4);
            starts.for_each(|at| list_scalars(module, base, at, all));
        }
        TypeInner::Matrix { columns, rows, .. } => {
            let stride = (rows as usize).next_power_of_two();
            all.extend((0..columns as usize).flat_map(|c| run(at + c * stride, rows as usize)));
        }
        _ => all.extend(run(at, words(module, ty))),
    }
}

/// The element type of a tensor that fills `ty` with no gap.
fn dense_dtype(module: &Module, ty: Handle<Type>) -> Result<DType, String> {
    const GAPS: &str = "has gaps in its layout, as an array of vec3 has, and a tensor has none; \
                        use scalars, vec2 or vec4";
    let inner = &module.types[ty].inner;
    let parts = match *inner {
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
        _ if scalar_type(inner) == ScalarType::F32 => return Ok(DType::F32),
        _ => return Ok(DType::I32),
    };
    let mut dtypes =
        parts.iter().map(|&ty| dense_dtype(module, ty)).collect::<Result<Vec<_>, _>>()?;
    dtypes.dedup();
    match dtypes[..] {
        [dtype] => Ok(dtype),
        _ => Err("mixes floats and integers, and a tensor holds one type; use two bindings".into()),
    }
}

fn slot(module: &Module, ty: Handle<Type>, name: &str, writable: bool) -> Result<Slot, String> {
    let dtype = dense_dtype(module, ty)?;
    let last = match &module.types[ty].inner {
        TypeInner::Struct { members, .. } => members.last().map_or(ty, |member| member.ty),
        _ => ty,
    };
    let is_open = module.types[last].inner.is_dynamically_sized(&module.types);
    let stride = is_open.then(|| words(module, last));
    if let Some(stride) = stride.filter(|&stride| stride > MAX_STRIDE) {
        return Err(format!(
            "has elements of {stride} values, and the limit is {MAX_STRIDE}; use an array of scalars"
        ));
    }
    let fixed = words(module, ty) - stride.unwrap_or(0);
    Ok(Slot { name: name.to_owned(), writable, dtype, fixed, stride })
}
