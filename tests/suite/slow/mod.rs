//! Real sizes. Run them with `cargo test --all-features --test suite -- --ignored`.

mod conv;
mod crf;
mod detection;
mod index;
mod math;
mod nms;
mod nn;
mod roi;
mod rotated;
mod sampler;
mod soak;
mod tuning;
