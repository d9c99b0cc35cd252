//! Where each operator keeps its arrays: the host's side of `shaders/sampler/layout.wgsl`.

use super::{GridSample, SampleMode, Sampler};
use crate::Tensor;
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span};

/// The operator that samples.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Grid(GridSample),
    /// One level, whose map starts at `first_cell` of `all_cells`.
    Attention {
        first_cell: usize,
        all_cells: usize,
    },
    Conv(Window),
}

/// Where a convolution's taps lie before their offsets. Pairs are (rows, columns).
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub padding_before: [usize; 2],
    pub kernel_width: usize,
    pub output_width: usize,
}

/// What a kernel is compiled for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Grid,
    CubicGrid,
    Attention,
    Conv,
}

impl Layout {
    pub const ALL: [Self; 4] = [Self::Grid, Self::CubicGrid, Self::Attention, Self::Conv];

    /// The patches of one sample.
    pub fn parts(self) -> usize {
        if self == Self::CubicGrid { 4 } else { 1 }
    }

    pub fn kernel(self, name: &'static str) -> Kernel {
        let kind = match self {
            Self::Grid | Self::CubicGrid => "grid",
            Self::Attention => "attention",
            Self::Conv => "conv",
        };
        Kernel::new(name).with("kind", kind).with("parts", self.parts())
    }
}

/// A box of samples.
#[derive(Clone, Copy)]
pub(super) struct Samples {
    pub images: Span,
    pub groups: Span,
    pub queries: Span,
    pub taps: Span,
}

impl Samples {
    pub fn all(sizes: [usize; 4]) -> Self {
        Self::of(sizes.map(Span::all))
    }

    /// Those of a tile whose first axes are [`axes`](Self::axes).
    pub fn of<const N: usize>(tile: [Span; N]) -> Self {
        Self { images: tile[0], groups: tile[1], queries: tile[2], taps: tile[3] }
    }

    pub fn axes(self) -> [Axis; 4] {
        let Self { images, groups, queries, taps } = self;
        let named = [("images", images), ("groups", groups), ("queries", queries), ("taps", taps)];
        named.map(|(name, span)| Axis::parallel(name, span))
    }

    pub fn count(self) -> u64 {
        Cost::product([self.images, self.groups, self.queries, self.taps].map(Span::len))
    }
}

/// The results of the samples `held`, or their gradient.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub tensor: &'a Tensor,
    pub held: Samples,
}

impl Sampler {
    pub(super) fn layout(&self) -> Layout {
        match self.kind {
            Kind::Grid(GridSample { mode: SampleMode::Bicubic, .. }) => Layout::CubicGrid,
            Kind::Grid(_) => Layout::Grid,
            Kind::Attention { .. } => Layout::Attention,
            Kind::Conv(_) => Layout::Conv,
        }
    }

    /// The box of `samples` in an array with so many `numbers` for each.
    pub(super) fn sample_box(&self, samples: Samples, numbers: usize) -> [Span; 4] {
        let Samples { images, groups, queries, taps } = samples;
        let taps = Span::new(numbers * taps.start, numbers * taps.end);
        match self.kind {
            Kind::Conv(_) => [images, groups, taps, queries],
            _ => [images, queries, groups, taps],
        }
    }

    pub(super) fn map_box(&self, [images, groups, channels, cells]: [Span; 4]) -> [Span; 4] {
        match self.kind {
            Kind::Attention { first_cell, .. } => {
                let cells = Span::new(first_cell + cells.start, first_cell + cells.end);
                [images, cells, groups, channels]
            }
            _ => [images, groups, channels, cells],
        }
    }

    pub(super) fn map_dims(&self) -> [usize; 4] {
        let [images, groups] = [self.samples.images.end, self.samples.groups.end];
        match self.kind {
            Kind::Attention { all_cells, .. } => [images, all_cells, groups, self.channels],
            _ => [images, groups, self.channels, self.cells()],
        }
    }

    pub(super) fn value_box(&self, samples: Samples, channels: Span) -> [Span; 5] {
        let Samples { images, groups, queries, taps } = samples;
        match self.kind {
            Kind::Attention { .. } => [images, queries, groups, Span::all(1), channels],
            _ => [images, groups, channels, taps, queries],
        }
    }

    /// A job with the shader's `Sampling`.
    pub(super) fn job<'a, const N: usize>(
        &self,
        call: Call<'a>,
        kernel: Kernel,
        axes: [Axis; N],
    ) -> Job<'a, N> {
        let (mut grid, mut first, mut window) = (GridSample::new(), 0, Window::default());
        match self.kind {
            Kind::Grid(options) => grid = options,
            Kind::Attention { first_cell, .. } => first = first_cell,
            Kind::Conv(own) => window = own,
        }
        let sampling = [
            self.map_size,
            window.stride,
            window.dilation,
            window.padding_before.map(usize::wrapping_neg),
            [window.kernel_width, window.output_width],
            [first, self.weights.is_some().into()],
            [grid.padding as usize, (grid.mode == SampleMode::Nearest).into()],
            [grid.align_corners.into(), 0],
        ];
        call.job(kernel, axes).param("sampling", sampling)
    }

    /// The same, for a kernel that finds the patches of the samples in its first axes.
    pub(super) fn locating_job<'a, const N: usize>(
        &'a self,
        call: Call<'a>,
        kernel: Kernel,
        axes: [Axis; N],
    ) -> Job<'a, N> {
        let arrays =
            [("positions", Some(&self.positions), 2), ("weights", self.weights.as_ref(), 1)];
        arrays.into_iter().fold(self.job(call, kernel, axes), |job, (name, tensor, numbers)| {
            let touched = move |tile| self.sample_box(Samples::of(tile), numbers);
            job.read(
                name,
                tensor.map(Tensor::storage),
                self.sample_box(self.samples, numbers),
                touched,
            )
        })
    }
}
