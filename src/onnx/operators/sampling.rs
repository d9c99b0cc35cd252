//! Sampling at learned positions.

use super::prelude::*;
use super::window::Window;
use crate::ops::{DeformConv2d, GridSample, SampleMode, SamplePadding};

pub(super) const OPERATORS: &[Entry] =
    &[("GridSample", 2..=2, grid_sample), ("DeformConv", 3..=5, deform_conv)];

/// The samples of a volume's planes that are held at once.
const LINE_ELEMENTS: usize = 1 << 22;

fn grid_sample(node: &mut Node) -> Result<Operator> {
    use SampleMode::{Bicubic, Bilinear, Nearest};
    use SamplePadding::{Border, Reflection, Zeros};
    // Opset 20 renamed two.
    let modes = [
        ("linear", Bilinear),
        ("bilinear", Bilinear),
        ("nearest", Nearest),
        ("cubic", Bicubic),
        ("bicubic", Bicubic),
    ];
    let paddings = [("zeros", Zeros), ("border", Border), ("reflection", Reflection)];
    let options = GridSample::new()
        .mode(node.choice("mode", &modes)?)
        .padding(node.choice("padding_mode", &paddings)?)
        .align_corners(node.flag("align_corners", false)?);
    let rule = ShapeRule::new(2, |inputs, shapes| match *shapes {
        [&[images, channels, ..], [_, sides @ .., _]] => {
            Ok(vec![[&[images, channels], sides].concat()])
        }
        _ => {
            Err(inputs.call.bad_shape(format!("X and grid are {shapes:?}, which is too few axes")))
        }
    });
    let operator = Operator::single(move |inputs| {
        let (input, grid) = (inputs.floats(0)?, inputs.floats(1)?);
        Ok(inputs.value(0)?.like(match input.rank() {
            5 => in_volume(inputs.call, &input, &grid, options)?,
            _ => ops::grid_sample(&input, &grid, options)?,
        }))
    });
    Ok(operator.with_shape(rule))
}

/// Every mode is separable, so this samples each plane, and then the line through those samples.
fn in_volume(call: Call<'_>, input: &Tensor, grid: &Tensor, options: GridSample) -> Result<Tensor> {
    let [images, channels, depth, height, width] =
        call.dims("X", input, ["N", "C", "D", "H", "W"])?;
    let [_, planes, rows, columns, _] = call.dims("grid", grid, ["N", "D′", "H′", "W′", "3"])?;
    call.expect_shape("grid", grid, &[images, planes, rows, columns, 3], "the volumes")?;
    let count = planes * rows * columns;
    let (grid, stacked) = (
        grid.reshape([images, 1, count, 3])?,
        input.reshape([images, channels * depth, height, width])?,
    );
    let part = |first: usize, count: usize| {
        let grid = ops::slice(&grid, 2, first..first + count)?;
        let lines = ops::grid_sample(&stacked, &ops::slice(&grid, 3, ..2)?, options)?;
        let lines =
            ops::permute(&lines, [0, 3, 2, 1])?.reshape([images * count, channels, 1, depth])?;
        let along = ops::pad(&ops::slice(&grid, 3, 2..)?, [[0, 1]], ops::PadMode::Constant(0.0))?;
        ops::grid_sample(&lines, &along.reshape([images * count, 1, 1, 2])?, options)?
            .reshape([images, count, channels])
    };
    let most = (LINE_ELEMENTS / (images * channels * depth).max(1)).max(1);
    let parts = (0..count.max(1)).step_by(most).map(|first| part(first, most.min(count - first)));
    let samples = ops::concat(parts.collect::<Result<Vec<_>>>()?, 1)?;
    ops::permute(&samples.reshape([images, planes, rows, columns, channels])?, [0, 4, 1, 2, 3])
}

fn deform_conv(node: &mut Node) -> Result<Operator> {
    let window = Window::read(node)?;
    let stated =
        [node.count("group")?, node.count("offset_group")?].map(|count| count.unwrap_or(1));
    Ok(Operator::single(move |inputs| {
        let (call, input, weight, offset) =
            (inputs.call, inputs.floats(0)?, inputs.floats(1)?, inputs.floats(2)?);
        let [_, channels, height, width] = call.dims("X", &input, ["N", "C", "H", "W"])?;
        let [_, depth, rows, columns] = call.dims("W", &weight, ["K", "C / group", "R", "S"])?;
        let [_, planes, ..] =
            call.dims("offset", &offset, ["N", "2 × offset_group × R × S", "H′", "W′"])?;
        if [stated[0] * depth, stated[1] * 2 * rows * columns] != [channels, planes] {
            return Err(call.bad_shape(format!(
                "group and offset_group are {stated:?}, which X {:?}, W {:?} and offset {:?} do not have",
                input.shape(),
                weight.shape(),
                offset.shape()
            )));
        }
        let sides = window.resolve(call, &[height, width], &[rows, columns])?;
        let (y, x) = (sides[0], sides[1]);
        let options =
            (DeformConv2d::new().stride([y.stride, x.stride]).dilation([y.dilation, x.dilation]))
                .padding([y.before, x.before, y.after, x.after]);
        let (bias, mask) =
            (inputs.if_given(3, Inputs::floats)?, inputs.if_given(4, Inputs::floats)?);
        let options = mask.as_ref().map_or(options, |mask| options.mask(mask));
        Ok(inputs.value(0)?.like(ops::deform_conv2d(
            &input,
            &offset,
            &weight,
            bias.as_ref(),
            options,
        )?))
    }))
}
