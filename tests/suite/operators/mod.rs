//! Each operator against its definition in f64.

mod elementwise;
