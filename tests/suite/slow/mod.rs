//! Real sizes. Run them with `cargo test --all-features --test suite -- --ignored`.

mod nms;
mod roi;
