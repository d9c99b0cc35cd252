//! What the examples share.

#![allow(dead_code, reason = "each example uses a part")]

pub mod hub;
pub mod photo;
pub mod pretrained;
pub mod resnet;

/// As `eprintln!`, which would panic on a closed pipe.
macro_rules! notice {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        match cfg!(test) {
            // The test runner captures only this.
            true => eprintln!($($argument)*),
            false => drop(writeln!(std::io::stderr(), $($argument)*)),
        }
    }};
}
pub(crate) use notice;
