//! Outputs with a value for each place of the input: class scores, labels, a matte or a depth.

use std::collections::BTreeMap;

use super::image::{extremes, is_score, probabilities, warn_of_nan};
use super::{Decoder, Evidence, Head, Image, Output};
use crate::vision::{Form, Mask, Object, Prediction, ValueMap};
use crate::{DType, Result, Tensor, ops};

const FORMS: [Form; 3] = [Form::ClassMap, Form::Matte, Form::Depth];
/// A coarser output is taken for features.
const LARGEST_STRIDE: usize = 8;
/// A transformer's map may lack what is left of the input after its patches.
const LARGEST_PATCH: usize = 16;

pub struct Map {
    output: usize,
    grid: Grid,
    is_ultralytics: bool,
}

/// How an output is stored.
#[derive(Clone, Copy)]
pub struct Grid {
    has_batch_axis: bool,
    channels: usize,
    channels_last: bool,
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
                || all(&|own, input| own.abs_diff(input) < LARGEST_PATCH.min(input / 8))
        };
        let first = Self { has_batch_axis, channels: a, channels_last: false };
        match (covers([b, c]), covers([a, b])) {
            (true, _) => Some(first),
            (_, true) => Some(Self { has_batch_axis, channels: c, channels_last: true }),
            // The user may know of a coarser map.
            _ => (evidence.chosen.is_some_and(Form::is_map) && output.shape.len() > 2)
                .then_some(first),
        }
    }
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
        let form = match evidence.chosen {
            _ if grid.channels > 1 && !is_float => continue,
            Some(Form::Matte | Form::Depth) if grid.channels > 1 => continue,
            Some(form) => form,
            None if grid.channels > 1 && evidence.floats().any(are_queries) => continue,
            None if grid.channels > 1 || !is_float => Form::ClassMap,
            None if evidence.metadata.has_task("depth") || output.is_named(&["depth", "disp"]) => {
                Form::Depth
            }
            None if evidence.metadata.task.is_some() => Form::Matte,
            None => match extremes(&evidence.values(at)?)? {
                [least, most] if least > -0.001 && !is_score(most) => Form::Depth,
                _ => Form::Matte,
            },
        };
        let (batched, classes) =
            (grid.has_batch_axis.then_some(at), Some(grid.channels).filter(|&n| n > 1));
        return Ok(Some(Head {
            form,
            batched,
            classes,
            decoder: Decoder::Map(Map {
                output: at,
                grid,
                is_ultralytics: evidence.metadata.is_yolo(),
            }),
        }));
    }
    Ok(None)
}

impl Map {
    pub fn decode(&self, image: &Image<'_>) -> Result<Prediction> {
        let planes = image.tensor(self.output)?;
        let planes = match (planes.shape(), self.grid.channels_last) {
            (&[height, width], _) => planes.reshape([1, height, width])?,
            (_, true) => ops::permute(&planes, [2, 0, 1])?,
            _ => planes,
        };
        if !matches!(*planes.shape(), [channels, (1..), (1..)] if channels == self.grid.channels) {
            return Err(image.changed());
        }
        let covered = self.covered(image, [planes.shape()[2], planes.shape()[1]]);
        let mut prediction = Prediction::new(image.head.form, image.view.photo, Vec::new());
        match image.head.form {
            Form::ClassMap => classify(image, &planes, covered, &mut prediction)?,
            _ => measure(image, planes, covered, &mut prediction)?,
        }
        prediction.objects.retain(|object| object.score > image.min_score());
        Ok(prediction)
    }

    /// The box of the photo that a map of this width and height covers. ultralytics lines up the
    /// corners of a depth, and picks labels at the pixels' top left corners.
    fn covered(&self, image: &Image<'_>, cells: [usize; 2]) -> [f32; 4] {
        let whole = image.view.whole_input();
        let lined_up = |edge: usize| {
            let (length, cells) = (whole[edge % 2 + 2] - whole[edge % 2], cells[edge % 2].max(2));
            let excess = ((length - 1.0) / (cells - 1) as f32 - 1.0) / 2.0;
            whole[edge] + if edge < 2 { -excess } else { excess }
        };
        match image.head.form {
            _ if !self.is_ultralytics || !image.is_smooth => whole,
            Form::Depth => [0, 1, 2, 3].map(lined_up),
            Form::ClassMap if self.grid.channels == 1 => whole.map(|edge| edge + 0.499),
            _ => whole,
        }
    }
}

fn classify(
    image: &Image<'_>,
    planes: &Tensor,
    covered: [f32; 4],
    prediction: &mut Prediction,
) -> Result<()> {
    if extremes(planes)?[0].is_nan() {
        warn_of_nan();
    }
    let (labels, scores): (Vec<i32>, Vec<f32>) = match planes.shape()[0] {
        1 => (
            image.sample_all(planes, covered, false, |labels| ops::cast(&labels, DType::I32))?,
            Vec::new(),
        ),
        _ => {
            let best = ops::max(&probabilities(planes)?, [0])?;
            let best = best.reshape([1, planes.shape()[1], planes.shape()[2]])?;
            let labels = image
                .sample_all(planes, covered, image.is_smooth, |block| ops::argmax(&block, 0))?;
            (labels, image.sample_all(&best, covered, image.is_smooth, Ok)?)
        }
    };
    let labels: Vec<u32> = bytemuck::allocation::cast_vec(labels);
    let score = |at: usize| scores.get(at).copied().unwrap_or(1.0);
    prediction.objects = regions(image.view.photo, |at| Some(labels[at]), score);
    prediction.classes = Some(labels);
    Ok(())
}

fn measure(
    image: &Image<'_>,
    planes: Tensor,
    covered: [f32; 4],
    prediction: &mut Prediction,
) -> Result<()> {
    let (is_matte, size) = (image.head.form == Form::Matte, image.view.photo);
    let [least, most] = extremes(&planes)?;
    if least.is_nan() {
        warn_of_nan();
    }
    let was_logits = is_matte && !(is_score(least) && is_score(most));
    if was_logits && least > -0.001 && image.options.form.is_none() {
        return Err(image.misread("they run past 1, and none is negative", &FORMS[1..]));
    }
    let reduce = |block| if was_logits { ops::sigmoid(&block) } else { Ok(block) };
    let values: Vec<f32> = image.sample_all(&planes, covered, image.is_smooth, reduce)?;
    let mut range = [0.0, 1.0];
    if is_matte {
        prediction.objects = regions(size, |at| (values[at] > 0.5).then_some(0), |at| values[at]);
    } else {
        let finite = values.iter().filter(|value| value.is_finite()).map(|&value| [value; 2]);
        range = finite.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or(range);
    }
    prediction.values = Some(ValueMap { size, values, range, was_logits });
    Ok(())
}

/// An object for each label that a pixel has, with the mean of its pixels' scores.
fn regions(
    size @ [height, width]: [usize; 2],
    label: impl Fn(usize) -> Option<u32>,
    score: impl Fn(usize) -> f32,
) -> Vec<Object> {
    let mut found = BTreeMap::new();
    for x in 0..width {
        let mut y = 0;
        while y < height {
            let (start, own, mut sum) = (y, label(y * width + x), 0.0);
            while y < height && label(y * width + x) == own {
                (sum, y) = (sum + f64::from(score(y * width + x)), y + 1);
            }
            if let Some(own) = own {
                let (mask, total) = found.entry(own).or_insert_with(|| (Mask::empty(size), 0.0));
                mask.push(x, start..y);
                *total += sum;
            }
        }
    }
    let object = |(class, (mask, total)): (u32, (Mask, f64))| {
        let (score, bounds) =
            ((total / mask.area() as f64) as f32, mask.bounds().unwrap_or_default());
        Object { mask: Some(mask), ..Object::new(class as usize, score, bounds) }
    };
    found.into_iter().map(object).collect()
}
