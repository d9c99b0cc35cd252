//! Attributes of older opsets that have since become inputs.

use super::{Attribute, NodeDef};
use crate::Result;
use crate::onnx::errors::invalid;

/// The opset from which `op` has inputs after its first, and the attributes that they replace.
fn moved(op: &str) -> Option<(i64, &'static [&'static str])> {
    Some(match op {
        "Upsample" => (9, &["scales"]),
        "Slice" => (10, &["starts", "ends", "axes"]),
        "TopK" => (10, &["k"]),
        "Clip" => (11, &["min", "max"]),
        "Pad" => (11, &["pads", "value"]),
        "Dropout" => (12, &["ratio"]),
        "Split" => (13, &["split"]),
        "Squeeze" | "Unsqueeze" | "ReduceSum" => (13, &["axes"]),
        _ if op.starts_with("Reduce") => (18, &["axes"]),
        _ => return None,
    })
}

/// Appends `node` in its newest form, after a `Constant` for each attribute that is an input there.
pub(super) fn append(mut node: NodeDef, nodes: &mut Vec<NodeDef>) -> Result<()> {
    let is_old = |&(since, _): &(i64, _)| node.opset.is_some_and(|opset| opset < since);
    if let (Some((since, names)), [output, ..]) =
        (moved(&node.op).filter(is_old), &node.outputs[..])
    {
        if node.inputs.len() > 1 {
            return Err(invalid(format!(
                "{node}: before opset {since}, {} must be an attribute and not an input",
                names[0]
            )));
        }
        for (index, name) in names.iter().enumerate() {
            let Some(at) = node.attributes.iter().position(|(own, _)| own == name) else {
                continue;
            };
            let form = match (*name, &node.attributes[at].1) {
                ("k", Attribute::Int(_)) => "value_int",
                ("min" | "max" | "value" | "ratio", Attribute::Float(_)) => "value_float",
                ("scales", Attribute::Floats(_)) => "value_floats",
                ("starts" | "ends" | "axes" | "pads" | "split", Attribute::Ints(_)) => "value_ints",
                _ => return Err(invalid(format!("{node}: attribute {name} is of the wrong kind"))),
            };
            let value = format!("{output}#{name}{}", nodes.len());
            node.inputs.resize(index + 1, String::new());
            node.inputs.push(value.clone());
            let attributes = vec![(form.into(), node.attributes.remove(at).1)];
            nodes.push(NodeDef::new(
                String::new(),
                "Constant".into(),
                node.opset,
                [Vec::new(), vec![value]],
                attributes,
            ));
        }
    }
    nodes.push(node);
    Ok(())
}
