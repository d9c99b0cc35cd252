//! From a map to the photo's pixels, and to an object for each of its classes.

use std::collections::BTreeMap;

use super::{FORMS, Map, Reading, is_under_a_patch};
use crate::vision::forms::image::{extremes, probabilities, warn_of_nan};
use crate::vision::forms::{Image, Sampler};
use crate::vision::{Form, Mask, Object, Prediction, ValueMap};
use crate::{DType, Result, Tensor, ops};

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
            Form::ClassMap => classify(
                &image.sampler(),
                &planes,
                (covered, image.is_smooth),
                |class| class,
                &mut prediction,
            )?,
            _ => measure(image, planes, covered, self.is_guess, &mut prediction)?,
        }
        prediction.objects.retain(|object| object.score > image.min_score());
        Ok(prediction)
    }

    /// The box of the photo that a map of this width and height covers. ultralytics lines up the
    /// corners of a depth, and picks labels at the pixels' top left corners.
    fn covered(&self, image: &Image<'_>, cells: [usize; 2]) -> [f32; 4] {
        let [height, width] = image.view.input;
        let extent = |input: usize, cells: usize| match input.checked_sub(cells) {
            Some(rest) if is_under_a_patch(rest, input) => cells as f32,
            _ => input as f32,
        };
        let whole = image.view.edges([0.0, 0.0, extent(width, cells[0]), extent(height, cells[1])]);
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

/// Fills in `prediction` from a plane of labels, or from a plane of scores for each class. `label`
/// renumbers the classes.
pub fn classify(
    sampler: &Sampler<'_>,
    planes: &Tensor,
    (covered, is_smooth): ([f32; 4], bool),
    label: impl Fn(u32) -> u32,
    prediction: &mut Prediction,
) -> Result<()> {
    let ends = checked_extremes(planes)?;
    let (labels, scores): (Vec<i32>, Vec<f32>) = match planes.shape()[0] {
        1 => (
            sampler.sample_all(planes, covered, false, |labels| ops::cast(&labels, DType::I32))?,
            Vec::new(),
        ),
        _ => {
            let best = ops::max(&probabilities(planes, ends)?, [0])?;
            let best = best.reshape([1, planes.shape()[1], planes.shape()[2]])?;
            let labels =
                sampler.sample_all(planes, covered, is_smooth, |block| ops::argmax(&block, 0))?;
            (labels, sampler.sample_all(&best, covered, is_smooth, Ok)?)
        }
    };
    let labels = Vec::from_iter(labels.into_iter().map(|class| label(class.cast_unsigned())));
    let score = |at: usize| scores.get(at).copied().unwrap_or(1.0);
    prediction.objects = regions(
        sampler.photo,
        |at| Some(labels[at]).filter(|label| label.cast_signed() >= 0),
        score,
    );
    prediction.classes = Some(labels);
    Ok(())
}

fn measure(
    image: &Image<'_>,
    planes: Tensor,
    covered: [f32; 4],
    is_guess: bool,
    prediction: &mut Prediction,
) -> Result<()> {
    let (is_matte, size) = (image.head.form == Form::Matte, image.view.photo);
    let reading = Reading::of(checked_extremes(&planes)?);
    match reading {
        Reading::Amounts if is_matte && is_guess => {
            return Err(image.misread("they run past 1, and none is negative", &FORMS[1..]));
        }
        Reading::Logits if !is_matte && is_guess => {
            return Err(image.misread("some are negative", &FORMS[1..]));
        }
        _ => {}
    }
    let was_logits = is_matte && reading != Reading::Probabilities;
    let reduce = |block| match is_matte {
        true if was_logits => ops::sigmoid(&block),
        true => ops::clamp(&block, 0.0, 1.0),
        false => Ok(block),
    };
    let values: Vec<f32> = image.sampler().sample_all(&planes, covered, image.is_smooth, reduce)?;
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

fn checked_extremes(planes: &Tensor) -> Result<[f32; 2]> {
    extremes(planes).inspect(|ends| {
        if ends[0].is_nan() {
            warn_of_nan();
        }
    })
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
