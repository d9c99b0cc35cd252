//! The record of how tracked tensors were made, and the walk back through it.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::{DType, Tensor};
use crate::gpu::Call;
use crate::sync::lock;
use crate::{Result, notice};

/// From an output's gradient to those of the inputs that are tracked.
type Rule = Box<dyn FnOnce(&Tensor) -> Result<Vec<Option<Tensor>>> + Send>;

/// See [`Tensor::with_sparse_rule`].
type SparseRule = Box<dyn FnOnce(&Tensor, Option<Tensor>) -> Result<Tensor> + Send>;

type Note = Arc<dyn Any + Send + Sync>;

pub(super) struct Node {
    /// Rises with time, so a node's inputs all have lower ones.
    id: u64,
    origin: Mutex<Origin>,
}

enum Origin {
    /// With its owner, if [`Tensor::tracked_for`] made it.
    Leaf(Option<u64>),
    Operator {
        inputs: Vec<Option<Arc<Node>>>,
        rule: Rule,
    },
    Sparse {
        input: Arc<Node>,
        rule: SparseRule,
    },
    /// See [`Tensor::with_note`].
    Note(Note),
    Consumed,
}

impl Node {
    fn new(origin: Origin) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: NEXT.fetch_add(1, Ordering::Relaxed), origin: Mutex::new(origin) })
    }

    /// Takes the rule out, and with it the activations that it keeps alive. A leaf stays a leaf.
    fn consume(&self) -> Origin {
        match &mut *lock(&self.origin) {
            Origin::Leaf(owner) => Origin::Leaf(*owner),
            origin => std::mem::replace(origin, Origin::Consumed),
        }
    }
}

impl Drop for Node {
    /// A loop, since recursion would overflow the stack on a long chain.
    fn drop(&mut self) {
        let mut origins = vec![self.consume()];
        while let Some(origin) = origins.pop() {
            let inputs = match origin {
                Origin::Operator { inputs, .. } => inputs,
                Origin::Sparse { input, .. } => vec![Some(input)],
                _ => continue,
            };
            let unshared = inputs.into_iter().flatten().filter_map(Arc::into_inner);
            origins.extend(unshared.map(|node| node.consume()));
        }
    }
}

/// A node that the backward pass has yet to visit.
struct Pending {
    node: Arc<Node>,
    /// The sum of the gradients that have reached it so far.
    gradient: Tensor,
    /// Whether nothing else holds that tensor, so that it may be changed in place.
    is_exclusive: bool,
}

/// The gradients of a backward pass, one for each tracked tensor that the result depends on.
///
/// They are a value, so there is nothing to zero. Untracked inputs cost no backward work. A
/// backward pass consumes its graph, even when it fails, and frees each activation as it goes.
///
/// ```
/// use inbounds::{Gpu, Tensor, ops};
///
/// let x = Tensor::full(&Gpu::new()?, [1], 3.0f32)?.tracked();
/// let gradients = ops::mul(&x, &x)?.backward()?;
/// assert_eq!(gradients.get(&x).unwrap().to_scalar::<f32>()?, 6.0);
/// # Ok::<(), inbounds::Error>(())
/// ```
///
/// # Arguments that have no gradient
///
/// If one of these is tracked, you are told. Pass it [`detached`](Tensor::detached).
///
/// | Argument | What happens |
/// |---|---|
/// | The boxes of `box_iou`, `box_iou_rotated`, `encode_boxes` and `clip_boxes`, the references of `decode_boxes`, the image of `resized_crops`, and the inputs of `MeanField::messages` and of a custom kernel with no rule | A backward pass that reaches it fails |
/// | The ROIs of the ROI operators, the image of `dense_crf`, the features of a `CrfKernel`, and the inputs of `refine_mask`, `match_boxes`, `anchor_targets`, `roi_targets`, `detections`, the `*_backward*` functions and an ONNX model | It counts as a constant, and each thread is warned once |
///
/// Only [`proposals`](crate::detection::proposals) detaches its inputs silently, as torchvision's
/// does.
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    leaves: HashMap<u64, Tensor>,
    /// How many of the leaves each owner has.
    owners: HashMap<u64, usize>,
    /// Newest first.
    notes: Vec<Note>,
}

impl Gradients {
    /// The gradient of a tensor that [`Tensor::tracked`] returned, in that tensor's shape.
    /// `None` if the result does not depend on it.
    pub fn get(&self, tensor: &Tensor) -> Option<&Tensor> {
        self.leaves.get(&tensor.node.as_ref()?.id)
    }

    /// How many of the tensors tracked for `owner` have a gradient.
    pub(crate) fn count_for(&self, owner: u64) -> usize {
        self.owners.get(&owner).copied().unwrap_or(0)
    }

    /// The notes of this type that the pass went by, oldest first.
    pub(crate) fn notes<T: Any>(&self) -> impl Iterator<Item = &T> {
        self.notes.iter().rev().filter_map(|note| note.downcast_ref())
    }
}

impl Tensor {
    /// The same data, marked so that a backward pass gives its gradient. What operators make from
    /// a tracked tensor is tracked too. Integers have no gradient, and stay untracked.
    #[must_use]
    pub fn tracked(&self) -> Self {
        self.leaf(None)
    }

    /// As [`tracked`](Self::tracked), for one of the values that `owner` has over time.
    pub(crate) fn tracked_for(&self, owner: u64) -> Self {
        self.leaf(Some(owner))
    }

    fn leaf(&self, owner: Option<u64>) -> Self {
        let node = (self.dtype == DType::F32).then(|| Node::new(Origin::Leaf(owner)));
        Self { node, ..self.clone() }
    }

    /// The same data, with no gradient flowing through it.
    #[must_use]
    pub fn detached(&self) -> Self {
        self.with_storage(self.storage.clone())
    }

    /// Whether gradients flow through this tensor.
    pub fn is_tracked(&self) -> bool {
        self.node.is_some()
    }

    /// Makes this the result of an operator on `inputs`, if any of them is tracked.
    ///
    /// `rule` gets this tensor's gradient, and which inputs want theirs. It must capture only
    /// detached tensors.
    pub(crate) fn with_rule<const N: usize>(
        self,
        inputs: [Option<&Tensor>; N],
        rule: impl FnOnce(&Tensor, [bool; N]) -> Result<[Option<Tensor>; N]> + Send + 'static,
    ) -> Self {
        self.with_variadic_rule(inputs, move |gradient, wanted| {
            rule(gradient, std::array::from_fn(|input| wanted[input])).map(Vec::from)
        })
    }

    /// As [`with_rule`](Self::with_rule), for any number of inputs.
    pub(crate) fn with_variadic_rule<'a>(
        mut self,
        inputs: impl IntoIterator<Item = impl Into<Option<&'a Tensor>>>,
        rule: impl FnOnce(&Tensor, &[bool]) -> Result<Vec<Option<Tensor>>> + Send + 'static,
    ) -> Self {
        let inputs = inputs.into_iter().map(|input| input.into()?.node.clone());
        let inputs: SmallVec<[_; 4]> = inputs.collect();
        if inputs.iter().any(Option::is_some) {
            let (wanted, inputs) =
                (Vec::from_iter(inputs.iter().map(Option::is_some)), inputs.into_vec());
            let precision = self.gpu().precision();
            let rule =
                Box::new(move |gradient: &Tensor| precision.scope(|| rule(gradient, &wanted)));
            self.node = Some(Node::new(Origin::Operator { inputs, rule }));
        }
        self
    }

    /// Makes this the result of an operator that reads only some elements of `input`. Its gradient
    /// is added in place, so that many such uses cost their own sizes and not the input's.
    ///
    /// `rule` gets this tensor's gradient, and the input's so far, which is `None` for zeros. It
    /// adds the first into the second and returns that, in storage that nothing else holds.
    pub(crate) fn with_sparse_rule(
        mut self,
        input: &Tensor,
        rule: impl FnOnce(&Tensor, Option<Tensor>) -> Result<Tensor> + Send + 'static,
    ) -> Self {
        if let Some(input) = input.node.clone() {
            self.node = Some(Node::new(Origin::Sparse { input, rule: Box::new(rule) }));
        }
        self
    }

    /// Makes this the result of `op`, which has no gradient. A backward pass that needs one for
    /// `inputs` fails, where it would otherwise leave that part of the loss out.
    pub(crate) fn with_no_gradient<const N: usize>(
        self,
        op: &'static str,
        inputs: [&Tensor; N],
    ) -> Self {
        self.with_rule(inputs.map(Some), move |gradient, _| {
            Err(Call::new(op, gradient.gpu()).no_gradient())
        })
    }

    /// For the argument `name` of `op`, which treats it as a constant. Each thread is told once,
    /// since a training loop would otherwise be told at every step.
    pub(crate) fn warn_if_tracked(&self, op: &'static str, name: &str) {
        thread_local! {
            static WARNED: RefCell<HashSet<(&'static str, String)>> = RefCell::default();
        }
        let is_new = |warned: &RefCell<HashSet<_>>| warned.borrow_mut().insert((op, name.into()));
        if self.is_tracked() && WARNED.try_with(is_new).unwrap_or(true) {
            notice::warn(format_args!(
                "{op}: {name} is tracked, but gets no gradient through this call; if that is \
                 meant, pass it `detached`"
            ));
        }
    }

    /// The same data, tracked. A backward pass that comes by puts `note` among its results.
    pub(crate) fn with_note(self, note: impl Any + Send + Sync) -> Self {
        let note = Self { node: Some(Node::new(Origin::Note(Arc::new(note)))), ..self.clone() };
        let pass_on = |gradient: &Tensor, _| Ok([Some(gradient.clone()), Some(gradient.clone())]);
        self.detached().with_rule([Some(&self), Some(&note)], pass_on)
    }

    /// Walks the graph from here, newest node first, joining gradients that meet with `add`,
    /// which must give a new tensor.
    pub(crate) fn propagate(
        &self,
        call: Call<'_>,
        gradient: Tensor,
        add: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Gradients> {
        let root = self.node.clone().ok_or_else(|| {
            call.bad_argument(
                "this tensor depends on nothing tracked; run the model with `Pass::training`, not \
                 `Pass::inference`, and with some weight unfrozen, or call `tracked` on the inputs \
                 first",
            )
        })?;
        let mut pending =
            BTreeMap::from([(root.id, Pending { node: root, gradient, is_exclusive: false })]);
        let mut gradients = Gradients::default();
        while let Some((id, Pending { node, gradient, .. })) = pending.pop_last() {
            match node.consume() {
                Origin::Leaf(owner) => {
                    gradients.leaves.insert(id, gradient);
                    if let Some(owner) = owner {
                        *gradients.owners.entry(owner).or_default() += 1;
                    }
                }
                Origin::Note(note) => gradients.notes.push(note),
                Origin::Consumed => {
                    return Err(call.bad_argument(
                        "an earlier backward pass consumed this graph; run the forward pass again",
                    ));
                }
                Origin::Operator { inputs, rule } => {
                    for (node, term) in inputs.into_iter().zip(rule(&gradient)?) {
                        let (Some(node), Some(term)) = (node, term) else { continue };
                        let (gradient, is_exclusive) = match pending.remove(&node.id) {
                            Some(earlier) => (add(&earlier.gradient, &term)?, true),
                            None => (term, false),
                        };
                        pending.insert(node.id, Pending { node, gradient, is_exclusive });
                    }
                }
                Origin::Sparse { input: node, rule } => {
                    let earlier = match pending.remove(&node.id) {
                        Some(Pending { gradient, is_exclusive: false, .. }) => {
                            Some(Call::new(call.op, gradient.gpu()).copy_of(&gradient)?)
                        }
                        earlier => earlier.map(|earlier| earlier.gradient),
                    };
                    let gradient = rule(&gradient, earlier)?;
                    pending.insert(node.id, Pending { node, gradient, is_exclusive: true });
                }
            }
        }
        Ok(gradients)
    }
}
