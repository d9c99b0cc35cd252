//! What networks need besides operators.

mod header;
mod weights;

pub use weights::Weights;
