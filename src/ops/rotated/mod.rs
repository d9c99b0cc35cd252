//! Rotated boxes: their angles, and the overlap of all pairs.

mod angles;

pub use angles::{AngleDirection, AngleUnit, Angles};
