//! Where a convolution's sums go, and what is fused on the way.

use std::array::from_fn;

use super::Channels;
use super::reach::xy;
use crate::gpu::{Job, Span, Storage};
use crate::ops::Activation;

/// The host's side of `shaders/conv/epilogue.wgsl`.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(super) output: Channels<'a>,
    /// The output as [images, groups, channels, rows, columns].
    pub(super) dims: [usize; 5],
    /// Position `i` of the correlation lands on pixel `offset + i * step`.
    pub(super) step: [usize; 2],
    pub(super) offset: [usize; 2],
    pub(super) bias: Option<&'a Storage>,
    /// Multiplies the sums with their bias.
    pub(super) gain: f32,
    /// It may be other channels of the output's tensor, if one binding can cover that.
    pub(super) residual: Option<Channels<'a>>,
    /// Whether the residual is added after the activation, and not before.
    pub(super) residual_is_last: bool,
    pub(super) activation: Activation,
}

impl<'a> Destination<'a> {
    /// Every pixel of `output`, with nothing fused.
    pub fn plain(output: &'a Storage, dims: [usize; 5]) -> Self {
        Self {
            output: output.into(),
            dims,
            step: [1; 2],
            offset: [0; 2],
            bias: None,
            gain: 1.0,
            residual: None,
            residual_is_last: false,
            activation: Activation::Identity,
        }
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
        let residual = self.residual.map(|residual| residual.storage);
        let all = operands.into_iter().chain(self.bias).chain(residual);
        all.for_each(|storage| self.output.storage.inherit(storage));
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
        let (output, residual) = (self.output, self.residual.unwrap_or(self.output));
        let (written, added) = (output.grouped(self.dims), residual.grouped(self.dims));
        let apart = Some(residual.storage).filter(|own| !own.is(output.storage));
        let is_beside = self.residual.is_some() && apart.is_none();
        let with_residual = move |tile| {
            let [own, other] = [written, added].map(|channels| channels.place(touched(tile)));
            from_fn(|at| {
                Span::new(own[at].start.min(other[at].start), own[at].end.max(other[at].end))
            })
        };
        let job = job
            .param("output_step", xy(self.step))
            .param("output_offset", xy(self.offset))
            .param("has_bias", self.bias.is_some())
            .param("gain", self.gain)
            .param("output_start", written.start)
            .param("residual_start", added.start)
            .param("has_residual", self.residual.is_some())
            .param("residual_is_beside", is_beside)
            .param("residual_is_last", self.residual_is_last)
            .param("activation", self.activation.code())
            .read("bias", self.bias, [self.dims[1], self.dims[2]], move |tile| {
                let [_, groups, channels, ..] = computed(tile);
                [groups, channels]
            })
            .read("residual", apart, added.dims, move |tile| added.place(touched(tile)));
        let own = move |tile| written.place(touched(tile));
        match self.step {
            _ if is_beside => job.update("output", output.storage, written.dims, with_residual),
            [1, 1] => job.write("output", output.storage, written.dims, own),
            _ => job.update("output", output.storage, written.dims, own),
        }
    }
}
