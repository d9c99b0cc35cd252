//! Not part of the stable API: what the Python package's PyTorch device needs beyond the public
//! operators. Anything here may change or go in any release.

pub mod passes;
pub mod primitives;
