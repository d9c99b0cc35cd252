//! The kernels that layer, group and instance norm share.

use super::{Formula, Lines, Norm, moments};
use crate::gpu::{Axis, Call, Job, Kernel, Span, Storage};
use crate::ops::axis::{Along, Reduction};
use crate::ops::slice;
use crate::ops::strips::Strips;
use crate::ops::teams::{self, Teams};
use crate::{DType, Result, Tensor};

const PER_INVOCATION: usize = 16;

fn apply_kernel(backward: bool) -> Kernel {
    Kernel::new("normalize/group_apply")
        .with("backward", backward)
        .with("per_invocation", PER_INVOCATION)
}

fn group_sums_kernel() -> Kernel {
    Kernel::new("normalize/group_sums")
}

fn cell_sums_kernel() -> Kernel {
    Kernel::new("normalize/cell_sums")
}

pub(super) fn kernels() -> Vec<Kernel> {
    let sums = teams::variants([group_sums_kernel(), cell_sums_kernel()]);
    [vec![apply_kernel(false), apply_kernel(true)], sums].concat()
}

/// A tensor seen as `[images, channels, cells]`, in which each image's channels form `groups`.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub images: usize,
    pub channels: usize,
    pub cells: usize,
    /// At least 1, and a divisor of the channels.
    pub groups: usize,
    /// Whether each cell has a weight and a bias, in place of each channel. There is then only one
    /// channel.
    pub per_cell: bool,
}

impl Layout {
    fn dims(self) -> [usize; 3] {
        [self.images, self.channels, self.cells]
    }

    fn group_channels(self) -> usize {
        (self.channels / self.groups).max(1)
    }

    pub fn parameter_count(self) -> usize {
        if self.per_cell { self.cells } else { self.channels }
    }

    fn groups_of(self, [images, channels, _]: [Span; 3]) -> [Span; 2] {
        [images, channels.blocks(self.group_channels())]
    }

    fn parameters_of(self, [_, channels, cells]: [Span; 3]) -> [Span; 1] {
        [if self.per_cell { cells } else { channels }]
    }

    /// Standardises each group, and applies the weight and the bias. The caller has checked them.
    pub fn normalize(self, call: Call<'_>, input: &Tensor, options: Norm<'_>) -> Result<Tensor> {
        let (Norm { weight, bias, .. }, op) = (options, call.op);
        let is_tracked = [Some(input), weight, bias].into_iter().flatten().any(Tensor::is_tracked);
        let (output, saved) = self.forward(call, input, options, is_tracked)?;
        let Some(saved) = saved else { return Ok(output) };
        let shape = weight.or(bias).map_or(Vec::new(), |parameter| parameter.shape().to_vec());
        Ok(output.with_rule([Some(input), weight, bias], move |gradient, wanted| {
            saved.gradients(Call::new(op, gradient.gpu()), gradient, &shape, wanted)
        }))
    }

    /// The untracked output, and what the backward pass needs. That may be absent unless it `keeps` it.
    pub fn forward(
        mut self,
        call: Call<'_>,
        input: &Tensor,
        options: Norm<'_>,
        keeps: bool,
    ) -> Result<(Tensor, Option<Saved>)> {
        let Norm { weight, bias, .. } = options;
        // Groups of no elements need no moments, however many there are.
        if input.is_empty() {
            self.images = 0;
        }
        let len = self.group_channels() * self.cells;
        let lines = Lines {
            dims: [self.images, self.groups, len, 1],
            cells: (!self.per_cell).then_some(self.cells),
            formula: Formula::Checked,
        };
        // A new size may take the other way, and must compile nothing.
        call.prepare(&lines.kernel(call))?;
        call.prepare(&apply_kernel(false))?;
        moments::prepare(call)?;
        let (count, epsilon) = (self.images * self.groups, options.nonzero_epsilon());
        let saved = |moments| Saved {
            layout: self,
            moments,
            input: input.detached(),
            weight: weight.map(Tensor::detached),
            epsilon,
        };
        let (output, saved) = match lines.fits(call) {
            true if !keeps => return Ok((lines.normalize(call, input, options)?, None)),
            true => {
                let moments = call.scratch(4 * count)?;
                (lines.normalize_keeping(call, input, options, Some(&moments))?, saved(moments))
            }
            false => {
                let along = Along { outer: count, len, inner: 1 };
                let saved = saved(moments::of_lines(call, along, input.storage())?);
                let output = call.output(input.shape(), DType::F32)?;
                let dims = [self.parameter_count()];
                let job = (saved.apply(call, false, &output).param("has_bias", bias.is_some()))
                    .read("bias", bias.map(Tensor::storage), dims, |tile| self.parameters_of(tile));
                run_apply(call, job)?;
                (output, saved)
            }
        };
        Ok((output, Some(saved)))
    }
}

fn run_apply(call: Call<'_>, job: Job<'_, 3>) -> Result<()> {
    Strips::new(call, PER_INVOCATION, 1).run(job, 2, 4)
}

/// What both passes read. The tensors are untracked.
pub(crate) struct Saved {
    pub layout: Layout,
    pub input: Tensor,
    pub moments: Storage,
    pub weight: Option<Tensor>,
    pub epsilon: f32,
}

impl Saved {
    /// A job over the planes and a `last` axis, whose tiles touch the elements that `touched` gives.
    fn job<'a>(
        &'a self,
        call: Call<'a>,
        kernel: Kernel,
        last: Axis,
        touched: impl Fn([Span; 3]) -> [Span; 3] + Copy + 'a,
    ) -> Job<'a, 3> {
        let (layout, weight) = (self.layout, self.weight.as_ref().map(Tensor::storage));
        let Layout { images, channels, groups, .. } = layout;
        let axes = [Axis::parallel("images", images), Axis::parallel("channels", channels), last];
        call.job(kernel, axes)
            .param("epsilon", self.epsilon)
            .param("group_channels", layout.group_channels())
            .param("per_cell", layout.per_cell)
            .param("has_weight", weight.is_some())
            .read("input", self.input.storage(), layout.dims(), touched)
            .read("moments", &self.moments, [images, groups], move |tile| layout.groups_of(tile))
            .read("weight", weight, [layout.parameter_count()], move |tile| {
                layout.parameters_of(touched(tile))
            })
    }

    fn apply<'a>(&'a self, call: Call<'a>, backward: bool, output: &'a Tensor) -> Job<'a, 3> {
        let cells = Axis::parallel("cells", self.layout.cells);
        let job = self.job(call, apply_kernel(backward), cells, |tile| tile);
        job.write("output", output.storage(), self.layout.dims(), |tile| tile)
    }

    /// Those of the input, the weight and the bias. The last two have `shape`.
    pub fn gradients(
        &self,
        call: Call<'_>,
        gradient: &Tensor,
        shape: &[usize],
        wanted: [bool; 3],
    ) -> Result<[Option<Tensor>; 3]> {
        let Layout { images, channels, cells, groups, per_cell } = self.layout;
        let teams = Teams::of_planes(call, self.layout.dims());
        let (runs, wants_parameters) = (teams.runs(), wanted[1] || wanted[2]);
        let pairs = || call.scratch(2 * images * channels * runs);
        let weighted_sums = pairs()?;
        let sums = (wants_parameters && !per_cell).then(pairs).transpose()?;
        let (touched, cost) = (teams.cells(), teams.cost(1, 3));
        self.job(call, call.variant(group_sums_kernel()), Axis::parallel("runs", runs), touched)
            .param("teams", teams.shape())
            .param("has_sums", sums.is_some())
            .read("gradient", gradient.storage(), self.layout.dims(), touched)
            .write("weighted_sums", &weighted_sums, [images, channels, runs], |tile| tile)
            .write("sums", sums.as_ref(), [channels, images, runs], |[n, c, own]| [c, n, own])
            .run(|[images, channels, runs]| cost([images, runs, channels]))?;

        let of_parameters = match sums {
            Some(sums) => {
                let by_channel = Along { outer: channels, len: images * runs, inner: 2 };
                Some(by_channel.reduce(call, Reduction::Sum, &sums)?)
            }
            None => wants_parameters.then(|| self.cell_sums(call, gradient)).transpose()?,
        };
        let pairs_shape = [self.layout.parameter_count(), 2];
        let pairs =
            of_parameters.map(|sums| Tensor::over(call.gpu, &pairs_shape, DType::F32, sums));
        let column = |is_wanted: bool, column: usize| {
            let pairs = pairs.as_ref().filter(|_| is_wanted);
            pairs.map(|pairs| slice(pairs, 1, column..=column)?.reshape(shape)).transpose()
        };

        let of_input = wanted[0].then(|| {
            let each = self.layout.group_channels();
            let by_group = Along { outer: images * groups, len: each * runs, inner: 2 };
            let mean = Reduction::SumOver((each * cells) as f32);
            let means = by_group.reduce(call, mean, &weighted_sums)?;
            let of_input = call.output(gradient.shape(), DType::F32)?;
            let job = self
                .apply(call, true, &of_input)
                .read("gradient", gradient.storage(), self.layout.dims(), |tile| tile)
                .read("means", &means, [images, groups], |tile| self.layout.groups_of(tile));
            run_apply(call, job)?;
            Ok(of_input)
        });
        Ok([of_input.transpose()?, column(wanted[1], 1)?, column(wanted[2], 0)?])
    }

    /// The gradients of each cell's bias and weight, in pairs.
    fn cell_sums(&self, call: Call<'_>, gradient: &Tensor) -> Result<Storage> {
        let Layout { images: rows, cells, .. } = self.layout;
        let along = Along { outer: 1, len: rows, inner: cells };
        let teams = Teams::of_wide_elements(call, along, 4);
        let (runs, touched) = (teams.runs(), teams.positions());
        let sums = call.scratch(2 * runs * cells)?;
        (teams.job(cell_sums_kernel()))
            .param("epsilon", self.epsilon)
            .read("input", self.input.storage(), along.dims(), touched)
            .read("gradient", gradient.storage(), along.dims(), touched)
            .read("moments", &self.moments, [rows], |tile| [touched(tile)[1]])
            .write("sums", &sums, teams.results().dims(), |tile| tile)
            .run(teams.cost(1, 3))?;
        Along { outer: 1, len: runs, inner: 2 * cells }.reduce(call, Reduction::Sum, &sums)
    }
}
