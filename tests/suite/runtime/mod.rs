//! What the runtime does for every operator.

mod checker;
mod gradients;
mod tensors;
