//! Code that is kept with the examples, so that users can copy them whole.

#![allow(dead_code, reason = "the examples use the rest")]

#[path = "../../../../examples/common/draw.rs"]
pub mod draw;
#[path = "../../../../examples/detect/frame.rs"]
pub mod frame;
#[path = "../../../../examples/detect/metadata.rs"]
pub mod metadata;
#[path = "../../../../examples/detect/object.rs"]
pub mod object;
#[path = "../../../../examples/common/output.rs"]
pub mod output;
#[path = "../../../../examples/common/photo.rs"]
pub mod photo;
#[path = "../../../../examples/detect/yolo.rs"]
pub mod yolo;
