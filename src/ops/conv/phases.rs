//! A convolution's input gradient, which is also a transposed convolution.
//!
//! With a stride of `s`, the input cells fall into `s` phases per axis, and each phase is met by
//! its own subset of the taps. So each is a correlation of stride 1, and no zeros are inserted.

use super::correlation::{self, correlate};
use super::filter::pieces;
use super::method::{Method, patch_of};
use super::reach::xy;
use super::{Channels, Destination, Filter, Geometry};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::Activation;

/// The most phases that are launched one by one.
const MAX_PHASES: usize = 1 << 16;

pub(super) fn interleave_kernel() -> Kernel {
    Kernel::new("conv/interleave")
}

/// One correlation along one axis.
#[derive(Clone, Copy)]
struct Phase {
    /// The first input cell that it gives.
    offset: usize,
    positions: usize,
    taps: usize,
    first_tap: i64,
    tap_step: i64,
    dilation: usize,
    origin: i64,
}

/// The phases along `axis` that any tap meets.
fn separate(conv: &Geometry, axis: usize) -> Vec<Phase> {
    let (stride, dilation) = (conv.stride[axis] as i64, conv.dilation[axis] as i64);
    // Taps that lie this far apart meet the same phase.
    let period = stride / greatest_common_divisor(stride, dilation);
    // From the last tap down, so that each phase reads the output's gradient in rising order.
    let first_taps = (0..conv.taps[axis] as i64).rev().take(period as usize);
    let phase = |tap: i64| {
        let cell = conv.origin[axis] + tap * dilation;
        let (offset, taps) = (cell.rem_euclid(stride) as usize, (tap / period) as usize + 1);
        Phase {
            offset,
            positions: conv.input[axis].saturating_sub(offset).div_ceil(conv.stride[axis]),
            taps,
            first_tap: tap,
            tap_step: if taps > 1 { -period } else { -1 },
            dilation: if taps > 1 { (period * dilation / stride) as usize } else { 1 },
            origin: -cell.div_euclid(stride),
        }
    };
    first_taps.map(phase).collect()
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// All phases along `axis` as one correlation, with each phase as a channel of its own.
/// `offset` is where the input's first cell lies among the interleaved phases.
fn merged(conv: &Geometry, axis: usize) -> Phase {
    let (stride, padding) = (conv.stride[axis], -conv.origin[axis] as usize);
    let taps = conv.taps[axis].div_ceil(stride);
    // The zero taps that pad the shorter phases may go before the kernel as well as after it.
    // That can start the interleaving on the input's first cell, and save a position.
    let spare = taps * stride - conv.taps[axis];
    let lead =
        Some(padding.next_multiple_of(stride) - padding).filter(|&lead| lead <= spare).unwrap_or(0);
    let offset = (padding + lead) % stride;
    Phase {
        offset,
        positions: (offset + conv.input[axis]).div_ceil(stride),
        taps,
        first_tap: ((taps - 1) * stride) as i64 - lead as i64,
        tap_step: -(stride as i64),
        dilation: 1,
        origin: ((padding + lead) / stride) as i64 - (taps as i64 - 1),
    }
}

/// Whether to compute the phases together. They then share their loads, which pays when each has
/// few channels, and one launch replaces many. Where the stride does not divide the kernel, the
/// shorter phases are padded with zeros.
fn merges(conv: &Geometry) -> bool {
    let overlapping =
        (0..2).all(|axis| conv.dilation[axis] == 1 && conv.taps[axis] >= conv.stride[axis]);
    let even = (0..2).all(|axis| conv.taps[axis].is_multiple_of(conv.stride[axis]));
    let phases = conv.stride[0].saturating_mul(conv.stride[1]);
    let depthwise = conv.output_channels == 1 && patch_of(conv).is_some();
    let few = conv.input_channels <= if even { 24 } else { 4 };
    overlapping && phases > 1 && !depthwise && (few || phases > 16)
}

fn geometry_of(conv: &Geometry, phase: [Phase; 2], together: usize) -> Geometry {
    Geometry {
        input_channels: conv.output_channels,
        output_channels: conv.input_channels * together,
        input: conv.output,
        output: phase.map(|phase| phase.positions),
        taps: phase.map(|phase| phase.taps),
        stride: [1; 2],
        dilation: phase.map(|phase| phase.dilation),
        origin: phase.map(|phase| phase.origin),
        ..*conv
    }
}

/// The correlations that make up one input gradient.
pub(super) struct Phases {
    conv: Geometry,
    along: [Vec<Phase>; 2],
    merged: bool,
}

impl Phases {
    pub fn of(call: Call<'_>, conv: &Geometry) -> Result<Self> {
        if merges(conv) {
            return Ok(Self {
                conv: *conv,
                along: [0, 1].map(|axis| vec![merged(conv, axis)]),
                merged: true,
            });
        }
        let most = [0, 1].map(|axis| conv.taps[axis].min(conv.stride[axis]));
        if most[0] * most[1] > MAX_PHASES {
            return Err(call.too_large(format!(
                "a kernel of {:?} with stride {:?} and dilation {:?} has more than {MAX_PHASES} \
                 phases; use a smaller kernel or stride",
                conv.taps, conv.stride, conv.dilation
            )));
        }
        Ok(Self { conv: *conv, along: [0, 1].map(|axis| separate(conv, axis)), merged: false })
    }

    fn each(&self) -> impl Iterator<Item = ([Phase; 2], Geometry)> {
        let together = if self.merged { self.conv.stride[0] * self.conv.stride[1] } else { 1 };
        let pairs = self.along[0]
            .iter()
            .flat_map(|&rows| self.along[1].iter().map(move |&columns| [rows, columns]));
        pairs.map(move |phase| (phase, geometry_of(&self.conv, phase, together)))
    }

    /// The correlation with the most taps, for which a method is chosen.
    pub fn largest(&self) -> Geometry {
        let all = self.each().map(|(_, geometry)| geometry);
        all.max_by_key(|geometry| geometry.taps[0] * geometry.taps[1]).unwrap_or(self.conv)
    }

    pub fn prepare(&self, call: Call<'_>, method: Method, activation: Activation) -> Result<()> {
        if self.merged {
            call.prepare(&activation.fused_into(interleave_kernel()))?;
        }
        if self.leaves_gaps() {
            correlation::prepare(
                call,
                &Geometry::matrix_product(0, 0, 0),
                method.family.into(),
                activation,
            )?;
        }
        let activation = if self.merged { Activation::Identity } else { activation };
        self.each()
            .try_for_each(|(_, geometry)| correlation::prepare(call, &geometry, method, activation))
    }

    /// Whether some input cells are met by no tap.
    fn leaves_gaps(&self) -> bool {
        !self.merged && (0..2).any(|axis| self.along[axis].len() < self.conv.stride[axis])
    }

    pub fn run(
        &self,
        call: Call<'_>,
        method: Method,
        gradient: Channels<'_>,
        weight: &Storage,
        destination: Destination<'_>,
    ) -> Result<()> {
        if destination.dims.contains(&0) {
            return Ok(());
        }
        let filter = Filter { transposed: true, ..Filter::of(weight, &self.conv) };
        if self.leaves_gaps() {
            correlation::clear(call, method.family, filter, gradient.storage, destination)?;
        }
        for (phase, geometry) in self.each() {
            let (first_tap, tap_step) = (phase.map(|p| p.first_tap), phase.map(|p| p.tap_step));
            let (filter, offset) =
                (Filter { first_tap, tap_step, ..filter }, phase.map(|p| p.offset));
            if self.merged {
                let filter = Filter { phases: self.conv.stride, ..filter };
                // The planes are as large as the result, so they are made a band of rows at a time.
                let row_bytes = Cost::product(geometry.output_dims()).saturating_mul(4)
                    / geometry.output[0] as u64;
                let rows = (call.gpu.policy().scratch_bytes / row_bytes) as usize;
                for band in pieces(geometry.output[0], rows) {
                    let mut part = geometry;
                    part.output[0] = band.len();
                    part.origin[0] += band.start as i64;
                    let planes = call.scratch(call.element_count(&part.output_dims())?)?;
                    let plain = Destination::plain(&planes, part.output_dims());
                    correlate(call, &part, method, gradient, filter, plain)?;
                    let held = [band, Span::all(part.output[1])];
                    self.interleave(call, &planes, held, offset, destination.ungrouped())?;
                }
            } else {
                let destination = Destination { step: self.conv.stride, offset, ..destination };
                correlate(call, &geometry, method, gradient, filter, destination)?;
            }
        }
        Ok(())
    }

    fn interleave(
        &self,
        call: Call<'_>,
        planes: &Storage,
        held: [Span; 2],
        shift: [usize; 2],
        destination: Destination<'_>,
    ) -> Result<()> {
        const ROWS: usize = 8;
        let stride = self.conv.stride;
        let [images, _, channels, rows, columns] = destination.dims;
        let phases = stride[0] * stride[1];
        let row = |position: usize| (position * stride[0]) as i64 - shift[0] as i64;
        let rows = Span::clipped(row(held[0].start), row(held[0].end), rows);
        let [images, channels, columns] = [images, channels, columns].map(Span::all);
        let axes =
            [("images", images), ("channels", channels), ("rows", rows), ("columns", columns)];
        let positions = |axis: usize, cells: Span| {
            Span::new(cells.start + shift[axis], cells.end + shift[axis]).blocks(stride[axis])
        };
        let job = (call.job(
            destination.activation.fused_into(interleave_kernel()),
            axes.map(|(name, len)| Axis::parallel(name, len)),
        ))
        .param("stride", xy(stride))
        .param("shift", xy(shift))
        .read(
            "phases",
            planes,
            [images, channels, phases.into(), held[0], held[1]],
            |[images, channels, rows, columns]| {
                [images, channels, phases.into(), positions(0, rows), positions(1, columns)]
            },
        );
        destination
            .attach(job, |[images, channels, rows, columns]| {
                [images, Span::all(1), channels, rows, columns]
            })
            .run(|[images, channels, rows, columns]| {
                let invocations = Cost::product([
                    images.len(),
                    channels.len(),
                    rows.len().div_ceil(ROWS),
                    columns.len().div_ceil(4),
                ]);
                Cost::flat(invocations, 64, 8 * ROWS as u64, ROWS as u64 + 1)
            })
    }
}
