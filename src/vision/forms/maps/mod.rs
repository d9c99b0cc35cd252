//! Outputs with a value for each place of the input: class scores, labels, a matte or a depth.

mod decode;

#[cfg(feature = "train")]
pub use decode::classify;

use super::image::extremes;
use super::{Decoder, Evidence, Head, Output};
use crate::Result;
use crate::vision::Form;

const FORMS: [Form; 3] = [Form::ClassMap, Form::Matte, Form::Depth];
/// A coarser output is taken for features.
const LARGEST_STRIDE: usize = 8;
const LARGEST_PATCH: usize = 16;

pub struct Map {
    output: usize,
    grid: Grid,
    is_ultralytics: bool,
    /// Only the values for a blank picture told a matte from a depth.
    is_guess: bool,
}

/// How an output is stored.
#[derive(Clone, Copy)]
pub struct Grid {
    has_batch_axis: bool,
    channels: usize,
    channels_last: bool,
}

/// What the values of one channel look like.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Probabilities,
    Logits,
    Amounts,
}

impl Reading {
    /// A matte that was resized or regressed overshoots a little, and so does a depth.
    fn of([least, most]: [f32; 2]) -> Self {
        match () {
            _ if least < -0.25f32.max(0.01 * most) => Self::Logits,
            _ if most > 1.25 => Self::Amounts,
            _ => Self::Probabilities,
        }
    }
}

impl Grid {
    /// `None` unless two of the last three axes follow the input's height and width.
    pub fn of(output: &Output, evidence: &Evidence<'_>) -> Option<Self> {
        let (has_batch_axis, [a, b, c]) = match output.shape[..] {
            _ if output.shape.contains(&0) => return None,
            [b, c] => (false, [1, b, c]),
            [batch, b, c] if batch == evidence.batch => (true, [1, b, c]),
            [a, b, c] => (false, [a, b, c]),
            [_, a, b, c] => (true, [a, b, c]),
            _ => return None,
        };
        let covers = |size: [usize; 2]| {
            let all = |fits: &dyn Fn(usize, usize) -> bool| {
                (0..2).all(|axis| fits(size[axis], evidence.input[axis]))
            };
            (1..=LARGEST_STRIDE)
                .any(|stride| all(&|own, input| (own * stride).abs_diff(input) < stride))
                || all(&|own, input| is_under_a_patch(own.abs_diff(input), input))
        };
        let first = Self { has_batch_axis, channels: a, channels_last: false };
        match (covers([b, c]), covers([a, b])) {
            (true, _) => Some(first),
            (_, true) => Some(Self { has_batch_axis, channels: c, channels_last: true }),
            // The user may know of a coarser map.
            _ => (evidence.options.form.is_some_and(Form::is_map) && output.shape.len() > 2)
                .then_some(first),
        }
    }
}

/// A transformer's map may lack the `rest` that its patches leave of the `input`'s side.
fn is_under_a_patch(rest: usize, input: usize) -> bool {
    rest < LARGEST_PATCH.min(input / 8)
}

pub fn read(evidence: &Evidence<'_>) -> Result<Option<Head>> {
    let outputs = evidence.outputs.iter().enumerate().filter(|_| evidence.allows(&FORMS));
    for (at, output) in outputs {
        let Some(grid) = Grid::of(output, evidence) else { continue };
        let is_float = output.element.is_float();
        // Mask2Former's planes are its queries', which another output classifies.
        let are_queries = |(_, other): (usize, &Output)| {
            matches!(other.shape[..], [_, queries, _] if queries == grid.channels)
                && Grid::of(other, evidence).is_none()
        };
        // A detector's raw levels, at strides from 8 on, are no map either.
        let is_next_level =
            |(_, other): (usize, &Output)| match (&output.shape[..], &other.shape[..]) {
                (&[_, channels, rows, _], &[_, own, half, _]) => {
                    own == channels
                        && rows == evidence.input[0].div_ceil(8)
                        && half == rows.div_ceil(2)
                }
                _ => false,
            };
        let mut is_guess = false;
        let form = match evidence.options.form {
            _ if grid.channels > 1 && !is_float => continue,
            Some(Form::Matte | Form::Depth) if grid.channels > 1 => continue,
            Some(form) => form,
            None if grid.channels > 1
                && evidence.floats().any(|other| are_queries(other) || is_next_level(other)) =>
            {
                continue;
            }
            None if grid.channels > 1 || !is_float => Form::ClassMap,
            None if evidence.metadata.has_task("depth") || output.is_named(&["depth", "disp"]) => {
                Form::Depth
            }
            None if evidence.metadata.task.is_some() => Form::Matte,
            None => {
                is_guess = true;
                let is_depth = Reading::of(extremes(&evidence.values(at)?)?) == Reading::Amounts;
                if is_depth { Form::Depth } else { Form::Matte }
            }
        };
        let (batched, classes) =
            (grid.has_batch_axis.then_some(at), Some(grid.channels).filter(|&n| n > 1));
        let map = Map { output: at, grid, is_ultralytics: evidence.metadata.is_yolo(), is_guess };
        return Ok(Some(Head { form, batched, classes, decoder: Decoder::Map(map) }));
    }
    Ok(None)
}
