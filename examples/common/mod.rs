//! What the examples share: reading photos, drawing on them and saving the result.

#![allow(dead_code, reason = "each example uses a part")]

pub mod draw;
pub mod output;
pub mod photo;
