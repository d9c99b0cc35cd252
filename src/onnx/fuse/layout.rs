//! The transposes and reshapes after a kernel, which stores its result in their order.

use crate::Result;
use crate::gpu::Call;
use crate::onnx::view::Move;
use crate::ops::Strided;

/// An array that is a kernel's result with its axes in `order`, and then reshaped.
pub(super) struct Layout {
    computed: Vec<usize>,
    order: Vec<usize>,
    shape: Vec<usize>,
}

impl Layout {
    pub fn of(computed: Vec<usize>) -> Self {
        Self { order: (0..computed.len()).collect(), shape: computed.clone(), computed }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Axis `i` of what is stored is axis `order[i]` of what is computed.
    pub fn order(&self) -> Option<&[usize]> {
        (!self.order.is_sorted()).then_some(&self.order)
    }

    fn stored(&self) -> Vec<usize> {
        self.order.iter().map(|&axis| self.computed[axis]).collect()
    }

    /// Whether it took in the move, which it cannot for a transpose of reshaped axes.
    pub fn take_in(&mut self, how: &Move) -> bool {
        match how {
            Move::Reshape(_) => {}
            Move::Permute(order) if self.shape == self.stored() => {
                self.order = order.iter().map(|&axis| self.order[axis]).collect();
            }
            _ => return false,
        }
        self.shape = how.shape(&self.shape);
        true
    }

    /// An array that broadcasts to this one, as the kernel meets it.
    pub fn as_computed(&self, call: Call<'_>, other: &Strided) -> Result<Strided> {
        let mut undoing: Vec<_> = (0..self.order.len()).collect();
        undoing.sort_by_key(|&axis| self.order[axis]);
        other
            .broadcast_to(call, &self.shape)?
            .reshape(call, &self.stored())?
            .permute(call, &undoing)
    }
}
