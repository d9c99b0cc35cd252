//! Max and average pools.

mod geometry;

pub use geometry::Pool2d;
use geometry::{Geometry, Side};

use super::axis::{Along, Mapping, Reduction};
use super::teams;
use super::window_teams::WindowTeams;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::{DType, Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
struct SquareWindow {
    kernel: usize,
    stride: usize,
}

impl From<Side> for SquareWindow {
    fn from(side: Side) -> Self {
        Self { kernel: side.kernel, stride: side.stride }
    }
}

/// The windows of `small_max`: those of nearly every network.
const SMALL_WINDOWS: [SquareWindow; 3] = [
    SquareWindow { kernel: 2, stride: 2 },
    SquareWindow { kernel: 3, stride: 1 },
    SquareWindow { kernel: 3, stride: 2 },
];
/// The outputs of one invocation of `small_max`.
const STRIP: usize = 8;

#[derive(Clone, Copy)]
enum Mode {
    Max,
    Average,
}

impl Mode {
    fn kernel(self, name: &'static str, is_dilated: bool) -> Kernel {
        let function = match self {
            Self::Max => "max",
            Self::Average => "average",
        };
        Kernel::new(name).with("function", function).with("dilated", is_dilated)
    }
}

fn forward_kernel(mode: Mode, is_dilated: bool, has_indices: bool) -> Kernel {
    mode.kernel("pool/forward", is_dilated).with("has_indices", has_indices)
}

fn backward_kernel(mode: Mode, is_dilated: bool) -> Kernel {
    mode.kernel("pool/backward", is_dilated)
}

fn small_max_kernel(SquareWindow { kernel, stride }: SquareWindow) -> Kernel {
    Kernel::new("pool/small_max").with("kernel", kernel).with("stride", stride).with("strip", STRIP)
}

pub(super) fn kernels() -> Vec<Kernel> {
    let mut kernels = SMALL_WINDOWS.map(small_max_kernel).to_vec();
    for is_dilated in [false, true] {
        kernels.extend(teams::variants([forward_kernel(Mode::Max, is_dilated, true)]));
        for mode in [Mode::Max, Mode::Average] {
            kernels.extend(teams::variants([forward_kernel(mode, is_dilated, false)]));
            kernels.push(backward_kernel(mode, is_dilated));
        }
    }
    kernels
}

/// The cells of `planes`, each of which loops over two summed axes.
fn windowed_axes(planes: [usize; 3], summed: [Axis; 2]) -> [Axis; 5] {
    let [planes, rows, columns] = planes;
    let (rows, columns) = (Axis::parallel("rows", rows), Axis::parallel("columns", columns));
    [Axis::parallel("planes", planes), rows, columns, summed[0], summed[1]]
}

fn windowed_cost(teams: WindowTeams, tile: [Span; 5]) -> Cost {
    let [planes, rows, columns, down, across] = tile.map(Span::len);
    let [down, across] = teams.share([down, across]);
    let accesses = Cost::product([down, across]) + 2;
    let steps = Cost::product([down, across + 2]) + 1;
    // The forward pass sums in runs of 128, and the backward pass row by row.
    (teams.cost(Cost::product([planes, rows, columns]), accesses, steps))
        .summing((steps / 128).max((down + across) as u64))
}

fn own_cells([planes, rows, columns, ..]: [Span; 5]) -> [Span; 3] {
    [planes, rows, columns]
}

/// Pools any window. `indices` receives the index in its plane of each first maximum.
fn forward(
    call: Call<'_>,
    geometry: Geometry,
    mode: Mode,
    input: &Tensor,
    indices: Option<&Storage>,
) -> Result<Tensor> {
    let ([y, x], pooled) = (geometry.sides, geometry.output());
    let output = call.output(&geometry.shape(pooled), DType::F32)?;
    let taps = [Axis::summed("window_rows", y.taps()), Axis::summed("window_columns", x.taps())];
    let kernel = forward_kernel(mode, geometry.is_dilated(), indices.is_some());
    let adjacent = if x.dilation == 1 { x.taps().len() } else { 1 };
    let teams = WindowTeams::new(call, [y.taps().len(), adjacent], x.pooled, x.stride);
    geometry
        .describe(teams.job(call, kernel, windowed_axes(pooled, taps)))
        .read(
            "input",
            input.storage(),
            geometry.input(),
            |[planes, rows, columns, down, across]| {
                [planes, y.cells(rows, down), x.cells(columns, across)]
            },
        )
        .write("output", output.storage(), pooled, own_cells)
        .write("indices", indices, pooled, own_cells)
        .run(|tile| windowed_cost(teams, tile))?;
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
        .describe(call.job(small_max_kernel(y.into()), axes))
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

/// The gradient of a max pool with these `indices`, or with none that of an average.
fn backward(
    call: Call<'_>,
    geometry: Geometry,
    gradient: &Tensor,
    indices: Option<&Storage>,
) -> Result<Tensor> {
    let ([y, x], cells) = (geometry.sides, geometry.input());
    let grad_input = call.output(&geometry.shape(cells), DType::F32)?;
    let mode = if indices.is_some() { Mode::Max } else { Mode::Average };
    let kernel = backward_kernel(mode, geometry.is_dilated());
    let candidates = [
        Axis::summed("row_candidates", y.candidates()),
        Axis::summed("column_candidates", x.candidates()),
    ];
    let windows = |[planes, rows, columns, up, left]: [Span; 5]| {
        [planes, y.windows(rows, up), x.windows(columns, left)]
    };
    geometry
        .describe(call.job(kernel, windowed_axes(cells, candidates)))
        .read("grad_output", gradient.storage(), geometry.output(), windows)
        .read("indices", indices, geometry.output(), windows)
        .write("grad_input", grad_input.storage(), cells, own_cells)
        .run(|tile| windowed_cost(WindowTeams::NONE, tile))?;
    Ok(grad_input)
}

/// The gradient of `input` through a max pool that gave these `indices`, or else an average.
pub fn pool2d_backward(
    gradient: &Tensor,
    input: &Tensor,
    indices: Option<&Tensor>,
    options: Pool2d,
) -> Result<Tensor> {
    let call = Call::new("pool2d_backward", input.gpu());
    let geometry = Geometry::new(call, input, options)?;
    let shape = geometry.shape(geometry.output());
    call.expect_shape("the gradient", gradient, &shape, "the output")?;
    if let Some(indices) = indices {
        call.expect("indices", indices, DType::I32)?;
        if indices.shape() != shape {
            let own = indices.shape();
            return Err(call.bad_shape(format!("indices are {own:?}, but the output {shape:?}")));
        }
    }
    backward(call, geometry, gradient, indices.map(Tensor::storage))
}

/// The largest value in each window of `input` `[N, C, H, W]`, as `[N, C, H', W']`.
///
/// A window that holds a NaN gives NaN. The gradient goes to the first maximum in row-major order.
///
#[doc = example!(
    "let features = Tensor::zeros(&gpu, [1, 2, 8, 8])?;",
    "let pooled = ops::max_pool2d(&features, ops::Pool2d::new(3).stride(2).padding(1))?;",
    "assert_eq!(pooled.shape(), [1, 2, 4, 4]);",
)]
pub fn max_pool2d(input: &Tensor, options: Pool2d) -> Result<Tensor> {
    let call = Call::new("max_pool2d", input.gpu());
    let geometry = Geometry::new(call, input, options)?;
    let [down, across] = geometry.sides.map(SquareWindow::from);
    let output = match down == across && SMALL_WINDOWS.contains(&down) && !geometry.is_dilated() {
        true => small_max(call, geometry, input)?,
        false => forward(call, geometry, Mode::Max, input, None)?,
    };
    let saved = input.detached();
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("max_pool2d", gradient.gpu());
        let indices = call.scratch(gradient.len())?;
        forward(call, geometry, Mode::Max, &saved, Some(&indices))?;
        Ok([Some(backward(call, geometry, gradient, Some(&indices))?)])
    }))
}

/// [`max_pool2d`], and an `i32` tensor of where each maximum lies in its plane, as
/// `row * W + column`: PyTorch's `return_indices=True`.
///
/// ```
/// use inbounds::ops::{self, Pool2d};
/// use inbounds::{Gpu, Tensor};
///
/// let image = Tensor::from_slice(&Gpu::new()?, [1, 1, 2, 2], &[1.0f32, 2.0, 9.0, 3.0])?;
/// let (maxima, indices) = ops::max_pool2d_with_indices(&image, Pool2d::new(2))?;
/// assert_eq!((maxima.to_scalar::<f32>()?, indices.to_scalar::<i32>()?), (9.0, 2));
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn max_pool2d_with_indices(input: &Tensor, options: Pool2d) -> Result<(Tensor, Tensor)> {
    const OP: &str = "max_pool2d_with_indices";
    let call = Call::new(OP, input.gpu());
    let geometry = Geometry::new(call, input, options)?;
    let indices = call.output(&geometry.shape(geometry.output()), DType::I32)?;
    let output = forward(call, geometry, Mode::Max, input, Some(indices.storage()))?;
    let saved = indices.clone();
    let output = output.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        Ok([Some(backward(call, geometry, gradient, Some(saved.storage()))?)])
    });
    Ok((output, indices))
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
