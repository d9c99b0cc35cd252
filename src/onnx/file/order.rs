//! Putting nodes in an order in which they can run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::NodeDef;
use crate::Result;
use crate::onnx::errors::invalid;

/// Keeps the file's order wherever it can, since exporters keep a value's uses close to it.
pub(super) fn sorted(nodes: Vec<NodeDef>) -> Result<Vec<NodeDef>> {
    let mut producers = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        producers.extend(node.outputs.iter().map(|name| (name.as_str(), index)));
    }
    producers.remove("");
    let (mut readers, mut waiting) = (vec![Vec::new(); nodes.len()], vec![0usize; nodes.len()]);
    for (index, node) in nodes.iter().enumerate() {
        for &producer in node.reads().filter_map(|name| producers.get(name)) {
            readers[producer].push(index);
            waiting[index] += 1;
        }
    }

    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&i| waiting[i] == 0).map(Reverse).collect();
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    let mut sorted = Vec::with_capacity(nodes.len());
    while let Some(Reverse(index)) = ready.pop() {
        sorted.extend(nodes[index].take());
        for &reader in &readers[index] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    match nodes.iter().flatten().next() {
        Some(node) => Err(invalid(format!("its graph has a cycle, which {node} waits for"))),
        None => Ok(sorted),
    }
}
