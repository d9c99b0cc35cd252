//! Fusing steps, so that fewer kernels pass over the data.
//!
//! A pattern matches the graph's structure at load, and checks the real shapes in each run. Where
//! they do not suit its kernel, the fused steps run one by one. So sizes may be dynamic, and nothing
//! relies on the shapes that a file declares for inner values. A step is fused only where nothing
//! else reads the value before it.
//!
//! | Module | Fuses |
//! |---|---|
//! | [`casts`] | Drops a `Cast` to the type that a value has already |
//! | [`activation`] | A SiLU, HardSwish or GELU that is written as several nodes |
//! | [`norm`] | Layer, RMS, instance and group norm that are written as several nodes |
//! | [`attention`] | `MatMul`, `Softmax`, `MatMul`, with their scales and mask |
//! | [`convolution`], [`product`] | A convolution or a matrix product, with what follows it |
//! | [`chain`] | Elementwise nodes |
//! | [`views`], [`joins`], [`concat`](mod@concat), [`parts`] | Slices and `Concat`s, into the kernels beside them |
//!
//! A layer of a ViT is then nine launches: two norms, six products and attention.
//!
//! To add a fusion, add a row to [`PATTERNS`]. It finds its steps at load and gives them to
//! [`Net::fuse`], with a function that in each run computes their result or declines.
//! `tests/suite/onnx/script.rs` checks such a graph against the definitions of its nodes.

mod activation;
mod attention;
mod casts;
mod chain;
mod channels;
mod concat;
mod convolution;
mod joins;
mod layout;
mod lazy;
mod net;
mod norm;
mod operands;
mod parts;
mod product;
mod region;
mod shapes;
mod views;

pub(super) use joins::Fill;
pub(super) use shapes::Shapes;

use super::graph::{Slot, Source, Step};
use crate::Result;
use crate::gpu::Call;
use net::{At, Net};

enum Pattern {
    /// It is shown each step, from first to last.
    At(fn(&mut Net<'_>, At) -> Result<()>),
    Whole(fn(Call<'_>, &mut Draft) -> Result<()>),
}

/// In the order in which they may take steps.
const PATTERNS: &[Pattern] = &[
    Pattern::Whole(casts::drop_redundant),
    Pattern::Whole(activation::find),
    Pattern::At(norm::decomposed),
    Pattern::At(norm::of_groups),
    Pattern::At(attention::find),
    Pattern::At(convolution::find),
    Pattern::At(product::find),
    Pattern::Whole(views::divide_splits),
    Pattern::Whole(joins::find),
    Pattern::Whole(parts::find),
];

/// A graph that is still being rewritten. Each step comes after those that it reads from.
pub(super) struct Draft {
    pub steps: Vec<Step>,
    pub slots: usize,
    pub outputs: Vec<Source>,
}

pub(super) fn fuse(call: Call<'_>, draft: Draft) -> Result<Draft> {
    PATTERNS.iter().try_fold(draft.without_dead_steps(), |mut draft, pattern| match pattern {
        Pattern::Whole(rewrite) => rewrite(call, &mut draft).map(|()| draft.without_dead_steps()),
        Pattern::At(find) => {
            let mut net = Net::new(call, draft);
            for at in net.places() {
                if net.is_live(at) {
                    find(&mut net, at)?;
                }
            }
            Ok(net.finish())
        }
    })
}

impl Draft {
    pub fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }

    /// Only the steps that an output depends on.
    fn without_dead_steps(mut self) -> Self {
        let mut is_read = vec![false; self.slots];
        self.outputs.iter().filter_map(Source::slot).for_each(|slot| is_read[slot] = true);
        self.steps.reverse();
        self.steps.retain(|step| {
            let is_live = step.targets.iter().any(|&slot| is_read[slot]);
            step.reads().for_each(|slot| is_read[slot] |= is_live);
            is_live
        });
        self.steps.reverse();
        self
    }
}
