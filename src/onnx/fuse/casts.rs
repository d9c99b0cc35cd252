//! Dropping each `Cast` to the type that its input has already.
//!
//! Models that are also meant for float16 have many, in the midst of their norms and attention.

use super::Draft;
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Source, Step};
use crate::onnx::operators::Role;
use crate::onnx::{ElementType, Value};

pub(super) fn drop_redundant(_: Call<'_>, draft: &mut Draft) -> Result<()> {
    // For each slot, its type if that is known, and what replaces it.
    let mut types = vec![None; draft.slots];
    let mut replacements: Vec<Option<Source>> = vec![None; draft.slots];
    let redirect = |sources: &mut [Source], replacements: &[Option<Source>]| {
        for source in sources {
            if let Some(other) = source.slot().and_then(|slot| replacements[slot].clone()) {
                *source = other;
            }
        }
    };
    for step in &mut draft.steps {
        redirect(&mut step.sources, &replacements);
        let type_of = |source: &Source| {
            source.constant().map(Value::element_type).or_else(|| types[source.slot()?])
        };
        let given = typed_like(step).iter().find_map(type_of);
        let Some(&first) = step.targets.first() else { continue };
        match step.operator.role {
            Role::Cast(to) if given == Some(to) => {
                replacements[first] = Some(step.sources[0].clone())
            }
            Role::Cast(to) => types[first] = Some(to),
            Role::View(_) => step.targets.iter().for_each(|&slot| types[slot] = given),
            _ => types[first] = given.filter(|element: &ElementType| element.is_float()),
        }
    }
    redirect(&mut draft.outputs, &replacements);
    Ok(())
}

/// The inputs whose type a step's first result has, if they are floats and the step succeeds.
fn typed_like(step: &Step) -> &[Source] {
    match (step.op, &step.operator.role) {
        ("Add" | "Sub" | "Mul" | "Div" | "MatMul" | "Gemm" | "Conv", _) => &step.sources[..2],
        ("Concat", _) => &step.sources,
        ("Where", _) => &step.sources[1..],
        ("Gather" | "LayerNormalization" | "Pow" | "ReduceMean" | "Softmax" | "Sqrt", _)
        | (_, Role::View(_) | Role::Cast(_)) => &step.sources[..1],
        _ => &[],
    }
}
