//! Real sizes. Run them with `cargo test --all-features --test suite -- --ignored`.

mod conv;
mod detection;
mod crf;
mod nms;
mod roi;
mod rotated;
mod soak;
mod tuning;
