//! What the runtime does for every operator.

mod gradients;
mod tensors;
