//! Shader reflection: the bindings and parameters that a kernel declares. The host finds both by
//! name, so there is no layout to keep in step with the shader.

use naga::{AddressSpace, ArraySize, Expression, GlobalVariable, Handle, Module, Type, TypeInner};

/// The most bytes in a kernel's `Params`.
pub(super) const PARAMS_BYTES: usize = 512;

/// As in `shared/launch.wgsl`. They share the operands' group, since setting a second one would
/// cost the host nearly as much as the dispatch.
pub(super) const PARAMS_BINDING: u32 = 6;
pub(super) const STATUS_BINDING: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScalarType {
    F32,
    I32,
    U32,
}

/// A storage buffer.
#[derive(Clone)]
pub(crate) struct Binding {
    pub name: String,
    pub index: u32,
    pub writable: bool,
    /// The type of its first number.
    pub scalar: ScalarType,
    /// The words of fixed size, and those in each element of a runtime-sized array after them.
    pub fixed: usize,
    pub stride: Option<usize>,
}

/// A member of the uniform struct, or the uniform itself if it is no struct.
#[derive(Clone)]
pub(crate) struct Parameter {
    pub name: String,
    /// Where it lies in the uniform.
    pub words: std::ops::Range<usize>,
    /// The word at which each of its numbers lies.
    pub scalars: Vec<(usize, ScalarType)>,
}

#[derive(Clone, Default)]
pub(crate) struct Interface {
    pub bindings: Vec<Binding>,
    pub params: Vec<Parameter>,
}

impl Interface {
    pub(super) fn of(module: &Module) -> Self {
        let globals = || module.global_variables.iter().map(|(_, global)| global);
        let uniform = globals().find(|global| global.space == AddressSpace::Uniform);
        Self {
            bindings: globals().filter_map(|global| Binding::of(module, global)).collect(),
            params: uniform.map(|uniform| parameters(module, uniform)).unwrap_or_default(),
        }
    }
}

/// Whether any function of `module` touches the status words.
pub(super) fn uses_status(module: &Module) -> bool {
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    let functions = module.functions.iter().map(|(_, function)| function).chain(entries);
    functions.flat_map(|function| function.expressions.iter()).any(|(_, expression)| {
        matches!(*expression, Expression::GlobalVariable(global)
            if module.global_variables[global].binding.is_some_and(|at| at.binding == STATUS_BINDING))
    })
}

impl Binding {
    pub(super) fn of(module: &Module, global: &GlobalVariable) -> Option<Self> {
        let AddressSpace::Storage { access } = global.space else { return None };
        let (place, ty) = (global.binding.as_ref()?, global.ty);
        let last = match &module.types[ty].inner {
            TypeInner::Struct { members, .. } => members.last().map_or(ty, |member| member.ty),
            _ => ty,
        };
        let is_open = module.types[last].inner.is_dynamically_sized(&module.types);
        let stride = is_open.then(|| words(module, last));
        Some(Self {
            name: global.name.clone()?,
            index: place.binding,
            writable: access.contains(naga::StorageAccess::STORE),
            scalar: first_scalar(module, ty),
            fixed: words(module, ty) - stride.unwrap_or(0),
            stride,
        })
    }

    pub(super) fn words_per_element(&self) -> usize {
        self.stride.unwrap_or(1).max(1)
    }
}

fn parameters(module: &Module, uniform: &GlobalVariable) -> Vec<Parameter> {
    let parameter = |name: &Option<String>, ty, offset: u32| {
        let (start, mut scalars) = (offset as usize / 4, Vec::new());
        list_scalars(module, ty, start, &mut scalars);
        let name = name.clone().unwrap_or_default();
        Parameter { name, words: start..start + words(module, ty), scalars }
    };
    match &module.types[uniform.ty].inner {
        TypeInner::Struct { members, .. } => {
            members.iter().map(|m| parameter(&m.name, m.ty, m.offset)).collect()
        }
        _ => vec![parameter(&uniform.name, uniform.ty, 0)],
    }
}

/// A runtime-sized array counts as one element.
pub(super) fn words(module: &Module, ty: Handle<Type>) -> usize {
    module.types[ty].inner.size(module.to_ctx()) as usize / 4
}

pub(super) fn first_scalar(module: &Module, ty: Handle<Type>) -> ScalarType {
    let kind = match module.types[ty].inner {
        TypeInner::Array { base, .. } => return first_scalar(module, base),
        TypeInner::Struct { ref members, .. } if !members.is_empty() => {
            return first_scalar(module, members[0].ty);
        }
        TypeInner::Atomic(scalar) => Some(scalar.kind),
        ref inner => inner.scalar_kind(),
    };
    match kind {
        Some(naga::ScalarKind::Sint) => ScalarType::I32,
        Some(naga::ScalarKind::Uint) => ScalarType::U32,
        _ => ScalarType::F32,
    }
}

fn list_scalars(module: &Module, ty: Handle<Type>, at: usize, all: &mut Vec<(usize, ScalarType)>) {
    let inner = &module.types[ty].inner;
    let run = |at: usize, len: usize| (at..at + len).map(|word| (word, first_scalar(module, ty)));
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
