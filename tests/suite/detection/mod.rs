//! The detector parts against their definitions in f64.

mod boxes;
pub mod definition;
pub mod matching;
pub mod selection;
pub mod targets;
mod torchvision;
