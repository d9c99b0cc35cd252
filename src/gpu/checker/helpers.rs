//! The WGSL functions that instrumented code calls.

use minijinja::Value;
use naga::{Block, Function, Handle, Module, Statement, Type, TypeInner};

use super::Instrument;
use super::poison::POISON;
use crate::gpu::source::Source;

/// The status words where the checker declares them: in a user's kernel, and beside matrices.
pub(in crate::gpu) const CUSTOM_STATUS: &str = "inbounds_status";

const NAMES: [&str; 7] = ["indexed", "loaded", "stored", "step", "joint_step", "begin", "end"];

#[derive(Clone, Copy)]
pub(super) struct Helpers {
    pub indexed: Handle<Function>,
    pub loaded: Handle<Function>,
    pub stored: Handle<Function>,
    pub step: Handle<Function>,
    pub joint_step: Handle<Function>,
    pub begin: Handle<Function>,
    pub end: Handle<Function>,
    /// `u32`, and its vectors of two to four.
    pub words: [Handle<Type>; 4],
}

fn short_name(function: &Function) -> Option<&str> {
    function.name.as_deref()?.strip_prefix("inbounds_")
}

impl Helpers {
    pub fn includes(function: &Function) -> bool {
        short_name(function).is_some_and(|name| NAMES.contains(&name))
    }

    pub fn move_into(old: &Module, new: &mut Module) -> Result<Self, String> {
        let [indexed, loaded, stored, step, joint_step, begin, end] = NAMES.map(|name| {
            let found = old.functions.iter().find(|(_, f)| short_name(f) == Some(name));
            let (_, function) = found.ok_or_else(|| format!("the checker has no {name}"))?;
            Ok::<_, String>(new.functions.append(function.clone(), naga::Span::UNDEFINED))
        });
        let scalar = naga::Scalar::U32;
        let vector = |size| TypeInner::Vector { size, scalar };
        let [two, three, four] =
            [naga::VectorSize::Bi, naga::VectorSize::Tri, naga::VectorSize::Quad].map(vector);
        let words = [TypeInner::Scalar(scalar), two, three, four]
            .map(|inner| new.types.insert(Type { name: None, inner }, naga::Span::UNDEFINED));
        Ok(Self {
            indexed: indexed?,
            loaded: loaded?,
            stored: stored?,
            step: step?,
            joint_step: joint_step?,
            begin: begin?,
            end: end?,
            words,
        })
    }
}

/// Whether `block` has a barrier, given which functions have one.
pub(super) fn waits(block: &Block, functions: &[bool]) -> bool {
    naga::proc::any_statement(block, &mut |statement| match statement {
        Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. } => true,
        Statement::Call { function, .. } => functions.get(function.index()) == Some(&true),
        _ => false,
    })
}

pub(super) fn waiting_functions(module: &Module) -> Vec<bool> {
    module.functions.iter().fold(Vec::new(), |mut known, (_, function)| {
        known.push(waits(&function.body, &known));
        known
    })
}

/// The helpers as they suit the kernel `plain`, which is parsed from `text`.
pub(super) fn source(
    how: Instrument<'_>,
    text: &str,
    plain: &Module,
    entry: usize,
) -> Result<String, String> {
    let entry = &plain.entry_points[entry];
    let waiting = waiting_functions(plain);
    let any_loop = |wanted: &dyn Fn(&Block) -> bool| {
        let mut functions = plain.functions.iter().map(|(_, f)| f).chain([&entry.function]);
        functions.any(|function| {
            naga::proc::any_statement(&function.body, &mut |statement| {
                matches!(statement, Statement::Loop { body, continuing, .. }
                    if wanted(body) || wanted(continuing))
            })
        })
    };
    let quits_jointly = how.has_spare_memory && any_loop(&|block| waits(block, &waiting));
    let globals = plain.global_variables.iter().map(|(_, global)| global);
    let shared = globals.filter(|g| g.space == naga::AddressSpace::WorkGroup && !how.custom);
    // By the text, so that a test can ask for this form on any adapter.
    let matrices = !how.custom && text.contains("enable wgpu_cooperative_matrix");
    let context = Value::from_pairs([
        ("custom", Value::from(how.custom)),
        ("matrices", Value::from(matrices)),
        ("status", Value::from(if how.custom || matrices { CUSTOM_STATUS } else { "status" })),
        ("loop_limit", Value::from(how.loop_limit)),
        ("loops", Value::from(any_loop(&|_| true))),
        ("quits_jointly", Value::from(quits_jointly)),
        ("poison", Value::from(POISON)),
        (
            "workgroup_size",
            Value::from(entry.workgroup_size.map(u64::from).iter().fold(1, saturating)),
        ),
        ("shared", shared.filter_map(|global| shared_array(plain, global)).collect()),
    ]);
    Source::helpers("runtime/checker.wgsl", context)
}

fn saturating(product: u64, factor: &u64) -> u64 {
    product.saturating_mul(*factor)
}

/// What the template needs to poison a workgroup variable. Structs are left as they are.
fn shared_array(module: &Module, global: &naga::GlobalVariable) -> Option<Value> {
    let (mut lengths, mut inner) = (Vec::new(), &module.types[global.ty].inner);
    while let TypeInner::Array { base, size: naga::ArraySize::Constant(length), .. } = inner {
        lengths.push(u64::from(length.get()));
        inner = &module.types[*base].inner;
    }
    let (scalar, width) = match *inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => (scalar, 1),
        TypeInner::Vector { scalar, size } => (scalar, size as u32),
        _ => return None,
    };
    let scalar = match scalar {
        naga::Scalar::F32 => "f32",
        naga::Scalar::I32 => "i32",
        naga::Scalar::U32 => "u32",
        _ => return None,
    };
    let count = |lengths: &[u64]| lengths.iter().fold(1, saturating);
    let step = |axis: usize| Value::from(vec![count(&lengths[axis + 1..]), lengths[axis]]);
    Some(Value::from_pairs([
        ("name", Value::from(global.name.clone()?)),
        ("count", Value::from(count(&lengths))),
        ("steps", (0..lengths.len()).map(step).collect()),
        ("scalar", Value::from(scalar)),
        ("width", Value::from(width)),
        ("atomic", Value::from(matches!(inner, TypeInner::Atomic(_)))),
    ]))
}
