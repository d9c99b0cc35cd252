//! What a matrix product fuses: the host's side of `shaders/product/epilogue.wgsl`.

use super::stack::Stack;
use crate::gpu::{Job, Span};
use crate::ops::{Activation, Strided};

/// Makes a product `activation((scale * sum + bias) * gain + residual)`.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a> {
    pub scale: f32,
    /// These three broadcast to the product's shape, as it is before `order`.
    pub bias: Option<&'a Strided>,
    pub gain: Option<&'a Strided>,
    pub residual: Option<&'a Strided>,
    pub activation: Activation,
    /// Axis `i` of the result is axis `order[i]` of the product.
    pub order: Option<&'a [usize]>,
}

impl Default for Epilogue<'_> {
    fn default() -> Self {
        let activation = Activation::Identity;
        Self { scale: 1.0, bias: None, gain: None, residual: None, activation, order: None }
    }
}

/// The epilogue of one job, with its output.
pub(super) struct Destination {
    pub output: Stack,
    /// The bias, the gain and the residual.
    pub fused: [Option<Stack>; 3],
    pub scale: f32,
    pub activation: Activation,
}

impl Destination {
    pub fn plain(output: Stack) -> Self {
        let Epilogue { scale, activation, .. } = Epilogue::default();
        Self { output, fused: [None, None, None], scale, activation }
    }

    /// Adds it to a job whose tiles compute what `computed` gives: the parts of a split sum, and
    /// the spans of a stack.
    pub fn attach<'a, const N: usize>(
        &'a self,
        job: Job<'a, N>,
        computed: impl Fn([Span; N]) -> (Span, [Span; 4]) + Copy + 'a,
    ) -> Job<'a, N> {
        let names =
            [["bias", "bias_stack"], ["gain", "gain_stack"], ["residual", "residual_stack"]];
        let job = names.into_iter().zip(&self.fused).fold(job, |job, (names, stack)| {
            job.read_stack(names, stack, move |tile| computed(tile).1)
        });
        job.param("scale", self.scale).param("activation", self.activation.code()).write_stack(
            &self.output,
            move |tile| {
                let (parts, spans) = computed(tile);
                let mut cells = self.output.touched(spans);
                cells[0] = Span::new(cells[0].start + parts.start, cells[0].end + parts.end - 1);
                cells
            },
        )
    }
}
