//! For tests: a pass over naga's IR that makes `f32` arithmetic as loose as a GPU's may be.
//!
//! WGSL promises less than IEEE 754, and wgpu leaves Metal's fast-math on. Software drivers use
//! little of that freedom, so this pass applies each relaxation:
//!
//! | A GPU may | Example |
//! |---|---|
//! | Divide by a reciprocal, up to 2.5 units in the last place off | 165 / 15 is 11.000001. A divisor above 2¹²⁶ gives 0 |
//! | Regroup sums, and cancel their equal terms | (a − b) + c becomes (a + c) − b. A compensated sum loses its compensation |
//! | Flush subnormal operands and results to 0 | 10⁻⁴⁰ × 10²⁰ is 0 |
//! | Err in `exp` and `exp2` by 3 + 2 abs(x) units, in `log` and `log2` by 3 units or 2⁻²¹, and in `sin` and `cos` by 2⁻¹¹. `pow`, `sqrt` and `inverseSqrt` err too | exp(0) is not 1 |
//! | Assume that arithmetic gives no NaN or infinity | A test of a computed value's bits is folded away |
//!
//! With the feature `internals`, one variable puts every kernel of the library through the pass:
//!
//! ```sh
//! INBOUNDS_TEST_ARITHMETIC=loose cargo test --all-features --test suite -- operators::
//! ```
//!
//! The operands' bits choose the direction of each error, so results still repeat bit for bit.
//! `tests/suite/arithmetic.rs` tests each relaxation.
//!
//! The pass is a model, made from the specifications and not from a card. It does not regroup or
//! factor products, leaves `f16` and matrices alone, and does not flush the running sum of an
//! `fma`. It looks through variables only between branches, and through functions only if they have
//! no variables and no early return.
//!
//! | In a kernel, to | Use |
//! |---|---|
//! | Keep a sum's grouping, or test a computed value with `is_finite` or `is_nan` | `opaque(value, window.zero)`, which mixes in a zero that the compiler cannot know |
//! | Divide where the result may be rounded to a whole number, or meet a threshold | `rounded_quotient` |
//! | Test four computed values | `magnitudes` and the tests of `shaders/shared/four.wgsl`, which are opaque already |

mod copy;
mod relax;

use std::collections::HashSet;

use copy::Copier;
use naga::Module;
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::gpu::source::Source;

/// The WGSL that a kernel's source must end with, for [`apply`].
pub(super) fn helpers() -> Result<String, String> {
    Source::helpers("runtime/loose.wgsl", ().into())
}

pub(super) fn apply(old: &Module) -> Result<Module, String> {
    let mut validator = Validator::new(ValidationFlags::empty(), Capabilities::all());
    let info = validator.validate(old).map_err(|error| error.to_string())?;
    let (mut new, mut computed) = (old.clone(), HashSet::new());
    // Callers go first, to find which arguments are computed.
    for (index, entry) in old.entry_points.iter().enumerate() {
        let own_info = info.get_entry_point(index);
        new.entry_points[index].function =
            Copier::run(old, &info, &entry.function, own_info, None, &mut computed)?;
    }
    for (handle, function) in old.functions.iter().rev().filter(|(_, f)| !copy::is_inlined(old, f))
    {
        new.functions[handle] =
            Copier::run(old, &info, function, &info[handle], Some(handle), &mut computed)?;
    }
    Ok(new)
}
