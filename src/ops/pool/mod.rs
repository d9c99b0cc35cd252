//! Max and average pools.

mod geometry;

use geometry::Geometry;
pub use geometry::Pool2d;

use super::axis::{Along, Mapping, Reduction};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage, kernel};
use crate::{DType, Result, Tensor};

/// The square kernels and strides of `small_max`: those of nearly every network.
const SMALL_WINDOWS: [(usize, usize); 3] = [(2, 2), (3, 1), (3, 2)];
/// The outputs of one invocation of `small_max`.
const STRIP: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Max,
    Average,
}

fn forward_kernel(mode: Mode, winners: bool) -> Kernel {
    kernel!("pool/forward")
        .with("average", usize::from(mode == Mode::Average))
        .with("winners", usize::from(winners))
}

fn small_max_kernel((kernel, stride): (usize, usize)) -> Kernel {
    kernel!("pool/small_max").with("kernel", kernel).with("stride", stride).with("strip", STRIP)
}

fn backward_kernel(mode: Mode) -> Kernel {
    kernel!("pool/backward").with("average", usize::from(mode == Mode::Average))
}

pub(super) fn kernels() -> Vec<Kernel> {
    let mut kernels = vec![forward_kernel(Mode::Max, true)];
    for mode in [Mode::Max, Mode::Average] {
        kernels.extend([forward_kernel(mode, false), backward_kernel(mode)]);
    }
    kernels.extend(SMALL_WINDOWS.map(small_max_kernel));
    kernels
}

/// The cells of `planes`, each of which loops over two summed axes.
fn windowed_axes(planes: [usize; 3], summed: [Axis; 2]) -> [Axis; 5] {
    let [planes, rows, columns] = planes;
    let (rows, columns) = (Axis::parallel("rows", rows), Axis::parallel("columns", columns));
    [Axis::parallel("planes", planes), rows, columns, summed[0], summed[1]]
}

fn windowed_cost([planes, rows, columns, down, across]: [Span; 5]) -> Cost {
    let cells = Cost::product([planes.len(), rows.len(), columns.len()]);
    let accesses = Cost::product([down.len(), across.len()]) + 2;
    let steps = Cost::product([down.len(), across.len() + 2]) + 1;
    // The forward pass sums in runs of 128, and the backward pass row by row.
    Cost::flat(cells, 64, accesses, steps)
        .summing((steps / 128).max((down.len() + across.len()) as u64))
}

fn own_cells([planes, rows, columns, ..]: [Span; 5]) -> [Span; 3] {
    [planes, rows, columns]
}

/// Pools any window. `winners` receives the index in its plane of each first maximum.
fn forward(
    call: Call<'_>,
    geometry: Geometry,
    mode: Mode,
    input: &Tensor,
    winners: Option<&Storage>,
) -> Result<Tensor> {
    let ([y, x], pooled) = (geometry.sides, geometry.output());
    let output = call.output(&geometry.shape(pooled), DType::F32)?;
    let taps = [Axis::summed("window_rows", y.taps()), Axis::summed("window_columns", x.taps())];
    geometry
        .describe(call.job(forward_kernel(mode, winners.is_some()), windowed_axes(pooled, taps)))
        .read(
            "input",
            input.storage(),
            geometry.input(),
            |[planes, rows, columns, down, across]| {
                [planes, y.cells(rows, down), x.cells(columns, across)]
            },
        )
        .write("output", output.storage(), pooled, own_cells)
        .write("winners", winners, pooled, own_cells)
        .run(windowed_cost)?;
    Ok(output)
}

fn small_max(call: Call<'_>, geometry: Geometry, input: &Tensor) -> Result<Tensor> {
    let ([y, x], pooled) = (geometry.sides, geometry.output());
    let output = call.output(&geometry.shape(pooled), DType::F32)?;
    let axes = [
        Axis::parallel("planes", pooled[0]),
        Axis::parallel("rows", pooled[1]).granule(STRIP),
        Axis::parallel("columns", pooled[2]),
    ];
    let taps = Span::all(y.kernel);
    geometry
        .describe(call.job(small_max_kernel((y.kernel, y.stride)), axes))
        .read("input", input.storage(), geometry.input(), |[planes, rows, columns]| {
            [planes, y.cells(rows, taps), x.cells(columns, taps)]
        })
        .write("output", output.storage(), pooled, |tile| tile)
        .run(|[planes, rows, columns]| {
            let strips = Cost::product([planes.len(), rows.len().div_ceil(STRIP), columns.len()]);
            Cost::flat(strips, 64, Cost::product([STRIP + 1, y.stride, y.kernel]), 0)
        })?;
    Ok(output)
}

/// The gradient of a max pool with these `winners`, or with none that of an average.
fn backward(
    call: Call<'_>,
    geometry: Geometry,
    gradient: &Tensor,
    winners: Option<&Storage>,
) -> Result<Tensor> {
    let ([y, x], cells) = (geometry.sides, geometry.input());
    let grad_input = call.output(&geometry.shape(cells), DType::F32)?;
    let kernel = backward_kernel(if winners.is_some() { Mode::Max } else { Mode::Average });
    let back = [Axis::summed("rows_back", y.depth()), Axis::summed("columns_back", x.depth())];
    let windows = |[planes, rows, columns, up, left]: [Span; 5]| {
        [planes, y.windows(rows, up), x.windows(columns, left)]
    };
    geometry
        .describe(call.job(kernel, windowed_axes(cells, back)))
        .read("grad_output", gradient.storage(), geometry.output(), windows)
        .read("winners", winners, geometry.output(), windows)
        .write("grad_input", grad_input.storage(), cells, own_cells)
        .run(windowed_cost)?;
    Ok(grad_input)
}

/// The largest value in each window of `input` `[N, C, H, W]`, as `[N, C, H', W']`.
///
/// A window that holds a NaN gives NaN. The gradient goes to the first maximum in row-major order.
pub fn max_pool2d(input: &Tensor, options: Pool2d) -> Result<Tensor> {
    let call = Call::new("max_pool2d", input.gpu());
    let geometry = Geometry::new(call, input, options)?;
    let [down, across] = geometry.sides.map(|side| (side.kernel, side.stride));
    let output = match down == across && SMALL_WINDOWS.contains(&down) {
        true => small_max(call, geometry, input)?,
        false => forward(call, geometry, Mode::Max, input, None)?,
    };
    let saved = input.detached();
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("max_pool2d", gradient.gpu());
        let winners = call.scratch(gradient.len())?;
        forward(call, geometry, Mode::Max, &saved, Some(&winners))?;
        Ok([Some(backward(call, geometry, gradient, Some(&winners))?)])
    }))
}

/// The mean of each window of `input` `[N, C, H, W]`, as `[N, C, H', W']`.
pub fn avg_pool2d(input: &Tensor, options: Pool2d) -> Result<Tensor> {
    let call = Call::new("avg_pool2d", input.gpu());
    let geometry = Geometry::new(call, input, options)?;
    let output = forward(call, geometry, Mode::Average, input, None)?;
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        Ok([Some(backward(Call::new("avg_pool2d", gradient.gpu()), geometry, gradient, None)?)])
    }))
}

/// The mean of each plane of `input` `[N, C, H, W]`, as `[N, C, 1, 1]`.
pub fn global_avg_pool2d(input: &Tensor) -> Result<Tensor> {
    const OP: &str = "global_avg_pool2d";
    let call = Call::new(OP, input.gpu());
    let shape @ [batch, channels, height, width] =
        call.dims("input", input, ["N", "C", "H", "W"])?;
    if height * width == 0 && batch * channels > 0 {
        return Err(call.bad_shape(format!("input {shape:?} has no cells to take the mean of")));
    }
    let along = Along { outer: batch * channels, len: height * width, inner: 1 };
    let means = along.reduce(call, Reduction::SumOver(along.len as f32), input.storage())?;
    let output = Tensor::over(call.gpu, &[batch, channels, 1, 1], DType::F32, means);
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        Ok([Some(along.map(call, Mapping::MeanGradient { total: gradient.storage() }, &shape)?)])
    }))
}
