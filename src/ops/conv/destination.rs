//! Where a convolution's sums go, and what is fused on the way.

use super::reach::xy;
use crate::gpu::{Job, Span, Storage};
use crate::ops::Activation;

/// The host's side of `shaders/conv/epilogue.wgsl`.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(super) output: &'a Storage,
    /// The output as [images, groups, channels, rows, columns].
    pub(super) dims: [usize; 5],
    /// Position `i` of the correlation lands on pixel `offset + i * step`.
    pub(super) step: [usize; 2],
    pub(super) offset: [usize; 2],
    pub(super) bias: Option<&'a Storage>,
    pub(super) residual: Option<&'a Storage>,
    pub(super) activation: Activation,
}

impl<'a> Destination<'a> {
    /// Every pixel of `output`, with nothing fused.
    pub fn plain(output: &'a Storage, dims: [usize; 5]) -> Self {
        let activation = Activation::Identity;
        Self { output, dims, step: [1; 2], offset: [0; 2], bias: None, residual: None, activation }
    }

    /// The same memory, with all channels in one group.
    pub(super) fn ungrouped(self) -> Self {
        let [images, groups, channels, rows, columns] = self.dims;
        Self { dims: [images, 1, groups * channels, rows, columns], ..self }
    }

    /// Whether the correlation's positions are all the output's pixels.
    pub(super) fn is_all(&self, positions: [usize; 2]) -> bool {
        self.step == [1; 2] && self.offset == [0; 2] && self.dims[3..] == positions
    }

    /// Passes on the faults of `operands` and of what is fused, even if nothing is launched.
    pub(super) fn inherit(&self, operands: [&Storage; 2]) {
        let all = operands.into_iter().chain(self.bias).chain(self.residual);
        all.for_each(|storage| self.output.inherit(storage));
    }

    /// Adds the epilogue to a job whose tiles compute the box of positions that `computed` gives.
    pub(super) fn attach<const N: usize>(
        self,
        job: Job<'a, N>,
        computed: impl Fn([Span; N]) -> [Span; 5] + Copy + 'a,
    ) -> Job<'a, N> {
        let touched = move |tile| {
            let mut cells = computed(tile);
            for (axis, span) in cells[3..].iter_mut().enumerate() {
                let pixel = |position: usize| self.offset[axis] + position * self.step[axis];
                *span = Span::new(pixel(span.start), pixel(span.end - 1) + 1);
            }
            cells
        };
        let job = job
            .param("output_step", xy(self.step))
            .param("output_offset", xy(self.offset))
            .param("has_bias", self.bias.is_some())
            .param("has_residual", self.residual.is_some())
            .param("activation", self.activation.code())
            .read("bias", self.bias, [self.dims[1], self.dims[2]], move |tile| {
                let [_, groups, channels, ..] = computed(tile);
                [groups, channels]
            })
            .read("residual", self.residual, self.dims, touched);
        match self.step {
            [1, 1] => job.write("output", self.output, self.dims, touched),
            _ => job.update("output", self.output, self.dims, touched),
        }
    }
}
